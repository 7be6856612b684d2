"""The team's model decides which specialist to call on, and when it has enough."""

import asyncio
import os

from agentkit_client import Agent, AgentRuntime, Strategy

MODEL = os.environ.get("AGENT_MODEL", "openai/gpt-4o-mini")

math_agent = Agent(name="math_agent", model=MODEL, instructions="Work out the sum.")
text_agent = Agent(name="text_agent", model=MODEL, instructions="Shorten or reword the text.")

dispatcher = Agent(
    name="dispatcher",
    model=MODEL,
    instructions="Pass each request to the right specialist.",
    agents=[math_agent, text_agent],
    strategy=Strategy.HANDOFF,
)


async def main() -> None:
    async with AgentRuntime() as runtime:
        async for event in runtime.stream(dispatcher, "What is 6 times 7?"):
            if event.type == "handoff":
                print(f"{event.agent_name} -> {event.target}")
            elif event.type == "done":
                print(event.result.text)


if __name__ == "__main__":
    asyncio.run(main())
