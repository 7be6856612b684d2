"""The file's format. A change to it needs a new `FORMAT`, and a way up from the old one.

A table's last column, if it is a BLOB, is `padded`, so that deleting it leaves no copy in the file.
`secure_delete` wipes a row where it is, but not where it was before SQLite rebalanced the table.
What spills into overflow pages never moves, and those pages are wiped whole. So a text is the last
column of its row, behind enough padding that all of it spills. The sizes are those of
https://www.sqlite.org/fileformat2.html#b_tree_pages.
"""

import sqlite3
from pathlib import Path

from agentkit_client._sqlite.location import unusable

APPLICATION = int.from_bytes(b"AgKt")
FORMAT = 1
PAGE_BYTES = 1024  # small, since every text takes whole pages

_KEPT_IN_ROW = (PAGE_BYTES - 12) * 32 // 255 - 23
_SPILLED_PER_PAGE = PAGE_BYTES - 4
_MARK = b"\1"

_TABLES = """
CREATE TABLE definitions (
    n INTEGER PRIMARY KEY,
    heading BLOB NOT NULL UNIQUE,  -- the digest, and all else but the data
    data BLOB NOT NULL
);

CREATE TABLE versions (
    namespace TEXT NOT NULL,
    agent TEXT NOT NULL,
    version INTEGER NOT NULL,
    definition INTEGER NOT NULL,
    created_at REAL NOT NULL,
    PRIMARY KEY (namespace, agent, version)
) WITHOUT ROWID;

CREATE TABLE runs (
    n INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    namespace TEXT NOT NULL,
    agent TEXT NOT NULL,
    label TEXT,
    definition INTEGER NOT NULL,
    version INTEGER NOT NULL,
    key TEXT,
    conversation TEXT,
    turn INTEGER,
    schedule TEXT,
    timeout REAL,
    created_at REAL NOT NULL,
    retried_at REAL NOT NULL DEFAULT 0,
    status TEXT NOT NULL DEFAULT 'RUNNING',
    phase TEXT NOT NULL DEFAULT 'queued',  -- or held, delayed, resting, ended
    worker TEXT,
    lease TEXT,
    queued_at REAL,
    wakes_at REAL,
    deadline REAL,
    ended_at REAL
);

CREATE UNIQUE INDEX runs_by_key ON runs (namespace, agent, key) WHERE key IS NOT NULL;

CREATE UNIQUE INDEX runs_by_conversation ON runs (namespace, conversation, agent, turn)
    WHERE conversation IS NOT NULL;

CREATE INDEX runs_by_age ON runs (namespace, created_at);

CREATE INDEX runs_by_agent ON runs (namespace, agent, created_at);

CREATE INDEX runs_by_status ON runs (namespace, status, created_at);

CREATE INDEX runs_by_schedule ON runs (namespace, schedule, created_at) WHERE schedule IS NOT NULL;

CREATE INDEX runs_by_definition ON runs (definition);

CREATE INDEX runs_by_worker ON runs (worker) WHERE worker IS NOT NULL;

CREATE INDEX runs_by_waking ON runs (wakes_at) WHERE wakes_at IS NOT NULL;

CREATE INDEX runs_by_deadline ON runs (deadline) WHERE deadline IS NOT NULL;

CREATE INDEX runs_on_offer ON runs (namespace, agent, label, queued_at)
    WHERE phase = 'queued' AND status = 'RUNNING';

CREATE TABLE starts (
    run INTEGER PRIMARY KEY REFERENCES runs ON DELETE CASCADE,
    body BLOB NOT NULL
);

CREATE TABLE entries (
    run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
    total INTEGER NOT NULL,  -- the run's entries up to the last of this row
    body BLOB NOT NULL,  -- those of one write, with the byte 1E between them
    UNIQUE (run, total)
);

CREATE TABLE mail (
    n INTEGER PRIMARY KEY,
    run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
    id TEXT NOT NULL,
    kind TEXT NOT NULL,
    key TEXT,
    at REAL NOT NULL,
    body BLOB NOT NULL,
    UNIQUE (run, key)
);

CREATE TABLE pauses (
    run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
    id TEXT NOT NULL,
    namespace TEXT NOT NULL,
    agent TEXT NOT NULL,
    asker TEXT NOT NULL,
    created_at REAL NOT NULL,
    expires_at REAL,
    body BLOB NOT NULL,
    UNIQUE (run, id)
);

CREATE INDEX pauses_by_age ON pauses (namespace, created_at, run, id, agent, asker);

CREATE TABLE previews (
    run INTEGER PRIMARY KEY REFERENCES runs ON DELETE CASCADE,
    body BLOB NOT NULL
);

CREATE TABLE reasons (
    run INTEGER PRIMARY KEY REFERENCES runs ON DELETE CASCADE,
    body BLOB NOT NULL
);

CREATE TABLE schedules (
    namespace TEXT NOT NULL,
    name TEXT NOT NULL,
    agent TEXT NOT NULL,
    version INTEGER,
    cron TEXT NOT NULL,
    timezone TEXT NOT NULL,
    due_at REAL,  -- NULL while it is paused
    body BLOB NOT NULL,
    PRIMARY KEY (namespace, name)
);

CREATE TABLE workers (id TEXT PRIMARY KEY) WITHOUT ROWID;

CREATE TABLE changes (
    n INTEGER PRIMARY KEY,
    run_id TEXT NOT NULL,
    worker TEXT  -- who added an entry or a preview, and NULL for anything else
);

CREATE TRIGGER run_started AFTER INSERT ON runs BEGIN
    INSERT INTO changes (run_id) VALUES (new.id);
END;

CREATE TRIGGER run_moved AFTER UPDATE OF status, phase ON runs BEGIN
    INSERT INTO changes (run_id) VALUES (new.id);
    DELETE FROM previews WHERE run = new.n AND new.phase != 'held';
    DELETE FROM pauses WHERE run = new.n AND new.phase = 'ended';
END;

CREATE TRIGGER run_deleted AFTER DELETE ON runs BEGIN
    INSERT INTO changes (run_id) VALUES (old.id);
END;

CREATE TRIGGER changes_trimmed AFTER INSERT ON changes WHEN new.n % 256 = 0 BEGIN
    DELETE FROM changes WHERE n < new.n - 4096;
END
"""


def is_blank(db: sqlite3.Connection, path: Path) -> bool:
    """Whether the file holds nothing yet. One that holds anything but our format is refused."""
    application, version, tables = db.execute(
        "SELECT *, (SELECT count(*) FROM sqlite_master) "
        "FROM pragma_application_id, pragma_user_version"
    ).fetchone()
    if not (application or version or tables):
        return True
    if application != APPLICATION:
        raise unusable(path, "it is another program's database")
    if version > FORMAT:
        raise unusable(
            path, f"it has format {version}, and this release reads {FORMAT}: upgrade the package"
        )
    return False


def lay_out(db: sqlite3.Connection, path: Path) -> None:
    if is_blank(db, path):  # another process may have been quicker
        for statement in _TABLES.split(";\n\n"):
            db.execute(statement)
        db.execute(f"PRAGMA application_id = {APPLICATION}")
        db.execute(f"PRAGMA user_version = {FORMAT}")


def padded(text: bytes) -> bytes:
    spilled = _MARK + text
    return bytes(_KEPT_IN_ROW + -len(spilled) % _SPILLED_PER_PAGE) + spilled


def unpadded(stored: bytes) -> bytes:
    return stored.partition(_MARK)[2]
