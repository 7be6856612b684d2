"""The stub server of the load benchmarks, in a process of its own.

A prompt is `<token> <seconds>`: the model takes that long, calls a tool with the token if it has
one, and answers with the token and the time. So each answer can be checked, and its lag measured.
"""

import argparse
import asyncio
import contextlib
import gc
import json
import random
import resource
import sys
import time

from agentkit_client.testing import StubServer, call, faults, say

FAULTS = {
    "429": faults.status(429),
    "502": faults.status(502),
    "503": faults.status(503),
    "reset": faults.reset(),
    "lost": faults.lost_reply(),
    "cut": faults.cut(),
    "slow": faults.delay(1.0),
}


async def model(request):
    token, seconds = request.prompt.split()[-2:]
    if request.tools and not request.tool_results:
        return call(next(iter(request.tools)), text=token)
    if request.tools and token not in request.tool_results[0]:
        return say("wrong tool result")
    if float(seconds):
        await asyncio.sleep(float(seconds))
    return say(f"{token} {time.monotonic()}")


def allow_open_files(count=None):
    """Set this process's limit on open files; by default as high as it may go."""
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (count or min(hard, 65_536), hard))


class Remote:
    """A server process, as the benchmark that started it sees it."""

    def __init__(self, process, url):
        self._process = process
        self.url = url

    async def requests(self):
        """How many have come so far."""
        self._process.stdin.write(b"\n")
        return json.loads(await self._process.stdout.readline())


@contextlib.asynccontextmanager
async def started(*options):
    pipes = {"stdin": asyncio.subprocess.PIPE, "stdout": asyncio.subprocess.PIPE}
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-m", __name__, *options, **pipes
    )
    try:
        url = (await process.stdout.readline()).decode().strip()
        if not url:
            raise SystemExit("The benchmark's server did not start.")
        yield Remote(process, url)
    finally:
        process.stdin.close()
        await process.wait()


async def main(options):
    allow_open_files()
    random.seed(options.seed)
    gc.set_threshold(50_000)  # the stub keeps every run, and is not what is measured
    async with StubServer([model]) as server:
        for name, _, rate in (each.partition("=") for each in options.fault):
            server.inject("*", FAULTS[name], times=None, rate=float(rate))
        print(server.url, flush=True)
        while await asyncio.to_thread(sys.stdin.readline):
            server.model.requests.clear()
            print(json.dumps(server.hits.total()), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fault", action="append", default=[], metavar="KIND=RATE")
    parser.add_argument("--seed", type=int, default=0)
    asyncio.run(main(parser.parse_args()))
