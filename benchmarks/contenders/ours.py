"""This package, on a file or on Conductor."""

import contextlib

from agentkit_client import Agent, AgentRuntime
from benchmarks.contenders.pages import read_page

agent = Agent(
    name="reader", model="openai/bench", instructions="Answer.", tools=[read_page], max_turns=300
)


@contextlib.asynccontextmanager
async def connect(url):
    async def run(prompt):
        return (await runtime.run(agent, prompt)).text

    async with AgentRuntime(url) as runtime:
        yield run
