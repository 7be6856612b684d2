"""The official SDK, conductor-python, through its async API and with its default settings."""

import contextlib
from types import SimpleNamespace

from conductor.ai.agents import Agent, AgentRuntime, tool
from conductor.client.configuration.configuration import Configuration


@contextlib.asynccontextmanager
async def connect(url, tools, model="openai/bench"):
    tools = [tool(function) for function in tools]
    agent = Agent(name="bench_peer", model=model, instructions="Answer.", tools=tools)

    async def run(prompt):
        return (await runtime.run_async(agent, prompt)).output["result"]

    async def stream(prompt):
        count = 0
        async for event in await runtime.stream_async(agent, prompt):
            count += event.type in ("thinking", "tool_call", "tool_result")
        return count

    async with AgentRuntime(Configuration(server_api_url=url, log_level="ERROR")) as runtime:
        yield SimpleNamespace(run=run, stream=stream)
