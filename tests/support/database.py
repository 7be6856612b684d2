"""The real server's database, for states that its API can neither show nor bring about."""

import contextlib
import sqlite3

import anyio.to_thread
import pytest

_IS_DUE = "SELECT 1 FROM queue_message WHERE queue_name = '_deciderQueue' AND message_id = :id"


def skip_on_a_cluster(server, why):
    if hasattr(server, "folder") and not (server.folder / "c123.db").exists():
        pytest.skip(f"{why}, and this server is a cluster")


async def execute(server, statement, **values):
    skip_on_a_cluster(server, "it reads SQLite")

    def blocking():
        with contextlib.closing(sqlite3.connect(server.folder / "c123.db", 30)) as db, db:
            return db.execute(statement, values).fetchall()

    return await anyio.to_thread.run_sync(blocking)


async def until_pause_settles(server, execution_id):
    """The real server may lose an answer that comes sooner. Only a handle makes up for that."""
    while hasattr(server, "folder") and await execute(server, _IS_DUE, id=execution_id):
        pass
