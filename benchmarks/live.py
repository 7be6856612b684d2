"""Figures that need the real server and a script of their own.

They join the server that `SHARED_CONDUCTOR` names, such as a cluster, or else start one.
"""

import asyncio
import importlib
import itertools
import os
import random
import statistics
import time
import uuid

import aiohttp
import anyio
import msgspec

from agentkit_client import Agent, AgentRuntime
from agentkit_client.testing import call, say
from benchmarks.echo_tools import read_page
from benchmarks.scale import many_tools
from tests.support import shared_server
from tests.support.proxy import round_robin


def real_server():
    shared = os.environ.get(shared_server.VARIABLE)
    return shared_server.joined(shared) if shared else shared_server.started()


def agent_for(server, script, **fields):
    return Agent(name=f"bench_{uuid.uuid4().hex[:8]}", model=server.model.add(script), **fields)


def reading(pages):
    return [*(call("read_page", number=number) for number in range(pages)), say("Read.")]


def percentile(values, share):
    return sorted(values)[round((len(values) - 1) * share)]


async def model_input(server):
    """Eight calls that return 2 KB each. Cached is what begins as the last request did."""
    figures = {}
    for name, title in [("ours", "ours"), ("peer", "official"), ("in_process", "OpenAI Agents")]:
        model = server.model.add(reading(8))
        url = server.model.url if name == "in_process" else server.url
        contender = importlib.import_module(f"benchmarks.contenders.{name}")
        async with contender.connect(url, [read_page], model) as client:
            assert await client.run("Read the report.") == "Read."
        parts = ("tools", "instructions", "input")
        sent = [
            msgspec.json.encode([request.body.get(part) for part in parts])
            for request in server.model.requests_to(model)
        ]
        assert len(sent) == 9, f"{title} made {len(sent)} model calls"
        pairs = itertools.pairwise(sent)
        cached = sum(len(os.path.commonprefix(pair)) for pair in pairs)  # noqa: RUF071 (no paths)
        figures[f"Model input per run, {title}, bytes"] = sum(map(len, sent))
        figures[f"Of which uncached, {title}"] = sum(map(len, sent)) - cached
    return figures


async def bytes_to_follow(server):
    """Apart from polls, whose replies are the tool calls themselves."""
    figures = {}
    for way in ("run", "stream"):
        for turns in (5, 50):
            agent = agent_for(server, reading(turns), tools=[read_page], max_turns=60)
            async with round_robin([server.url]) as proxy, AgentRuntime(proxy.url) as runtime:
                await runtime.run(agent.replace(max_turns=1), "Warm up.")
                proxy.sent.clear()
                began = time.time()
                if way == "run":
                    result = await runtime.run(agent, "Read the report.")
                else:
                    result = [event async for event in runtime.stream(agent, "Read.")][-1].result
                took = time.time() - began
                read = sum(size for path, size in proxy.sent.items() if "/poll/" not in path)
                assert len(result.tool_calls) == turns
            # The client's share: from each call's scheduling to its result, and after the end.
            calls, ended_at = await calls_and_end(server, result.execution_id)
            serving = sum(task["endTime"] - task["scheduledTime"] for task in calls)
            ours = (serving - ended_at) / 1000 + began + took
            figures[f"{turns} turns by {way}(), KB read"] = read / 1000
            figures[f"{turns} turns by {way}(), s"] = took
            figures[f"{turns} turns by {way}(), s of those in this client"] = ours
    return figures


async def calls_and_end(server, execution_id):
    """The tool tasks of a run and the time of its end, which only the whole workflow has."""
    async with aiohttp.request("GET", f"{server.url}/workflow/{execution_id}") as reply:
        run = await reply.json()
    return [task for task in run["tasks"] if task["workflowTask"]["type"] == "SIMPLE"], run[
        "endTime"
    ]


async def pick_up(server):
    """From a call's scheduling to the poll that takes it, by the server's clock."""
    figures = {}
    for count in (1, 200):
        script = [*(call(f"one_of_many_{n * 7 % count}", number=n) for n in range(15)), say("ok")]
        agent = agent_for(server, script, tools=many_tools(read_page, count))
        async with AgentRuntime(server.url) as runtime:
            calls, _ = await calls_and_end(server, (await runtime.run(agent, "go")).execution_id)
        waits = [task["startTime"] - task["scheduledTime"] for task in calls]
        figures[f"Pick-up with {count} tools, p50, ms"] = statistics.median(waits)
        figures[f"Pick-up with {count} tools, slowest of 15, ms"] = max(waits)
    return figures


async def cancelling(server):
    begun, stopped = anyio.Event(), asyncio.Queue()

    async def wait():
        begun.set()
        try:
            await anyio.sleep_forever()
        finally:
            stopped.put_nowait(time.monotonic())

    agent, lags = agent_for(server, [call("wait"), say("ok")], tools=[wait]), []
    async with AgentRuntime(server.url) as serving, AgentRuntime(server.url) as elsewhere:
        for _ in range(10):
            begun, handle = anyio.Event(), await serving.start(agent, "go")
            await begun.wait()
            await asyncio.sleep(random.uniform(0, 2))
            began = time.monotonic()
            await elsewhere.client.cancel_agent(handle.execution_id)
            lags.append(await stopped.get() - began)
    return {"From a cancel elsewhere to the tool's end, slowest of 10, s": max(lags)}


async def lag(server, seconds=(5, 25), runs=300, at_once=100):
    """From the end on the server's record to the result, with a model that takes `seconds`."""

    async def think(request):
        await asyncio.sleep(float(request.prompt))
        return say(request.prompt)

    agent, chance, returned = agent_for(server, [think]), random.Random(0), {}
    todo = (f"{chance.uniform(*seconds):.3f}" for _ in range(runs))

    async def take_turns():
        await asyncio.sleep(chance.uniform(0, statistics.mean(seconds)))
        for prompt in todo:
            result = await runtime.run(agent, prompt)
            returned[result.execution_id] = time.time() * 1000
            assert float(result.text) == float(prompt)

    async with AgentRuntime(server.url) as runtime:
        for _ in range(10):  # a node's first run is slow
            await runtime.run(agent, "0")
        await asyncio.gather(*(take_turns() for _ in range(at_once)))
        status = runtime.client.get_agent_status
        lags = [at - (await status(run)).end_time for run, at in returned.items()]
    return {
        f"Lag with {at_once} runs under way, {name}, ms": percentile(lags, share)
        for name, share in [("p50", 0.5), ("p99", 0.99), ("worst", 1)]
    }
