"""The run pauses before each turn, and you say who speaks."""

import asyncio
import os

from agentkit_client import Agent, AgentRuntime, Strategy

MODEL = os.environ.get("AGENT_MODEL", "openai/gpt-4o-mini")

optimist = Agent(name="optimist", model=MODEL, instructions="Argue for the idea.")
sceptic = Agent(name="sceptic", model=MODEL, instructions="Argue against the idea.")

panel = Agent(name="panel", agents=[optimist, sceptic], strategy=Strategy.MANUAL)


async def main() -> None:
    async with AgentRuntime() as runtime:
        handle = await runtime.start(panel, "A four-day week")
        for speaker in ("sceptic", "optimist", "done"):
            if pause := await handle.wait_until_waiting():
                print(f"{pause.question} > {speaker}")
                await handle.respond(speaker)
        print((await handle.wait_for_result()).text)


if __name__ == "__main__":
    asyncio.run(main())
