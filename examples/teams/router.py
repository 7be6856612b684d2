"""A router agent names one specialist, whose answer is the team's."""

import asyncio
import os

from agentkit_client import Agent, AgentRuntime, Strategy

MODEL = os.environ.get("AGENT_MODEL", "openai/gpt-4o-mini")

math_agent = Agent(name="math_agent", model=MODEL, instructions="Work out the sum.")
code_agent = Agent(name="code_agent", model=MODEL, instructions="Write the program.")
text_agent = Agent(name="text_agent", model=MODEL, instructions="Shorten or reword the text.")

router = Agent(
    name="intent_router", model=MODEL, instructions="Answer in one word: math, code or text."
)
team = Agent(
    name="smart_dispatcher",
    model=MODEL,
    router=router,
    agents=[math_agent, code_agent, text_agent],
    strategy=Strategy.ROUTER,
)


async def main() -> None:
    async with AgentRuntime() as runtime:
        result = await runtime.run(team, "What is 6 times 7?")
    print(result.text)


if __name__ == "__main__":
    asyncio.run(main())
