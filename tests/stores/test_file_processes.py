"""Several processes on one file, and what happens to them."""

import asyncio
import signal
import sqlite3
import sys
from contextlib import closing

import anyio
import pytest

from agentkit_client import AgentConnectionError, Status
from agentkit_client._engine.start import Start
from agentkit_client._engine.store import Rest
from tests.stores.support import DONE, collect, definition, letter, opened


@pytest.fixture
def path(tmp_path):
    return tmp_path / "agents.db"


@pytest.fixture
def url(path):
    return f"sqlite:///{path}"


@pytest.fixture
async def here(url):
    async with opened(url) as process:
        yield process


@pytest.fixture
async def spawn(url, pytestconfig):
    children = []

    async def spawn(part):
        child = await asyncio.create_subprocess_exec(
            *(sys.executable, "-m", "tests.stores.child", part, url),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            cwd=pytestconfig.rootpath,
        )
        children.append(child)
        return child

    yield spawn
    for child in children:
        if child.returncode is None:
            child.kill()
        await child.communicate(b"")


def connected(path):
    return closing(sqlite3.connect(path, isolation_level=None))


def is_sound(path):
    with connected(path) as db:
        return db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


async def test_a_killed_workers_run_is_taken_over_with_all_that_it_stored(here, spawn, path):
    await here.start()
    child = await spawn("write_forever")
    reported = [await child.stdout.readline() for _ in range(50)]

    child.kill()
    reported += (await child.stdout.read()).split()

    entries = (await here.take()).entries
    assert entries == [b"%d" % number for number in range(len(entries))]
    assert len(entries) >= len(reported)
    assert len(list(path.parent.glob("*-worker-*"))) == 1
    assert is_sound(path)


async def test_a_worker_that_is_busy_keeps_its_run(here, spawn, url):
    run_id = await here.start()
    child = await spawn("block_the_loop")
    await child.stdout.readline()
    child.send_signal(signal.SIGSTOP)

    async with opened(url) as other:  # opening looks for dead workers
        assert (await other.store.read(run_id)).phase == "held"

    child.send_signal(signal.SIGCONT)
    await child.communicate(b"\n")
    assert (await here.store.read(run_id)).entries == [b'"mine"']


async def test_processes_share_the_runs_and_no_step_is_stored_twice(here, spawn, path):
    children = [await spawn("finish_runs") for _ in range(3)]
    for child in children:
        await child.stdout.readline()

    started = await asyncio.gather(*(here.start() for _ in range(150)))
    await here.until(started[0], lambda run: run.entries, closely=True)
    children[0].kill()

    for run_id in started:
        ended = await here.until(run_id, lambda run: run.status.ended)
        assert (ended.status, ended.entries) == (Status.COMPLETED, [b"0", b"1", b"2"])
    assert is_sound(path)


async def test_a_full_disk_refuses_a_start_and_a_run_goes_on_once_there_is_room(spawn, url, path):
    output, _ = await (await spawn("fill_the_disk")).communicate(b"")
    refusal, state = output.decode().splitlines()
    run_id, phase = state.split()

    assert refusal.startswith(f"cannot use {path}: the disk is full")
    assert phase == "held"
    async with opened(url) as later:
        assert await later.run_ids(status="COMPLETED") == await later.run_ids() == [run_id]
        assert len((await later.store.read(run_id)).entries) == 1
    assert is_sound(path)


async def test_stores_that_make_the_file_at_once_all_get_it(url):
    async def start():
        async with opened(url) as process:
            return await process.start(key="one")

    assert len(set(await asyncio.gather(*(start() for _ in range(6))))) == 1


async def test_a_lock_holds_up_a_write_but_neither_the_loop_nor_a_read(here, path):
    run_id = await here.start()
    with connected(path) as other:
        other.execute("BEGIN IMMEDIATE")
        cancelling = asyncio.create_task(here.store.cancel(run_id, None))

        assert (await here.store.read(run_id)).status is Status.RUNNING
        assert not cancelling.done()

    await cancelling
    assert (await here.store.read(run_id)).status is Status.TERMINATED


async def test_a_lock_that_lasts_is_named_and_does_not_hold_up_closing(url, path):
    with connected(path) as other:
        async with opened(url, outage_timeout=0.1) as impatient, opened(url) as patient:
            other.execute("BEGIN IMMEDIATE")
            waiting = asyncio.create_task(patient.start())
            assert await impatient.store.problems() == [
                f"cannot use {path}: another program keeps it locked"
            ]
        with pytest.raises(AgentConnectionError, match="locked"):
            await waiting


async def test_one_failed_write_fails_no_other_of_its_commit(here):
    run_id = await here.start()
    posts = [here.store.post(each, letter()) for each in [run_id, "unknown"] * 10]

    outcomes = await asyncio.gather(*posts, return_exceptions=True)

    assert (await here.store.read(run_id)).mail == outcomes[::2]
    assert {each.status for each in outcomes[1::2]} == {404}


async def test_a_watcher_hears_of_an_end_that_the_log_of_changes_has_dropped(here, path):
    run_id = await here.start()
    ended = asyncio.create_task(here.until(run_id, lambda run: run.status.ended))
    await here.start()
    with connected(path) as other, other:
        other.execute("BEGIN IMMEDIATE")
        other.execute("UPDATE runs SET status = 'FAILED' WHERE id = ?", (run_id,))
        other.executemany("INSERT INTO changes (run_id) VALUES (?)", [("other",)] * 5000)

    assert (await ended).status is Status.FAILED


async def test_what_came_due_while_nobody_was_up_is_known_at_the_first_read(url):
    async with opened(url) as first:
        abandoned, sleeping = await first.hold(), await first.hold()
        await sleeping.rest([], Rest(mail_seen=0, until=first.store.now()))
        late = await first.start(timeout=0.001)

    async with opened(url) as second:
        runs = [await second.store.read(each) for each in (abandoned.run.id, sleeping.run.id, late)]

    assert [run.phase for run in runs] == ["queued", "queued", "ended"]
    assert runs[2].status is Status.TIMED_OUT


@pytest.mark.parametrize("away", [10, 86_400])
async def test_only_the_last_minutes_times_are_made_up_for(here, url, path, away):
    deployed = await here.store.deploy(definition(here.agent))
    options = {"cron": "* * * * * *", "timezone": "UTC", "follows_latest": True}
    before = here.store.now()
    await here.store.schedules.save("often", deployed, Start(), **options)
    with connected(path) as db:
        db.execute("UPDATE schedules SET due_at = due_at - ?", (away,))
    here.serve("a label serves no schedule")
    async with opened(url) as restarted:
        await restarted.store.schedules.save("often", deployed, Start(), **options)
        assert await restarted.run_ids() == []

        await (await restarted.take()).end([], DONE)

        made = len(await collect(restarted.store.runs({"schedule": "often"})))
    assert min(away, 60) <= made <= min(away, 60) + 1 + here.store.now() - before


FORKING = """
import os, sys
from agentkit_client import AgentConnectionError, sync

def open_in_a_fork():
    if os.fork() == 0:
        try:
            with sync.AgentRuntime(sys.argv[1]) as own:
                print(own.health().ok, flush=True)
        except AgentConnectionError as error:
            print("forked" in str(error) and "refused", flush=True)
        finally:
            os._exit(0)
    os.wait()

with sync.AgentRuntime(sys.argv[1]) as runtime:
    runtime.health()
    open_in_a_fork()
open_in_a_fork()
"""


async def test_a_fork_cannot_open_a_file_that_its_parent_had_open(url):
    done = await anyio.run_process([sys.executable, "-c", FORKING, url])
    assert done.stdout.split() == [b"refused", b"True"]
