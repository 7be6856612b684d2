"""Telling living workers from dead ones.

A worker keeps a lock on an empty file beside the database, which the system frees when its process
ends. So there is no heartbeat for a busy process to miss, and no wait for a dead one's to run out.
SQLite does the locking, since it does so alike on every system and within one process.
"""

import sqlite3
import uuid
from contextlib import closing
from pathlib import Path

from agentkit_client._sqlite import location
from agentkit_client._sqlite.database import Connection


class Presence:
    """This store object as a worker. Its methods wait on the disk."""

    def __init__(self) -> None:
        self.id = uuid.uuid4().hex[:16]
        self._lock: sqlite3.Connection | None = None

    @property
    def is_announced(self) -> bool:
        return self._lock is not None

    def announce(self, db: Connection) -> None:
        """The lock comes before the row, so a listed worker without a lock is dead."""
        path = _lock_file(db.path, self.id)
        if self._lock is None or not path.exists():
            self.withdraw(db.path)
            location.create(path)
            self._lock = _locked(path)
        db.execute("INSERT OR IGNORE INTO workers VALUES (?)", (self.id,))

    def withdraw(self, database: Path) -> None:
        if self._lock is not None:
            self._lock.close()
            self._lock = None
            _lock_file(database, self.id).unlink(missing_ok=True)

    def dead_workers(self, db: Connection) -> list[str]:
        others = db.execute("SELECT id FROM workers WHERE id != ?", (self.id,)).fetchall()
        return [worker for (worker,) in others if _is_free(_lock_file(db.path, worker))]


def forget(db: Connection, worker: str) -> None:
    db.execute("DELETE FROM workers WHERE id = ?", (worker,))
    _lock_file(db.path, worker).unlink(missing_ok=True)


def _lock_file(database: Path, worker: str) -> Path:
    return database.with_name(f"{database.name}-worker-{worker}")


def _locked(path: Path) -> sqlite3.Connection:
    lock = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
    lock.execute("PRAGMA journal_mode = OFF")
    lock.execute("BEGIN EXCLUSIVE")
    return lock


def _is_free(path: Path) -> bool:
    try:
        with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True, timeout=0)) as probe:
            probe.execute("PRAGMA user_version")
    except sqlite3.OperationalError:
        return not path.exists()
    return True
