"""What a file of 100,000 ended and 10,000 paused runs costs, beside a small one."""

import asyncio
import statistics
import tempfile
import time
from contextlib import aclosing
from pathlib import Path

from agentkit_client._engine.store import Rest
from tests.stores.support import DONE, answer, opened, pause

ENTRY = b'"%s"' % (b"x" * 300)
REPEATS = 30


async def fill(url, ended, paused):
    async def play(pauses):
        await process.start()
        lease = await process.lease()
        if pauses:
            await lease.rest([ENTRY], Rest(mail_seen=0, pauses=[pause(lease.run.id, "agent")]))
        else:
            await lease.end([ENTRY] * 3, DONE)

    async with opened(url) as process:
        process.serve()
        for _ in range(100):
            kinds = [False] * (ended // 100) + [True] * (paused // 100)
            await asyncio.gather(*map(play, kinds))


async def first_page(items):
    async with aclosing(items):
        return [await anext(items) for _ in range(50)]


async def measure(url):
    """The seconds of each case, once."""
    seconds, last = {}, time.perf_counter()

    def lap(case):
        nonlocal last
        seconds[case], last = time.perf_counter() - last, time.perf_counter()

    async with opened(url) as process:
        lap("Opening")
        await process.start()
        lap("A start")
        oldest, *_ = await first_page(process.store.pauses(None))
        lap("The inbox's first page")
        await process.store.post(oldest.root_id, answer(oldest))
        lap("An answer")
        await first_page(process.store.runs({"agent": "agent", "status": "RUNNING"}))
        lap("The first page of open runs")
    return seconds


async def idle_share(url):
    async with opened(url) as process:
        process.serve("idle")
        await asyncio.sleep(2)
        before = time.process_time()
        await asyncio.sleep(10)
        return (time.process_time() - before) / 10


async def main():
    with tempfile.TemporaryDirectory() as folder:
        small, large = f"sqlite:///{folder}/small.db", f"sqlite:///{folder}/large.db"
        await fill(small, 100, 200)
        await fill(large, 100_000, 10_000)
        rounds = [(await measure(small), await measure(large)) for _ in range(REPEATS)]
        print(f"{'Median, in ms':30}{'small':>8}{'large':>8}{'ratio':>8}")
        for case in rounds[0][0]:
            few, many = (statistics.median(each[size][case] for each in rounds) for size in (0, 1))
            print(f"{case:30}{few * 1000:8.2f}{many * 1000:8.2f}{many / few:8.2f}")
        print(f"An idle process uses {await idle_share(large):.2%} of a core.")
        size = (await asyncio.to_thread(Path(folder, "large.db").stat)).st_size
        print(f"The large file has {size / 1e6:.0f} MB.")


if __name__ == "__main__":
    asyncio.run(main())
