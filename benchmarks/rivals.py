"""This package beside pydantic-ai: on a file against DBOS, or on Conductor against Temporal."""

import argparse
import asyncio
import contextlib
import json
import os
import shutil
import socket
import statistics
import subprocess
import sys
import tempfile
import uuid
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from rich.console import Console
from rich.table import Table

from agentkit_client.testing import LocalConductor, ScriptedModel
from benchmarks import reader, stores


class Case(NamedTuple):
    title: str
    calls: int
    size: int = 2_000
    runs: int = 1
    repeats: int = 1  # in each round, for a case that is over in a moment


CASES = {
    "0": Case("No tool", 0, repeats=5),
    "1": Case("One call", 1, repeats=5),
    "10": Case("10 calls", 10),
    "50": Case("50 calls", 50),
    "large": Case("20 calls of 50 KB", 20, 50_000),
    "many": Case("30 runs of 3 calls, at once", 3, runs=30),
}
FOR_US_ALONE = {"200": Case("200 calls", 200), "200large": Case("200 calls of 50 KB", 200, 50_000)}
WARM_UP = Case("Warming up", 10, runs=10, repeats=2)


class Contender:
    def __init__(self, title, process, database):
        self.title = title
        self.seconds, self.cpu, self.stored = (defaultdict(list) for _ in range(3))
        self._process = process
        self._database = database

    async def measure(self, case):
        for _ in range(case.repeats):
            prompts = [f"{uuid.uuid4().hex} {case.calls} {case.size}" for _ in range(case.runs)]
            before = self._stored()
            self._process.stdin.write(json.dumps(prompts).encode() + b"\n")
            while not (line := await self._process.stdout.readline()).startswith(b"took"):
                if not line:
                    raise SystemExit(f"{self.title} failed in {case.title!r}")
            seconds, cpu = json.loads(line.removeprefix(b"took"))
            self.seconds[case].append(seconds)
            self.cpu[case].append(cpu)
            await asyncio.sleep(0.2)  # for what it does after it has answered
            self.stored[case].append((self._stored() - before) / 1e6)

    def _stored(self):
        """Its process may still be starting, and one contender stores nothing."""
        has_file = self._database and self._database.exists()
        return stores.pages_in_use(self._database) if has_file else 0


@contextlib.asynccontextmanager
async def contender(title, module, model, address="", database=None):
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "benchmarks.contenders", module, address),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=os.environ | model.secrets,
    )
    try:
        yield Contender(title, process, database)
    finally:
        await process.communicate(b"")


@contextlib.asynccontextmanager
async def temporal_server(database):
    if not (program := shutil.which("temporal")):
        raise SystemExit("`temporal` is not on PATH: conda-forge has it as temporalio-cli")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    place = ["--ip", "127.0.0.1", "--port", str(port), "--db-filename", str(database)]
    process = await asyncio.create_subprocess_exec(
        program, "server", "start-dev", "--headless", *place, stdout=subprocess.PIPE
    )
    try:
        await process.stdout.readline()  # it prints its addresses once it is up
        yield f"127.0.0.1:{port}"
    finally:
        process.terminate()
        await process.communicate()


async def on_files(enter, model, folder):
    ours, dbos = folder / "ours.db", folder / "dbos.db"
    return [
        await enter(contender("Ours on a file", "ours", model, f"sqlite:///{ours}", ours)),
        await enter(contender("On DBOS", "dbos", model, f"sqlite:///{dbos}", dbos)),
        await enter(contender("Not durable", "plain", model)),
    ]


async def on_servers(enter, model, folder):
    conductor = await enter(LocalConductor(model, data_dir=folder))
    address = await enter(temporal_server(theirs := folder / "temporal.db"))
    return [
        await enter(
            contender("Ours on Conductor", "ours", model, conductor.url, folder / "c123.db")
        ),
        await enter(contender("On Temporal", "temporal", model, address, theirs)),
    ]


def report(contenders, cases):
    ours, rival, *_ = contenders
    table = Table("Case", *(f"{each.title}, s" for each in contenders), "Ratio", "CPU of each, s")
    for case in cases:
        present = [each for each in contenders if case in each.seconds]
        times = [each.seconds[case] for each in present]
        cells = [f"{statistics.median(t):.3g} ({min(t):.3g} to {max(t):.3g})" for t in times]
        cells += [""] * (len(contenders) - len(cells))
        medians = [*map(statistics.median, times)]
        ratio = f"{medians[0] / medians[1]:.2f}" if rival in present else ""
        cpu = ", ".join(f"{statistics.median(each.cpu[case]):.3g}" for each in present)
        table.add_row(case.title, *cells, ratio, cpu)
    shared = [case for case in cases if case in rival.stored]
    for title, some in [("MB stored by one of each", shared)] * bool(shared) + [
        (f"MB stored by {case.title}", [case]) for case in cases if case.calls >= 50
    ]:
        sizes = [
            sum(statistics.mean(each.stored[case]) for case in some)
            for each in (ours, rival)
            if some[0] in each.stored
        ]
        table.add_row(title, *(f"{size:.2f}" for size in sizes))
    Console(width=160).print(table)


async def main(options):
    cases = [(CASES | FOR_US_ALONE)[key] for key in options.cases or CASES | FOR_US_ALONE]
    async with contextlib.AsyncExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        model = await stack.enter_async_context(ScriptedModel([reader.model]))
        set_up = on_servers if options.live else on_files
        contenders = await set_up(stack.enter_async_context, model, folder)
        for case in [WARM_UP, *cases * options.rounds]:
            print(case.title, file=sys.stderr)
            # In turns, so that a slow minute hits all alike.
            for each in contenders[:1] if case in FOR_US_ALONE.values() else contenders:
                await each.measure(case)
                model.requests.clear()
    report(contenders, cases)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"of {', '.join(CASES | FOR_US_ALONE)}")
    parser.add_argument("--live", action="store_true", help="on Conductor, against Temporal")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    if unknown := {*arguments.cases} - {*CASES, *FOR_US_ALONE}:
        parser.error(f"there is no case {min(unknown)!r}")
    asyncio.run(main(arguments))
