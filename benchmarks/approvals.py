"""Eight processes answer each pause at the same moment. Exactly one of them must win."""

import asyncio
import collections
import contextlib
import json
import sys
import time
import uuid

from agentkit_client import Agent, AgentRuntime, Approve, Deny, NotWaitingError, ToolContext, tool
from agentkit_client.testing import call
from benchmarks import stores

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
                print("crossed" if "came first" in str(error) else "late", flush=True)
            else:
                print("won", flush=True)


@contextlib.asynccontextmanager
async def rivals(url):
    processes = []
    try:
        for number in range(RIVALS):
            command = [sys.executable, "-m", __spec__.name, "--rival", url, str(number)]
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
            for (pause, outcomes), decision in zip(rounds, decisions, strict=True):
                counts.update(judged(outcomes, decision, paid.get(pause.tool_calls[0].id, [])))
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


async def main(options):
    if options.rival:
        await rival(options.rival[0], int(options.rival[1]))
        return True
    async with stores.started(options.live) as server:
        return await race(server, options)


if __name__ == "__main__":
    parser = stores.parser(__doc__)
    parser.add_argument("--rounds", type=int, default=200)
    parser.add_argument("--rival", nargs=2, metavar=("URL", "NUMBER"), help="be one of the eight")
    sys.exit(not asyncio.run(main(parser.parse_args())))
