"""This package, the official SDK and the floor, side by side."""

import argparse
import asyncio
import contextlib
import dataclasses
import json
import statistics
import sys
import time
from functools import partial
from typing import NamedTuple

from rich.console import Console
from rich.table import Table

from benchmarks import live, scale, server
from benchmarks.measure import Work

EVERYONE = ("ours", "peer", "floor")


class Case(NamedTuple):
    title: str
    figure: str
    work: Work | None
    contenders: tuple[str, ...] = EVERYONE


def long_runs(count, **more):
    return Work(runs=count, at_once=count, seconds=(10, 10), **more)


ON_THE_STUB = {
    "lag": Case("Lag from run end to result, ms", "lag", Work(100, 10, (0.1, 1.1))),
    "10": Case("Runs per CPU second, 10 at once", "runs_per_cpu", Work(2000, 10)),
    "200": Case("Runs per CPU second, 200 at once", "runs_per_cpu", Work(2000, 200)),
    "small10": Case("The same, small replies, 10", "runs_per_cpu", Work(2000, 10, small=True)),
    "small200": Case("The same, small replies, 200", "runs_per_cpu", Work(2000, 200, small=True)),
    "1k": Case("1,000 runs of 10 s at once, s", "wall", long_runs(1000)),
    "10k": Case("10,000 runs of 10 s at once, s", "wall", long_runs(10_000), ("ours", "floor")),
    "files": Case(
        "The same with 1,024 open files, s", "wall", long_runs(10_000, open_files=1024), ("ours",)
    ),
    "events": Case("Events per CPU second", "events_per_cpu", Work(3, events=50_000)),
    "tools": Case("Memory added by fifty tools, MB", "added_memory", Work(3, tools=50)),
    "import": Case("Import, ms", "import", None),
}
ON_THE_REAL_SERVER = {
    "call": Case("One tool call, ms", "duration", Work(15, tools=1, warm_up=3)),
    "lag": Case("Lag from last model reply to result, ms", "lag", Work(30, 3, (0.1, 1.1))),
}
# Measured once, and most for this package alone.
SINGLE_ON_THE_STUB = {"idle": scale.idle, "followed": scale.followed}
SINGLE_ON_THE_REAL_SERVER = {
    "input": live.model_input,
    "bytes": live.bytes_to_follow,
    "pickup": live.pick_up,
    "cancel": live.cancelling,
    "lag100": live.lag,
    "lag100slow": partial(live.lag, seconds=(20, 60)),
}
COLUMNS = {
    "lag": "lag p50, ms",
    "lag_p99": "lag p99, ms",
    "cpu_per_run": "CPU per run, ms",
    "memory": "peak MB",
    "processes": "child processes",
    "requests": "requests per run",
}


async def time_import(contender):
    began = time.monotonic()
    code = f"import benchmarks.contenders.{contender}"
    if await (await asyncio.create_subprocess_exec(sys.executable, "-c", code)).wait():
        raise SystemExit(f"{contender} cannot be imported")
    return {"import": (time.monotonic() - began) * 1000}


async def sample(contender, work, live_server):
    """One measurement, on a stub of its own unless there is a real server."""
    if work is None:
        return await time_import(contender)
    stub = server.started(f"--events={work.events}", *["--small"] * work.small)
    async with contextlib.nullcontext(live_server) if live_server else stub as remote:
        arguments = contender, remote.url, json.dumps(dataclasses.asdict(work))
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-m", "benchmarks.measure", *arguments),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            preexec_fn=partial(server.allow_open_files, work.open_files),
        )
        await process.stdout.readline()  # it has warmed up
        before = await remote.requests()
        output, _ = await process.communicate(b"go\n")
        if process.returncode:
            raise SystemExit(f"{contender} failed")
        figures = json.loads(output.splitlines()[-1])
        if before is not None:
            figures["requests"] = (await remote.requests() - before) / work.runs
        return figures


def number(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def add_rows(table, case, samples):
    medians = {
        name: {key: statistics.median(each[key] for each in taken) for key in taken[0]}
        for name, taken in samples.items()
    }
    for name, median in medians.items():
        values = [each[case.figure] for each in samples[name]]
        ratio = medians["ours"][case.figure] / median[case.figure] if "ours" in medians else None
        table.add_row(
            case.title if name == next(iter(medians)) else "",
            name,
            number(median[case.figure]),
            f"{number(min(values))} to {number(max(values))}",
            "" if name == "ours" or ratio is None else f"{ratio:.3g}",
            *(number(median[key]) if key in median else "" for key in COLUMNS),
        )
    table.add_section()


async def compare(cases, options):
    table = Table("Work", "client", "median", "spread", "ours / theirs", *COLUMNS.values())
    async with server.started("--live") if options.live else contextlib.nullcontext() as real:
        for case in cases:
            samples = {name: [] for name in case.contenders if name in options.only}
            for repeat in range(options.repeats if case.work else 3 * options.repeats):
                print(f"{case.title}: round {repeat + 1}", file=sys.stderr)
                for name, taken in samples.items():  # in turns, so that drift hits all alike
                    taken.append(await sample(name, case.work, real))
            add_rows(table, case, samples)
    Console(width=170).print(table)


async def measure_singly(cases, options):
    async with live.real_server() if options.live else contextlib.nullcontext(options) as given:
        for case in cases:
            for title, value in (await case(given)).items():
                print(f"{title:<64}{number(value):>10}", flush=True)


async def main(options):
    compared = ON_THE_REAL_SERVER if options.live else ON_THE_STUB
    single = SINGLE_ON_THE_REAL_SERVER if options.live else SINGLE_ON_THE_STUB
    if unknown := set(options.cases) - {*compared, *single}:
        raise SystemExit(f"There is no case {min(unknown)!r}, only {', '.join(compared | single)}.")
    for known, measure in [(compared, compare), (single, measure_singly)]:
        if cases := [known[key] for key in options.cases or known if key in known]:
            await measure(cases, options)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    names = ", ".join(ON_THE_STUB | SINGLE_ON_THE_STUB)
    parser.add_argument("cases", nargs="*", help=f"of {names}; all by default")
    parser.add_argument("--followed", type=int, default=100_000, help="how many runs, in that case")
    parser.add_argument("--live", action="store_true", help="use the real server")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--only", nargs="+", choices=EVERYONE, default=EVERYONE)
    asyncio.run(main(parser.parse_args()))
