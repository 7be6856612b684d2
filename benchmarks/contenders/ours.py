"""This package, with its default settings."""

import contextlib
from types import SimpleNamespace

from agentkit_client import Agent, AgentRuntime


@contextlib.asynccontextmanager
async def connect(url, tools, model="openai/bench"):
    agent = Agent(name="bench_ours", model=model, instructions="Answer.", tools=tools)

    async def run(prompt):
        return (await runtime.run(agent, prompt)).text

    async def stream(prompt):
        count = 0
        async for event in runtime.stream(agent, prompt):
            count += event.type in ("thinking", "tool_call", "tool_result")
        return count

    async with AgentRuntime(url) as runtime:
        yield SimpleNamespace(run=run, stream=stream)
