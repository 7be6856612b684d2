"""Another process on a file: `python -m tests.stores.child PART URL`. It talks in lines."""

import asyncio
import resource
import sys

from agentkit_client import AgentConnectionError
from agentkit_client._engine.start import Start
from tests.stores.support import DONE, opened


def say(*words):
    print(*words, flush=True)


async def write_forever(process):
    lease = await process.take()
    for number in range(sys.maxsize):
        await lease.append([b"%d" % number], fence=True)
        say(number)


async def block_the_loop(process):
    lease = await process.take()
    say("holding")
    sys.stdin.readline()
    await lease.end([b'"mine"'], DONE)


async def finish_runs(process):
    process.serve()
    say("serving")
    while True:
        lease = await process.lease()
        for step in range(len(lease.entries), 3):
            await lease.append([b"%d" % step], fence=True)
        await lease.end([], DONE)


async def fill_the_disk(process):
    """A limit on the size of files fails a write as a full disk does."""
    lease, large = await process.hold(), "x" * 1_000_000
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (500_000, limits[1]))
    ending = asyncio.create_task(lease.end([f'"{large}"'.encode()], DONE))
    try:
        await process.start(start=Start(prompt=large))
    except AgentConnectionError as error:
        say(error)
    say(lease.run.id, (await process.store.read(lease.run.id)).phase)
    resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    await ending


async def main(part, url):
    async with opened(url) as process:
        await globals()[part](process)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
