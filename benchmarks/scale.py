"""What a runtime costs while it follows very many runs, or serves very many tools, on the stub."""

import argparse
import asyncio
import random
import sys
import time

import psutil

from agentkit_client import Agent, AgentRuntime, HttpOptions, tool
from benchmarks import server

_SETTLE = 30
_IDLE = 20
_PATIENT = HttpOptions(timeout=300, connect_timeout=300)  # with a stub that holds gigabytes


async def echo(text: str) -> str:
    return text


async def while_idle(remote, seconds=_IDLE):
    """Requests a second, and the share of a core, over some seconds."""
    requests, cpu, began = await remote.requests(), time.process_time(), time.monotonic()
    await asyncio.sleep(seconds)
    took = time.monotonic() - began
    return (await remote.requests() - requests) / took, (time.process_time() - cpu) / took


async def followed(options):
    """Each run waits for approval, and has a waiter."""
    server.allow_open_files()
    paused = Agent(name="paused", model="openai/bench", tools=[tool(echo, approval_required=True)])
    numbers, waiters = iter(range(options.runs)), {}

    async def start_some():
        for number in numbers:
            handle = await runtime.start(paused, f"t{number} 0")
            await handle.wait_until_waiting()
            if not number % 10_000:
                print(f"{number:,} runs", file=sys.stderr)
            waiters[handle.execution_id] = asyncio.create_task(handle.wait_for_result())

    async def answer_from_elsewhere(execution_id):
        await asyncio.sleep(random.uniform(0, 5))
        await elsewhere.client.respond(execution_id, {"approved": True})
        began = time.monotonic()
        assert (await waiters[execution_id]).ok
        return time.monotonic() - began

    async with server.started() as remote, AgentRuntime(remote.url, http=_PATIENT) as elsewhere:
        async with AgentRuntime(remote.url, http=_PATIENT) as runtime:
            await asyncio.gather(*(start_some() for _ in range(50)))
            await asyncio.sleep(_SETTLE)
            requests, cpu = await while_idle(remote)
            health, memory = await runtime.health(), psutil.Process().memory_info().rss
            lags = await asyncio.gather(*map(answer_from_elsewhere, random.sample([*waiters], 20)))
        await asyncio.gather(*waiters.values(), return_exceptions=True)
    return {
        "Runs followed": health.runs,
        "Of which paused": health.open_pauses,
        "Resident memory, MB": memory / 1e6,
        "Share of a core while nothing happens, %": cpu * 100,
        "Requests a second while nothing happens": requests,
        "From an answer elsewhere to the result, slowest of 20, s": max(lags),
    }


def many_tools(function, count=200):
    return [tool(function, name=f"one_of_many_{number}") for number in range(count)]


async def idle(options):
    agent = Agent(name="many", model="openai/bench", tools=many_tools(echo))
    async with server.started() as remote, AgentRuntime(remote.url, agents=[agent]) as runtime:
        await asyncio.sleep(3)
        alone, _ = await while_idle(remote, 10)
        await runtime.start(agent, "t0 86400")
        await asyncio.sleep(3)
        following, cpu = await while_idle(remote, 10)
    return {
        "Requests a second with 200 tools served": alone,
        "The same while a run waits for its model": following,
        "Share of a core then, %": cpu * 100,
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", choices=["followed", "idle"])
    parser.add_argument("--runs", type=int, default=100_000)
    arguments = parser.parse_args()
    case = followed if arguments.case == "followed" else idle
    for title, figure in asyncio.run(case(arguments)).items():
        print(f"{title:<60}{figure:>12,.1f}")
