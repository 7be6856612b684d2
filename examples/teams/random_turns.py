"""At each turn, an agent picked at random speaks."""

import asyncio
import os

from agentkit_client import Agent, AgentRuntime, Strategy

MODEL = os.environ.get("AGENT_MODEL", "openai/gpt-4o-mini")

optimist = Agent(name="optimist", model=MODEL, instructions="Argue for the idea.")
sceptic = Agent(name="sceptic", model=MODEL, instructions="Argue against the idea.")

brainstorm = Agent(
    name="brainstorm", agents=[optimist, sceptic], strategy=Strategy.RANDOM, max_turns=3
)


async def main() -> None:
    async with AgentRuntime() as runtime:
        result = await runtime.run(brainstorm, "A four-day week")
    print(result.text)


if __name__ == "__main__":
    asyncio.run(main())
