"""Checks that one answer to a pause wins, and counts the requests of the inbox.

    python -m benchmarks.approvals race --rounds 200
    python -m benchmarks.approvals inbox --open 1000 --ended 10000 --stub

Without `--stub` it starts a Conductor, or joins the one that `SHARED_CONDUCTOR` names.
"""

import argparse
import asyncio
import collections
import contextlib
import json
import os
import sys
import time
import uuid

import aiohttp
import anyio
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from agentkit_client import Agent, AgentRuntime, Approve, Deny, NotWaitingError, ToolContext, tool
from agentkit_client.testing import StubServer, call, say
from tests.support import shared_server

RIVALS = 8
ROUNDS_IN_A_RUN = 5
HEAD_START = 0.3  # seconds in which every rival gets its order, before they all answer


def amount_of(rival):
    """A third approve, a third approve an amount of their own, and a third deny."""
    return [1, 100 + rival, None][rival % 3]


async def rival(url, number):
    """Answers each pause that it is told of, at the moment that it is told."""
    amount = amount_of(number)
    verdict = Deny("No") if amount is None else Approve(args={"amount": amount})
    async with AgentRuntime(url) as runtime:
        print("ready", flush=True)
        while line := await asyncio.to_thread(sys.stdin.readline):
            run_id, pause_id, call_id, moment = json.loads(line)
            handle = await runtime.attach(run_id)
            await asyncio.sleep(moment - time.time())
            try:
                await handle.decide({call_id: verdict}, pause=pause_id, by=str(number))
            except NotWaitingError as error:
                print("crossed" if "just answered" in str(error) else "late", flush=True)
            else:
                print("won", flush=True)


@contextlib.asynccontextmanager
async def rivals(url):
    processes = []
    try:
        for number in range(RIVALS):
            command = [sys.executable, "-m", __spec__.name, "rival", url, str(number)]
            pipes = {"stdin": asyncio.subprocess.PIPE, "stdout": asyncio.subprocess.PIPE}
            processes.append(await asyncio.create_subprocess_exec(*command, **pipes))
        await replies(processes)
        yield processes
    finally:
        for process in processes:
            process.stdin.close()
            await process.wait()


async def replies(processes):
    return [(await process.stdout.readline()).decode().strip() for process in processes]


async def race(server, options):
    paid = {}

    @tool(approval_required=True)
    async def pay(amount: int, context: ToolContext) -> str:
        paid.setdefault(context.call_id, []).append((amount, context.approved_by))
        return "paid"

    model = server.model.add([call("pay", amount=1)] * (ROUNDS_IN_A_RUN + 1))
    agent = Agent(name=f"race_{uuid.uuid4().hex[:8]}", model=model, tools=[pay])
    counts = collections.Counter()
    async with AgentRuntime(server.url) as runtime, rivals(server.url) as processes:
        while (left := options.rounds - counts["rounds"]) > 0:
            handle = await runtime.start(agent, "go")
            rounds = [await one_round(handle, processes) for _ in range(min(left, ROUNDS_IN_A_RUN))]
            await handle.reject(pause=await handle.wait_until_waiting())
            *decisions, last = (await handle.wait_for_result()).decisions
            assert last.verdict == "rejected", "a rival's answer has reached the last pause"
            tasks = (await runtime.client.get_execution(handle.execution_id)).tasks
            held = [task.output_data.get("by") for task in tasks if task.task_type == "HUMAN"]
            for (pause, outcomes), decision, name in zip(rounds, decisions, held[:-1], strict=True):
                counts.update(judged(outcomes, decision, paid.get(pause.tool_calls[0].id, [])))
                counts["rounds in which a loser overwrote the task"] += name != decision.by
            print(dict(counts), flush=True)
    return counts["right"] == options.rounds


async def one_round(handle, processes):
    """If an answer of the last round had reached this pause, nobody would win this one."""
    pause = await handle.wait_until_waiting()
    order = [pause.root_id, pause.id, pause.tool_calls[0].id, time.time() + HEAD_START]
    for process in processes:
        process.stdin.write(json.dumps(order).encode() + b"\n")
    return pause, await replies(processes)


def judged(outcomes, decision, payments):
    winners = [number for number, each in enumerate(outcomes) if each == "won"]
    wanted = [(amount_of(number), str(number)) for number in winners if amount_of(number)]
    has_one_winner = [*map(str, winners)] == [decision.by] and "" not in outcomes
    if not (is_right := has_one_winner and payments == wanted):
        print("wrong:", decision.pause_id, outcomes, decision.by, payments, flush=True)
    return {
        "rounds": 1,
        "right": int(is_right),
        "won by a denial": int(not wanted),
        "losers that still saw the pause open": outcomes.count("crossed"),
    }


async def inbox(server, options):
    @tool(approval_required=True)
    async def pay(amount: int) -> str:
        return "paid"

    name = f"inbox_{uuid.uuid4().hex[:8]}"
    asking = Agent(name=name, model=server.model.add([call("pay", amount=1)]), tools=[pay])
    ending = Agent(name=f"{name}_ended", model=server.model.add([say("Done")]))
    async with AgentRuntime(server.url) as runtime:
        async for _ in runtime.map(ending, ["go"] * options.ended):
            pass
        opened = [each.execution_id async for each in runtime.map(asking, ["go"] * options.open)]
        try:
            return await read_inbox(server.url, name) == set(opened)
        finally:
            for execution_id in opened:
                await runtime.client.cancel_agent(execution_id)


async def read_inbox(url, name):
    """Through a proxy that counts the requests. Returns the ids of the runs that were listed."""
    requests, found = [], []

    async def forward(request):
        requests.append(request.path)
        async with session.get(url.removesuffix("/api") + request.path_qs) as reply:
            return web.Response(body=await reply.read(), content_type="application/json")

    async with (
        aiohttp.ClientSession() as session,
        RawTestServer(forward, host="127.0.0.1") as proxy,
        AgentRuntime(str(proxy.make_url(""))) as desk,
    ):
        began = time.monotonic()
        async for pause in desk.pauses(agent=name):
            if not found:
                print(f"first pause: {len(requests)} requests, {time.monotonic() - began:.2f} s")
            found.append(pause)
    print(f"all {len(found)}: {len(requests)} requests, {time.monotonic() - began:.2f} s")
    return {pause.root_id for pause in found}


async def main(options):
    if options.command == "rival":
        await rival(options.url, options.number)
        return True
    shared = os.environ.get(shared_server.VARIABLE)
    real = shared_server.joined(shared) if shared else shared_server.started()
    async with StubServer() if options.stub else real as server:
        return await {"race": race, "inbox": inbox}[options.command](server, options)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    racing, listing, answering = map(commands.add_parser, ("race", "inbox", "rival"))
    racing.add_argument("--rounds", type=int, default=200)
    listing.add_argument("--open", type=int, default=1000)
    listing.add_argument("--ended", type=int, default=10_000)
    for each in (racing, listing):
        each.add_argument("--stub", action="store_true")
    answering.add_argument("url")
    answering.add_argument("number", type=int)
    sys.exit(not anyio.run(main, parser.parse_args()))
