"""Two agents speak in turn."""

import asyncio
import os

from agentkit_client import Agent, AgentRuntime, Strategy

MODEL = os.environ.get("AGENT_MODEL", "openai/gpt-4o-mini")

optimist = Agent(name="optimist", model=MODEL, instructions="Argue for the idea.")
sceptic = Agent(name="sceptic", model=MODEL, instructions="Argue against the idea.")

debate = Agent(
    name="debate", agents=[optimist, sceptic], strategy=Strategy.ROUND_ROBIN, max_turns=3
)


async def main() -> None:
    async with AgentRuntime() as runtime:
        result = await runtime.run(debate, "A four-day week")
    print(result.text)


if __name__ == "__main__":
    asyncio.run(main())
