"""The store of a benchmark: a new file, or with `--live` a Conductor on PostgreSQL."""

import argparse
import contextlib
import os
import sqlite3
import tempfile
from pathlib import Path
from types import SimpleNamespace

from agentkit_client.testing import ScriptedModel
from tests.support import shared_server


def parser(description):
    made = argparse.ArgumentParser(
        description=description, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    made.add_argument("--live", action="store_true", help="on Conductor, and not on a file")
    return made


@contextlib.asynccontextmanager
async def on_a_file():
    with tempfile.TemporaryDirectory() as folder:
        async with ScriptedModel() as model:
            url = f"sqlite:///{folder}/agents.db"
            yield SimpleNamespace(url=url, model=model, folder=Path(folder))


@contextlib.asynccontextmanager
async def started(live):
    """It joins the Conductor that `SHARED_CONDUCTOR` names, if that is set."""
    if not live:
        store = on_a_file()
    elif shared := os.environ.get(shared_server.VARIABLE):
        store = shared_server.joined(shared)
    else:
        store = shared_server.started_on_postgres()
    async with store as server:
        os.environ.update(server.model.secrets)
        yield server


def pages_in_use(path):
    """Of a SQLite database, in bytes."""
    sql = "SELECT (page_count - freelist_count) * page_size FROM "
    sql += "pragma_page_count, pragma_freelist_count, pragma_page_size"
    with contextlib.closing(sqlite3.connect(path, timeout=30)) as database:
        return database.execute(sql).fetchone()[0]
