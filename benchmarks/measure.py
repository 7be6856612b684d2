"""One contender doing one piece of work, in a fresh process. Prints its figures as JSON."""

import asyncio
import importlib
import json
import random
import statistics
import sys
import time
from dataclasses import dataclass

import psutil

from benchmarks.echo_tools import TOOLS


@dataclass(frozen=True)
class Work:
    """`runs` runs, `at_once` at a time, each lasting a random time between two `seconds`."""

    runs: int = 1
    at_once: int = 1
    seconds: tuple[float, float] = (0, 0)
    tools: int = 0
    events: int = 0
    open_files: int | None = None
    warm_up: int = 1
    small: bool = False


class MemoryWatch:
    """The most that this process and its children have held."""

    def __init__(self):
        self.peak_mb = self.children = 0

    def sample(self):
        me = psutil.Process()
        children = me.children(recursive=True)
        megabytes = sum(each.memory_info().rss for each in [me, *children]) / 1e6
        self.peak_mb, self.children = max(self.peak_mb, megabytes), len(children)
        return megabytes

    async def keep_sampling(self):
        while True:
            await asyncio.sleep(1)
            self.sample()


async def run_all(client, work):
    """The lag and the duration of each run, in ms. A wrong answer ends the benchmark."""
    lags, durations, chance = [], [], random.Random(0)
    todo = ((f"t{number}", chance.uniform(*work.seconds)) for number in range(work.runs))

    async def take_turns():
        for token, seconds in todo:
            began = time.monotonic()
            if work.events:
                count = await client.stream(f"{token} {seconds}")
                assert count >= work.events, f"only {count} events arrived"
                continue
            answered, ended_at = (await client.run(f"{token} {seconds}")).split()
            assert answered == token, f"{token} was answered with {answered}"
            lags.append((time.monotonic() - float(ended_at)) * 1000)
            durations.append((time.monotonic() - began) * 1000)

    await asyncio.gather(*(take_turns() for _ in range(work.at_once)))
    return sorted(lags), durations


async def measure(contender, url, work):
    memory = MemoryWatch()
    async with contender.connect(url, []) as client:  # pays for imports and first calls
        await run_all(client, Work(events=work.events))
        idle_mb = memory.sample()
    async with contender.connect(url, TOOLS[: work.tools]) as client:
        await run_all(client, Work(runs=work.warm_up, events=work.events))
        sampler = asyncio.create_task(memory.keep_sampling())
        print("ready", flush=True)
        await asyncio.to_thread(sys.stdin.readline)
        began, cpu_before = time.monotonic(), time.process_time()
        lags, durations = await run_all(client, work)
        wall, cpu = time.monotonic() - began, time.process_time() - cpu_before
        sampler.cancel()
        memory.sample()
    figures = {
        "wall": wall,
        "cpu": cpu,
        "runs_per_cpu": work.runs / cpu,
        "cpu_per_run": cpu / work.runs * 1000,
        "events_per_cpu": work.events * work.runs / cpu,
        "memory": memory.peak_mb,
        "added_memory": memory.peak_mb - idle_mb,
        "processes": memory.children,
    }
    if lags:  # a flood of events has no answer to time
        figures["lag"] = statistics.median(lags)
        figures["lag_p99"] = lags[round((len(lags) - 1) * 0.99)]
        figures["duration"] = statistics.median(durations)
    return figures


if __name__ == "__main__":
    name, url, work = sys.argv[1:]
    module = importlib.import_module(f"benchmarks.contenders.{name}")
    print(json.dumps(asyncio.run(measure(module, url, Work(**json.loads(work))))), flush=True)
