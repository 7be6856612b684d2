"""How the CPU time to build and to `plan` a definition grows with the definition's size."""

import argparse
import asyncio
import contextlib
import functools
import operator
import time

import msgspec
from anyio.from_thread import start_blocking_portal

from agentkit_client import Agent, AgentRuntime
from agentkit_client.testing import StubServer

ROUNDS = 5


def members(count):
    return [Agent(name=f"m{number}", model="openai/gpt-4o") for number in range(count)]


def swarm(steps):
    return Agent(name="team", strategy="swarm", agents=steps)


def chain(steps):
    return functools.reduce(operator.rshift, steps)


async def measure(runtime, build, count):
    """The least CPU seconds of this thread to build and to plan, and the workflow."""
    building, planning = [], []
    for _ in range(ROUNDS):
        steps = members(count)
        began = time.thread_time()
        agent = build(steps)
        built = time.thread_time()
        planned = await runtime.plan(agent)
        building.append(built - began)
        planning.append(time.thread_time() - built)
    return min(building), min(planning), planned.workflow_def


async def main(url):
    print("| Definition | Its KB | Its workflow's KB | Build, ms | Plan, ms |")
    print("|---|---|---|---|---|")
    async with AgentRuntime(url) as runtime:
        for build, count in ((swarm, 10), (swarm, 100), (chain, 100), (chain, 1000)):
            building, planning, workflow = await measure(runtime, build, count)
            parts = workflow["metadata"]["agentDef"], workflow
            sizes = " | ".join(f"{len(msgspec.json.encode(each)) / 1e3:,.0f}" for each in parts)
            times = f"{building * 1e3:.1f} | {planning * 1e3:,.0f}"
            print(f"| {build.__name__} of {count:,} | {sizes} | {times} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--url", help="a Conductor; by default a stub, on a thread of its own")
    url = parser.parse_args().url
    with contextlib.ExitStack() as stack:
        if url is None:
            portal = stack.enter_context(start_blocking_portal())
            url = stack.enter_context(portal.wrap_async_context_manager(StubServer())).url
        asyncio.run(main(url))
