"""The real server's database, for states that its API can neither show nor bring about."""

import contextlib
import sqlite3
import zlib
from pathlib import Path

import anyio.to_thread
import pytest

from agentkit_client._conductor.store.packing import PACKED, unpack

_IS_DUE = "SELECT 1 FROM queue_message WHERE queue_name = '_deciderQueue' AND message_id = :id"
_RESERVE_LAUNCH = """
    INSERT OR REPLACE INTO queue_message (queue_name, message_id, deliver_on)
    VALUES ('SUB_WORKFLOW', :id, datetime('now', '+1 hour'))
"""
_UNDO_LAUNCH = """
    UPDATE task SET json_data = json_set(
        json_remove(json_data, '$.subWorkflowId', '$.outputData'), '$.status', 'SCHEDULED'
    )
    WHERE task_id = :id
"""


def skip_on_a_cluster(server, why):
    if getattr(server, "nodes", ()):
        pytest.skip(f"{why}, and this server is a cluster")


async def execute(server, statement, **values):
    if not (server.folder / "c123.db").exists():
        pytest.skip("it reads the server's SQLite, so it belongs to the set that runs on that")

    def blocking():
        with contextlib.closing(sqlite3.connect(server.folder / "c123.db", 30)) as db, db:
            return db.execute(statement, values).fetchall()

    return await anyio.to_thread.run_sync(blocking)


async def until_pause_settles(server, execution_id):
    """The real server may lose an answer that comes sooner. Only a handle makes up for that."""
    while hasattr(server, "folder") and await execute(server, _IS_DUE, id=execution_id):
        pass


async def undo_launch(server, task_id):
    """Put a parent's task back to where its child has begun, and is not yet written into it."""
    await execute(server, _RESERVE_LAUNCH, id=task_id)  # or the sweeper would mend it
    await execute(server, _UNDO_LAUNCH, id=task_id)


async def holds_text(server, text):
    """Whether any table has it, plainly or packed. For a file, whether any of its bytes do."""
    if server.url.startswith("sqlite"):
        path = Path(server.url.removeprefix("sqlite:///"))
        return any(
            text.encode() in each.read_bytes()
            for each in path.parent.glob(f"{path.name}*")
            if each.is_file()
        )
    skip_on_a_cluster(server, "it reads one server's database")
    if (server.folder / "c123.db").exists():
        with contextlib.closing(sqlite3.connect(server.folder / "c123.db", 30)) as db:
            dump = "\n".join(db.iterdump())
    else:
        url = (server.folder / "postgres.url").read_text().removeprefix("jdbc:")
        dump = (await anyio.run_process(["pg_dump", "-a", "-U", "conductor", url])).stdout.decode()
    return has_text(dump, text)


def has_text(dump, text):
    return text in dump or any(text in _unpacked(word) for word in set(PACKED.findall(dump)))


def _unpacked(word):
    try:
        return str(unpack(word, object))
    except (ValueError, zlib.error):  # an index keeps only the beginning of a long word
        return ""
