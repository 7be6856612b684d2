"""Three ways to end a loop before `max_turns`."""

import asyncio
import os

from agentkit_client import (
    Agent,
    AgentRuntime,
    MaxMessageTermination,
    StopMessageTermination,
    Strategy,
)

MODEL = os.environ.get("AGENT_MODEL", "openai/gpt-4o-mini")

author = Agent(name="author", model=MODEL, instructions="Write or improve the slogan.")
editor = Agent(
    name="editor", model=MODEL, instructions="Find fault. If there is none, say DONE and FINISHED."
)
desk = Agent(name="desk", agents=[author, editor], strategy=Strategy.ROUND_ROBIN, max_turns=12)

conditions = [
    MaxMessageTermination(5),
    StopMessageTermination("DONE"),
    MaxMessageTermination(10) | StopMessageTermination("FINISHED"),
]


async def main() -> None:
    async with AgentRuntime() as runtime:
        for condition in conditions:
            result = await runtime.run(desk.replace(termination=condition), "A slogan for a bakery")
            print(result.text, end="\n\n---\n")


if __name__ == "__main__":
    asyncio.run(main())
