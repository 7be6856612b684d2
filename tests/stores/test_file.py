"""The file itself: where it is, who may read it, what is refused, and what a deletion leaves."""

import asyncio
import math
import os
import random
import sqlite3
import stat
import subprocess
from contextlib import closing

import pytest

from agentkit_client import AgentConnectionError, DefinitionError, Status, UnsupportedError
from agentkit_client._engine.start import Start
from agentkit_client._engine.store import Definition, Rest
from tests.stores.support import DONE, letter, opened, pause


def execute(path, statement):
    with closing(sqlite3.connect(path, isolation_level=None)) as db:
        db.execute(statement)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


async def assert_refused(path, cause):
    before = contents(path.parent)
    with pytest.raises(AgentConnectionError) as refusal:
        async with opened(f"sqlite:///{path}"):
            pass
    assert str(refusal.value).startswith(f"cannot use {path}: {cause}")
    assert contents(path.parent) == before


@pytest.mark.parametrize(
    ("url", "name"),
    [
        ("sqlite:///agents.db", "agents.db"),
        ("sqlite:///./agents.db", "agents.db"),
        ("sqlite:///{folder}/agents.db", "agents.db"),
        ("sqlite:///~/agents.db", "agents.db"),
        (" SQLite:///agents.db\n", "agents.db"),
        ("sqlite+aiosqlite:///agents.db", "agents.db"),
        ("sqlite:///my agents #1 æ日本.db", "my agents #1 æ日本.db"),
        ("sqlite:///my%20agents%3F.db", "my agents?.db"),
        ("sqlite:///100%.db", "100%.db"),
    ],
)
async def test_a_url_names_its_file(tmp_path, monkeypatch, url, name):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))

    async with opened(url.format(folder=tmp_path)) as process:
        monkeypatch.chdir(tmp_path.parent)
        await (await process.hold()).end([], DONE)

    assert process.store.address == str(tmp_path / name)
    assert list(contents(tmp_path)) == [tmp_path / name]


@pytest.mark.parametrize(
    "url",
    ["sqlite://", "sqlite:///", "sqlite://a.db", "sqlite:///:memory:", "sqlite:///a.db?mode=ro"],
)
async def test_a_url_without_a_plain_file_is_refused(url):
    with pytest.raises(DefinitionError, match="must name a file"):
        async with opened(url):
            pass


async def test_all_new_files_are_for_their_owner_alone(tmp_path):
    async with opened(f"sqlite:///{tmp_path}/agents.db") as process:
        await process.hold()
        modes = [stat.S_IMODE(path.stat().st_mode) for path in tmp_path.iterdir()]

    assert modes == [0o600] * 4


async def test_a_link_leads_to_the_same_workers(tmp_path):
    (tmp_path / "link.db").symlink_to(tmp_path / "agents.db")
    async with opened(f"sqlite:///{tmp_path}/link.db") as linked:
        lease = await linked.hold()
        async with opened(f"sqlite:///{tmp_path}/agents.db") as direct:
            assert (await direct.store.read(lease.run.id)).phase == "held"


async def test_a_missing_folder_is_refused(tmp_path):
    folder = tmp_path / "missing"
    await assert_refused(folder / "agents.db", f"the folder {folder} does not exist")


async def test_a_folder_is_refused(tmp_path):
    (tmp_path / "data").mkdir()
    await assert_refused(tmp_path / "data", "it is a folder")


@pytest.mark.skipif(os.geteuid() == 0, reason="nothing is read-only for root")
async def test_a_read_only_file_or_folder_is_refused(tmp_path):
    (tmp_path / "agents.db").touch(0o400)
    await assert_refused(tmp_path / "agents.db", "it is read-only")
    (tmp_path / "data").mkdir(0o500)
    await assert_refused(tmp_path / "data/agents.db", f"the folder {tmp_path}/data is read-only")


@pytest.mark.parametrize("text", ["x", "hello", "a,b\n" * 5000], ids=len)
async def test_a_file_that_is_no_database_is_refused(tmp_path, text):
    (tmp_path / "notes").write_text(text)
    await assert_refused(tmp_path / "notes", "it is not a database")


@pytest.mark.parametrize("mode", ["DELETE", "WAL"])
@pytest.mark.parametrize("statement", ["CREATE TABLE runs (id)", "PRAGMA application_id = 7"])
async def test_another_programs_database_is_refused(tmp_path, mode, statement):
    execute(tmp_path / "shop.db", f"PRAGMA journal_mode = {mode}")
    execute(tmp_path / "shop.db", statement)
    await assert_refused(tmp_path / "shop.db", "it is another program's database")


async def test_a_newer_format_is_refused(tmp_path):
    async with opened(f"sqlite:///{tmp_path}/agents.db"):
        pass
    execute(tmp_path / "agents.db", "PRAGMA user_version = 2")
    await assert_refused(tmp_path / "agents.db", "it has format 2, and this release reads 1")


async def test_a_file_that_was_cut_short_is_refused(tmp_path):
    async with opened(f"sqlite:///{tmp_path}/agents.db"):
        pass
    os.truncate(tmp_path / "agents.db", 3000)
    await assert_refused(tmp_path / "agents.db", "it is damaged")


async def test_a_file_that_was_deleted_while_in_use_is_a_problem(tmp_path):
    async with opened(f"sqlite:///{tmp_path}/agents.db") as process:
        (tmp_path / "agents.db").unlink()
        (problem,) = await process.store.problems()
    assert "moved or deleted" in problem


async def test_a_backup_that_was_made_in_use_goes_on_with_its_runs(tmp_path):
    async with opened(f"sqlite:///{tmp_path}/agents.db") as process:
        await (await process.hold()).append([b"1"], fence=True)
        execute(tmp_path / "agents.db", f"VACUUM INTO '{tmp_path}/backup.db'")

        async with opened(f"sqlite:///{tmp_path}/backup.db") as restored:
            assert (await restored.take()).entries == [b"1"]


async def test_a_definition_is_stored_once(tmp_path):
    large = Definition(name="agent", digest="large", data=b'"%s"' % (b"x" * 500_000))
    async with opened(f"sqlite:///{tmp_path}/agents.db") as process:
        for _ in range(10):
            await process.start(defined=large)

    assert (tmp_path / "agents.db").stat().st_size < 2 * len(large.data)


@pytest.mark.parametrize(
    "fields", [{"budget": {"tokens": math.inf}}, {"prompt": "\ud800"}, {"context": {"a": object()}}]
)
async def test_a_start_that_could_not_be_read_back_is_refused(tmp_path, fields):
    async with opened(f"sqlite:///{tmp_path}/agents.db") as process:
        with pytest.raises(DefinitionError, match="cannot be stored"):
            await process.start(start=Start(**fields))
        assert await process.run_ids() == []


async def test_conductors_tasks_are_refused(tmp_path):
    async with opened(f"sqlite:///{tmp_path}/agents.db") as process:
        with pytest.raises(UnsupportedError, match="needs Conductor"):
            await process.store.run_task("call", "generate_pdf", {})


async def test_no_text_of_a_deleted_run_is_left_in_any_file(tmp_path):
    """Rows of mixed sizes, deleted in no order, make SQLite move those that remain."""
    chance = random.Random(1)

    def text(number):
        return f"secret{number:03}" * chance.choice([1, 2, 5, 10, 30, 100, 500])

    def data(number):
        return f'"{text(number)}"'.encode()

    def is_stored(number):
        # Closing the file in this process would drop the store's locks.
        return subprocess.call(["grep", "-rqa", f"secret{number:03}", tmp_path]) == 0

    async def play(number):
        defined = Definition(name="agent", digest=str(number), data=data(number))
        await process.start(start=Start(prompt=text(number)), defined=defined, label=str(number))

    async def fill(lease):
        number = int(lease.run.queue.label)
        lease.preview(lambda: data(number))
        for _ in range(4):
            await lease.append([data(number)], fence=True)
        await process.store.post(lease.run.id, letter(body=data(number)))
        await lease.rest([], Rest(mail_seen=1, pauses=[pause(lease.run.id, "a", text(number))]))
        await process.store.cancel(lease.run.id, text(number))

    async with opened(f"sqlite:///{tmp_path}/agents.db") as process:
        for number in range(150):
            await play(number)
            process.serve(str(number))
        leases = [await process.lease() for _ in range(150)]
        await asyncio.gather(*map(fill, leases))
        chance.shuffle(leases)
        assert is_stored(0)

        for lease in leases:
            assert (await process.store.read(lease.run.id)).status is Status.TERMINATED
            await process.store.delete(lease.run.id)
            assert not is_stored(int(lease.run.queue.label))


async def test_a_deletion_that_a_reader_holds_up_says_so_and_can_be_repeated(tmp_path):
    path = tmp_path / "agents.db"
    async with opened(f"sqlite:///{path}", outage_timeout=0.1) as process:
        run_id = await process.start()
        await process.store.cancel(run_id, None)
        with closing(sqlite3.connect(path)) as reader:
            reader.execute("BEGIN")
            reader.execute("SELECT * FROM runs").fetchall()
            with pytest.raises(AgentConnectionError, match="holds up a deletion"):
                await process.store.delete(run_id)

        await process.store.delete(run_id)

        assert (tmp_path / "agents.db-wal").stat().st_size == 0
