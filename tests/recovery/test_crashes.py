"""Whenever a worker dies or loses its run, the run ends as it would have.

A crash before a write leaves the entries without it, and one after it leaves them with it. So a
copy of a run that has only its first entries stands for each, and every such copy is tried.
"""

import asyncio
import contextlib
import sqlite3
from collections import Counter

import pytest

from agentkit_client import AgentRuntime, NotWaitingError
from agentkit_client._engine.journal import entries
from tests.recovery.copies import copy_of
from tests.recovery.scenes import KINDS, Scene, summary
from tests.stores.support import opened

TAKE_OVER = """
    CREATE TABLE taken_over (run);
    CREATE TRIGGER take_over AFTER INSERT ON entries
    WHEN (SELECT count(*) FROM entries WHERE run = new.run)
        = (SELECT CAST(key AS INTEGER) FROM runs WHERE n = new.run)
    BEGIN
        UPDATE runs SET phase = 'queued', worker = NULL, lease = NULL WHERE n = new.run;
        INSERT INTO taken_over VALUES (new.run);
    END
"""


async def seen_through(scene, handle):
    while pause := await handle.wait_until_waiting():
        with contextlib.suppress(NotWaitingError):
            await scene.answer(handle, pause)
    return await handle.wait_for_result()


@pytest.mark.parametrize("kind", KINDS)
async def test_a_crash_at_every_step(server, make_agent, kind):
    scene = Scene(make_agent, kind)
    async with AgentRuntime(server.url, agents=[scene.agent]) as runtime:
        unbroken = await seen_through(
            scene, await runtime.start(scene.agent, "go", **scene.options)
        )
    assert (unbroken.ok, len(unbroken.tool_calls)) == (True, 3)

    async with opened(server.url, scene.agent.name) as process:
        record = await process.store.record(unbroken.execution_id)
        whole, stop = await process.store.read(record.id), process.serve()
        counts = range(len(whole.entries))
        if not server.url.startswith("sqlite") and kind not in ("agent", "plan_execute"):
            counts = counts[KINDS.index(kind) % 4 :: 4]  # the real server takes a second for each
        leases = {count: await copy_of(process, record, whole, count) for count in counts}
        stop()
        await process.store.stop_serving()
        for lease in leases.values():
            await lease.release()

    async def resumed(count, run_id):
        result = await seen_through(scene, await runtime.attach(run_id))
        lost = [entries.decode(each) for each in whole.entries[count:]]
        assert summary(result) == summary(unbroken), count
        assert sorted(scene.ran[run_id]) == sorted(
            e.key for e in lost if type(e) is entries.Returned
        )
        assert scene.asked[run_id] == sum(type(each) is entries.Replied for each in lost)

    async with AgentRuntime(server.url, agents=[scene.agent]) as runtime:
        await asyncio.gather(*(resumed(count, lease.run.id) for count, lease in leases.items()))


@pytest.mark.file_only  # `test_conductor_faults.py` has two holders write at once on the server
@pytest.mark.parametrize("kind", KINDS)
async def test_a_second_holder_after_every_write(server, make_agent, kind):
    """The first is not told, and goes on until its next write."""
    scene = Scene(make_agent, kind)

    async def taken_over(write):
        options = scene.options | {"idempotency_key": str(write)}
        return await seen_through(scene, await runtime.start(scene.agent, "go", **options))

    async with (
        AgentRuntime(server.url, agents=[scene.agent]) as runtime,
        AgentRuntime(server.url, agents=[scene.agent]),
    ):
        unbroken = await taken_over(0)
        with contextlib.closing(sqlite3.connect(server.url.removeprefix("sqlite:///"))) as db:
            (writes,) = db.execute("SELECT count(*) FROM entries").fetchone()
            db.executescript(TAKE_OVER)
            results = await asyncio.gather(*map(taken_over, range(1, writes + 1)))
            assert db.execute("SELECT * FROM taken_over").fetchall()

    assert [summary(each) for each in results] == [summary(unbroken)] * writes
    once = Counter(scene.ran[unbroken.execution_id])
    repeats = [Counter(scene.ran[each.execution_id]) - once for each in results]
    for again in repeats:  # only the calls that were under way, which are those of one step
        assert set(again.values()) <= {1}
        assert len(again) <= 2
