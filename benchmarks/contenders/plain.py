"""pydantic-ai, which stores nothing."""

import contextlib

from pydantic_ai import Agent, UsageLimits

from benchmarks.contenders.pages import read_page


def reader(tool, *capabilities):
    return Agent(
        "openai-responses:bench",
        name="reader",
        instructions="Answer.",
        tools=[tool],
        capabilities=capabilities,
    )


async def answer(agent, prompt):
    return (await agent.run(prompt, usage_limits=UsageLimits(request_limit=300))).output


@contextlib.asynccontextmanager
async def connect(address):
    agent = reader(read_page)
    yield lambda prompt: answer(agent, prompt)
