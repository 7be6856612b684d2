"""A pipeline: each agent gets the prompt and the answer of the one before."""

import asyncio
import os

from agentkit_client import Agent, AgentRuntime, Strategy

MODEL = os.environ.get("AGENT_MODEL", "openai/gpt-4o-mini")

researcher = Agent(name="researcher", model=MODEL, instructions="List the key facts on the topic.")
writer = Agent(name="writer", model=MODEL, instructions="Turn the notes into a short article.")

shorthand = researcher.then(writer)
spelled_out = Agent(
    name="research_pipeline", model=MODEL, agents=[researcher, writer], strategy=Strategy.SEQUENTIAL
)


async def main() -> None:
    async with AgentRuntime() as runtime:
        for pipeline in (shorthand, spelled_out):
            result = await runtime.run(pipeline, "The history of jazz")
            print(f"{pipeline.name}: {result.text}")


if __name__ == "__main__":
    asyncio.run(main())
