"""A run's moves between waiting for a worker, being held by one, resting and having ended."""

import uuid
from typing import Literal

from agentkit_client._engine.store import Queue
from agentkit_client._sqlite.database import Connection
from agentkit_client._sqlite.schema import padded
from agentkit_client.results import Status

_ON_OFFER = "phase = 'queued' AND status = 'RUNNING' AND namespace = ? AND agent = ?"
_AT_ONCE = 500  # so that a crowd of due runs does not keep the lock from other writers


def queue(db: Connection, n: int) -> None:
    db.execute(
        """UPDATE runs SET phase = 'queued', queued_at = ?, wakes_at = NULL, worker = NULL,
        lease = NULL WHERE n = ?""",
        (db.now(), n),
    )


def hold(db: Connection, source: Queue, worker: str, most: int) -> list[tuple[int, str, float]]:
    """Give a worker the runs that have waited longest: each with a token, and its last retry."""
    rows = db.execute(
        f"""SELECT n, retried_at FROM runs INDEXED BY runs_on_offer WHERE {_ON_OFFER}
        AND label IS ? ORDER BY queued_at LIMIT ?""",
        (db.namespace, source.agent, source.label, most),
    )
    leases = [(n, uuid.uuid4().hex, retried_at) for n, retried_at in rows]
    db.executemany(
        "UPDATE runs SET phase = 'held', worker = ?, lease = ? WHERE n = ?",
        [(worker, token, n) for n, token, _ in leases],
    )
    return leases


def held_by(db: Connection, worker: str) -> dict[str, int]:
    """The worker's runs, by the tokens of their leases."""
    return dict(db.execute("SELECT lease, n FROM runs WHERE worker = ?", (worker,)))


def set_aside(
    db: Connection, n: int, phase: Literal["delayed", "resting"], until: float | None
) -> None:
    db.execute(
        "UPDATE runs SET phase = ?, wakes_at = ?, worker = NULL, lease = NULL WHERE n = ?",
        (phase, until, n),
    )


def end(db: Connection, n: int, status: Status, reason: str | None) -> None:
    db.execute(
        """UPDATE runs SET phase = 'ended', status = ?, ended_at = ?, wakes_at = NULL,
        deadline = NULL, worker = NULL, lease = NULL WHERE n = ?""",
        (status.value, db.now(), n),
    )
    if reason is not None:
        body = padded(reason.encode(errors="replace"))
        db.execute("INSERT INTO reasons VALUES (?, ?)", (n, body))


def reopen(db: Connection, n: int) -> None:
    db.execute(
        """UPDATE runs SET phase = 'queued', status = 'RUNNING', queued_at = :now, ended_at = NULL,
        retried_at = :now, deadline = :now + timeout WHERE n = :n""",
        {"now": db.now(), "n": n},
    )
    db.execute("DELETE FROM reasons WHERE run = ?", (n,))


def next_due(db: Connection) -> list[float]:
    """The first waking and the first timeout, in any namespace."""
    times = db.execute(
        """SELECT (SELECT min(wakes_at) FROM runs WHERE wakes_at IS NOT NULL),
        (SELECT min(deadline) FROM runs WHERE deadline IS NOT NULL)"""
    ).fetchone()
    return [each for each in times if each is not None]


def move_due(db: Connection) -> None:
    due = (db.now(), _AT_ONCE)
    late = db.execute("SELECT n, timeout FROM runs WHERE deadline <= ? LIMIT ?", due).fetchall()
    for n, timeout in late:
        end(db, n, Status.TIMED_OUT, f"the run timed out after {timeout:g} seconds")
    for (n,) in db.execute("SELECT n FROM runs WHERE wakes_at <= ? LIMIT ?", due).fetchall():
        queue(db, n)


def neglected(db: Connection, agent: str, seconds: float) -> list[Queue]:
    rows = db.execute(
        f"""SELECT DISTINCT label FROM runs INDEXED BY runs_on_offer
        WHERE {_ON_OFFER} AND queued_at <= ?""",
        (db.namespace, agent, db.now() - seconds),
    )
    return [Queue(agent, label) for (label,) in rows]
