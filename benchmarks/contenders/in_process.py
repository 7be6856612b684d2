"""The OpenAI Agents SDK, which runs the loop in this process. Its `url` is the model's."""

import contextlib
from types import SimpleNamespace

import agents
from openai import AsyncOpenAI


@contextlib.asynccontextmanager
async def connect(url, tools, model):
    agents.set_tracing_disabled(True)  # or it would report to OpenAI

    async def run(prompt):
        return (await agents.Runner.run(agent, prompt)).final_output

    async with AsyncOpenAI(base_url=url, api_key="scripted") as client:
        agent = agents.Agent(
            name="bench_in_process",
            instructions="Answer.",
            model=agents.OpenAIResponsesModel(model.removeprefix("openai/"), client),
            tools=[agents.function_tool(function) for function in tools],
        )
        yield SimpleNamespace(run=run)
