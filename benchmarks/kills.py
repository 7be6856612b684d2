"""Runs with tools and approvals, while the processes that serve them are killed.

With `--live` the store is a cluster of two Conductor nodes, which are killed too. It counts what
must never happen, and exits with 1 if any of it did.
"""

import asyncio
import contextlib
import itertools
import logging
import os
import sqlite3
import sys
import time
from collections import Counter, defaultdict
from pathlib import Path
from typing import NamedTuple

from agentkit_client import Agent, AgentError, AgentRuntime, NotWaitingError, ToolContext, tool
from agentkit_client.testing import call, say
from benchmarks import stores
from benchmarks.load import UNKNOWN_FATE
from tests.support import cluster

AGENT = "soak"
_IN_FLIGHT = 15  # seconds for which a tool's result may still be with its process or its node


class Entry(NamedTuple):
    """One run of a tool, as its process wrote it down."""

    at: float
    pid: int
    call_id: str


async def _work(name, token, context):
    with Path(os.environ["SOAK_LEDGER"]).open("a") as ledger:  # noqa: ASYNC230 (one short line)
        ledger.write(f"{name} {token} {time.time()} {os.getpid()} {context.call_id}\n")
    await asyncio.sleep(0.1)
    return f"{name}-{token}"


async def look_up(token: str, context: ToolContext) -> str:
    return await _work("look_up", token, context)


@tool(approval_required=True)
async def refund(token: str, context: ToolContext) -> str:
    return await _work("refund", token, context)


def model(request):
    """It asks again for a result that it has not been shown, as a real one would.

    One run in ten makes its calls in two turns, and the others make both at once.
    """
    token, shown = request.prompt, " ".join(request.tool_results)
    missing = [name for name in ("look_up", "refund") if f"{name}-{token}" not in shown]
    calls = [call(name, token=token) for name in missing]
    return (calls[:1] if token.endswith("0") else calls) or say(f"done {token}")


async def serve(url, model_name):
    agent = Agent(name=AGENT, model=model_name, tools=[look_up, refund], model_timeout=30)
    async with AgentRuntime(url, agents=[agent]):
        print("ready", flush=True)
        await asyncio.to_thread(sys.stdin.read)


class Soak:
    def __init__(self, options, server):
        self.options, self.server = options, server
        self.problems = Counter(dict.fromkeys(("wrong results", "hangs", "lost approvals"), 0))
        self.problems["other errors"] = 0
        self.approved_at, self.worker_kills, self.node_kills = {}, {}, []
        self.workers, self.ended = [], 0
        self._model = server.model.add([model])
        self._ledger = server.folder / "ledger"

    async def add_worker(self):
        worker = await asyncio.create_subprocess_exec(
            *(sys.executable, "-m", __spec__.name, "--serve", self.server.url, self._model),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            env=os.environ | {"SOAK_LEDGER": str(self._ledger)},
        )
        self.workers.append(worker)
        if not await worker.stdout.readline():  # it met a node that was just starting
            self.workers.remove(worker)
            await worker.communicate()
            await self.add_worker()

    async def kill_worker(self):
        worker = self.workers.pop(0)
        with contextlib.suppress(ProcessLookupError):
            worker.kill()
        self.worker_kills[worker.pid] = time.time()
        await worker.communicate()

    async def keep_killing_workers(self):
        while True:
            await asyncio.sleep(self.options.worker_life)
            await self.kill_worker()
            await self.add_worker()

    async def keep_killing_nodes(self):
        for node in itertools.cycle(self.server.nodes):
            await asyncio.sleep(self.options.node_life)
            self.node_kills.append(time.time())
            await node.restart()
            print(
                f"A node was back after {time.time() - self.node_kills[-1]:.0f} s", file=sys.stderr
            )

    async def run_all(self):
        numbers = iter(range(self.options.runs))
        last_start = time.monotonic() + self.options.minutes * 60

        async def take_turns():
            while time.monotonic() < last_start and (number := next(numbers, None)) is not None:
                await self.run_one(runtime, f"t{number}")
                self.ended += 1
                if not self.ended % 1000:
                    print(f"{time.strftime('%X')}: {self.ended} runs", file=sys.stderr)

        async with AgentRuntime(self.server.url) as runtime:
            await asyncio.gather(*(take_turns() for _ in range(self.options.concurrency)))

    async def run_one(self, runtime, token):
        handle, answered = None, set()
        try:
            async with asyncio.timeout(self.options.timeout):
                handle = await insist(lambda: runtime.start(AGENT, token, idempotency_key=token))
                while pause := await handle.wait_until_waiting():
                    self.problems["lost approvals"] += pause.id in answered
                    self.approved_at.setdefault(token, time.time())
                    with contextlib.suppress(NotWaitingError):  # an earlier attempt had arrived
                        await insist(lambda: handle.approve(pause=pause))
                        answered.add(pause.id)
                result = await handle.wait_for_result(check=False)
        except TimeoutError:
            await self.note("hangs", token, handle)
        except AgentError as error:
            await self.note("other errors", f"{token} {error}", handle)
        else:
            results = [each.result for each in result.tool_calls]
            if (result.text, results) != (f"done {token}", [f"look_up-{token}", f"refund-{token}"]):
                what = f"{token} {result.status} {result.reason} {results}"
                await self.note("wrong results", what, handle)

    async def note(self, problem, what, handle):
        self.problems[problem] += 1
        status = handle and await insist(handle.status)
        print(f"{problem}: {what}, {status}, {status and status.holdup}", file=sys.stderr)

    def judge_ledger(self):
        """Returns how many repeats a kill explains."""
        entries = defaultdict(list)
        for name, token, at, pid, call_id in map(str.split, self._ledger.read_text().splitlines()):
            entries[name, token].append(Entry(float(at), int(pid), call_id))
        repeats = [pair for each in entries.values() for pair in itertools.pairwise(each)]
        unexplained = [pair for pair in repeats if not self._is_explained(*pair)]
        for first, second in unexplained:
            killed_at = self.worker_kills.get(first.pid)
            print(f"repeated: {first}, killed at {killed_at}, then {second}", file=sys.stderr)
        self.problems["tools repeated without a kill"] = len(unexplained)
        self.problems["refunds before an approval"] = sum(
            name == "refund" and each[0].at < self.approved_at.get(token, float("inf"))
            for (name, token), each in entries.items()
        )
        return len(repeats) - len(unexplained)

    def _is_explained(self, first, second):
        kills = [self.worker_kills.get(first.pid, 0), *self.node_kills]
        in_flight = _IN_FLIGHT if self.options.live else 1
        return any(first.at < at < min(second.at, first.at + in_flight) for at in kills)


async def insist(attempt):
    """As an application would: a key or a pause's id makes it safe to try again."""
    while True:
        try:
            return await attempt()
        except UNKNOWN_FATE:
            await asyncio.sleep(1)


async def main(options):
    async with cluster.started() if options.live else stores.started(live=False) as server:
        soak, killers, began = Soak(options, server), [], time.monotonic()
        try:
            for _ in range(4):
                await soak.add_worker()
            killers.append(asyncio.create_task(soak.keep_killing_workers()))
            if options.live:
                killers.append(asyncio.create_task(soak.keep_killing_nodes()))
            await soak.run_all()
            soak.problems["failed restarts"] = sum(killer.done() for killer in killers)
            kills = f"{len(soak.worker_kills)} workers and {len(soak.node_kills)} nodes"
            explained = soak.judge_ledger()
        finally:
            for killer in killers:
                killer.cancel()
            await asyncio.gather(*killers, return_exceptions=True)
            while soak.workers:
                await soak.kill_worker()
        if not options.live:
            with contextlib.closing(sqlite3.connect(server.folder / "agents.db")) as file:
                faults = file.execute("PRAGMA integrity_check").fetchall()
            soak.problems["faults in the file"] = sum(each != ("ok",) for each in faults)
    print(f"{soak.ended:,} runs in {time.monotonic() - began:.0f} s, while {kills} were killed.")
    print(f"{explained} tools ran again after a kill.")
    for name, count in soak.problems.items():
        print(f"{name:<32}{count:>6}")
    return any(soak.problems.values())


if __name__ == "__main__":
    parser = stores.parser(__doc__)
    parser.add_argument("--runs", type=int, default=10_000, help="how many in all")
    parser.add_argument("--minutes", type=float, default=600, help="start no run after this long")
    parser.add_argument("--concurrency", type=int, default=20, help="how many at once")
    parser.add_argument("--timeout", type=float, default=300, help="a longer run is a hang")
    parser.add_argument("--worker-life", type=float, default=3, help="seconds between kills")
    parser.add_argument("--node-life", type=float, default=120, help="seconds between kills")
    parser.add_argument("--serve", nargs=2, metavar=("URL", "MODEL"), help="be one of the workers")
    arguments = parser.parse_args()
    logging.getLogger("agentkit_client").setLevel(logging.ERROR)  # each fault is expected
    sys.exit(asyncio.run(serve(*arguments.serve) if arguments.serve else main(arguments)))
