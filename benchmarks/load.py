"""Runs with a tool and an approval each, against a stub that fails at random.

Counts what must never happen, and exits with 1 if any of it did.
"""

import argparse
import asyncio
import contextlib
import gc
import logging
import sys
import time
from collections import Counter

import psutil
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from agentkit_client import (
    Agent,
    AgentAPIError,
    AgentConnectionError,
    AgentRuntime,
    NotWaitingError,
    tool,
)
from agentkit_client._run.feed import Feed  # all that is kept of a run hangs on one
from benchmarks import server

UNKNOWN_FATE = (AgentAPIError, AgentConnectionError)


class Load:
    def __init__(self, options):
        self.options = options
        self.problems = Counter({"wrong results": 0, "hangs": 0, "other errors": 0})
        self.own_retries = 0
        self.calls = Counter()
        echo = tool(self.echo, approval_required=True)
        self.agent = Agent(name="load", model="openai/load", tools=[echo])

    async def echo(self, text: str) -> str:
        self.calls[text] += 1
        return text

    async def run_all(self, url, advance):
        numbers = iter(range(self.options.runs))

        async def take_turns():
            for number in numbers:
                await self.run_one(runtime, number)
                advance()

        async with AgentRuntime(url) as runtime:
            await asyncio.gather(*(take_turns() for _ in range(self.options.concurrency)))
            # While it is open, a runtime must already have let go of the runs that have ended.
            return await settled(lambda: count_instances(Feed))

    async def run_one(self, runtime, number):
        token = f"t{number}"
        prompt = f"{token} {self.options.seconds}"
        try:
            async with asyncio.timeout(self.options.timeout):
                handle = await self.insist(
                    lambda: runtime.start(self.agent, prompt, idempotency_key=token)
                )
                result, events = await self.follow(handle, streaming=number % 2)
        except TimeoutError:
            self.problems["hangs"] += 1
        except Exception as error:
            self.problems["other errors"] += 1
            print(f"{token}: {error!r}", file=sys.stderr)
        else:
            is_right = result.ok and result.text.split()[0] == token and events in (None, [token])
            self.problems["wrong results"] += not is_right or not self.calls[token]

    async def follow(self, handle, streaming):
        """The result, and for a stream the results of the tools in it."""
        if not streaming:
            while pause := await handle.wait_until_waiting():
                await self.approve(handle, pause)
            return await handle.wait_for_result(), None
        results = []
        async for event in handle.stream():
            if event.type == "waiting":
                await self.approve(handle, event.pause)
            elif event.type == "tool_result":
                results.append(event.result)
        return event.result, results

    async def approve(self, handle, pause):
        with contextlib.suppress(NotWaitingError):  # an earlier attempt had arrived
            await self.insist(lambda: handle.approve(pause=pause))

    async def insist(self, attempt):
        """As an application would: a key or a pause's id makes it safe to try again."""
        while True:
            try:
                return await attempt()
            except UNKNOWN_FATE:
                self.own_retries += 1


def count_instances(kind):
    gc.collect()
    return sum(isinstance(each, kind) for each in gc.get_objects())


async def settled(count):
    """`count()`, once it is zero or has had a few seconds to get there."""
    for _ in range(30):
        if not count():
            return 0
        await asyncio.sleep(0.1)
    return count()


async def main(options):
    server.allow_open_files()
    logging.getLogger("agentkit_client").setLevel(logging.ERROR)  # each fault is expected
    faults = [f"--fault={kind}={getattr(options, kind)}" for kind in server.FAULTS]
    me, load = psutil.Process(), Load(options)
    async with server.started(f"--seed={options.seed}", *faults) as remote:
        tasks, sockets, began = (
            len(asyncio.all_tasks()),
            len(me.net_connections()),
            time.monotonic(),
        )
        columns = *Progress.get_default_columns(), MofNCompleteColumn()
        with Progress(*columns, console=Console(stderr=True)) as progress:
            bar = progress.add_task("runs", total=options.runs)
            kept = await load.run_all(remote.url, lambda: progress.advance(bar))
        took = time.monotonic() - began
        found = {
            **load.problems,
            "repeated tools": sum(count > 1 for count in load.calls.values()),
            "leaked tasks": len(asyncio.all_tasks()) - tasks,
            "leaked sockets": await settled(lambda: len(me.net_connections()) - sockets),
            "runs left in memory": kept,
        }
        requests = await remote.requests()
    print(
        f"{options.runs:,} runs in {took:.0f} s, {requests / options.runs:.1f} requests each, "
        f"{me.memory_info().rss / 1e6:.0f} MB. The caller repeated {load.own_retries:,} starts "
        "and approvals that had failed with an error."
    )
    for name, count in found.items():
        print(f"{name:<20}{count:>6}")
    return any(found.values())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("--runs", type=int, default=1000, help="how many in all")
    parser.add_argument("--concurrency", type=int, default=100, help="how many at once")
    parser.add_argument("--seconds", type=float, default=0.1, help="the model's time to answer")
    parser.add_argument("--timeout", type=float, default=180, help="a longer run is a hang")
    parser.add_argument("--seed", type=int, default=0, help="for the faults")
    for kind in server.FAULTS:
        parser.add_argument(f"--{kind}", type=float, default=0, metavar="RATE", help="of requests")
    sys.exit(asyncio.run(main(parser.parse_args())))
