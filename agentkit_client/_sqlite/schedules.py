"""Schedules. A time's run is started in the transaction that moves on to the next time."""

from typing import NamedTuple

import msgspec

from agentkit_client._engine.start import Start
from agentkit_client._engine.store import Deployed, NewRun, Queue
from agentkit_client._run.cron import Timetable, check_owner, checked_name, default_name, not_found
from agentkit_client._run.listings import Schedule
from agentkit_client._sqlite import agents, runs
from agentkit_client._sqlite.database import Connection, Database
from agentkit_client._sqlite.schema import unpadded

_GRACE_SECONDS = 60  # a restart loses no time, and a week away brings no flood of runs


class _Stored(NamedTuple):
    namespace: str
    name: str
    agent: str
    version: int | None
    cron: str
    timezone: str
    due_at: float | None
    body: bytes

    @property
    def timetable(self) -> Timetable:
        return Timetable(self.cron, self.timezone)

    @property
    def start(self) -> Start:
        return msgspec.json.decode(unpadded(self.body), type=Start)

    def public(self) -> Schedule:
        return Schedule(
            name=self.name,
            agent_name=self.agent,
            prompt=self.start.prompt,
            cron=self.cron,
            timezone=self.timezone,
            paused=self.due_at is None,
            version=self.version,
        )


class FileSchedules:
    def __init__(self, database: Database) -> None:
        self.save = database.as_write(_save)
        self.all = database.as_read(_all)
        self.set_paused = database.as_write(_set_paused)
        self.remove = database.as_write(_remove)


def _save(
    db: Connection,
    name: str | None,
    deployed: Deployed,
    start: Start,
    *,
    cron: str,
    timezone: str,
    follows_latest: bool,
    request: object = None,
) -> Schedule:
    agent, version = deployed.name, None if follows_latest else deployed.version
    agents.deployed(db, agent, version)
    timetable = Timetable.checked(cron, timezone)
    given = default_name(agent, timetable, version, start) if name is None else name
    new = _Stored(
        namespace=db.namespace,
        name=checked_name(given),
        agent=agent,
        version=version,
        cron=timetable.cron,
        timezone=timetable.timezone,
        due_at=timetable.next_after(db.now()),
        body=runs.encoded(start),
    )
    if earlier := _find(db, new.name):
        check_owner(new.name, owner=earlier.agent, agent=agent)
        # A restart must neither undo an operator's pause nor skip a time that is due.
        if earlier.due_at is None or earlier.timetable == timetable:
            new = new._replace(due_at=earlier.due_at)
    return _put(db, new).public()


def _all(db: Connection) -> list[Schedule]:
    rows = db.execute("SELECT * FROM schedules WHERE namespace = ? ORDER BY name", (db.namespace,))
    return [_Stored(*row).public() for row in rows.fetchall()]


def _set_paused(db: Connection, name: str, *, paused: bool) -> Schedule:
    stored = _existing(db, name)
    due_at = None if paused else stored.due_at or stored.timetable.next_after(db.now())
    return _put(db, stored._replace(due_at=due_at)).public()


def _remove(db: Connection, name: str) -> Schedule:
    stored = _existing(db, name)
    key = (stored.namespace, stored.name)
    db.execute("DELETE FROM schedules WHERE namespace = ? AND name = ?", key)
    return stored.public()


def next_due(db: Connection, served: set[str]) -> list[float]:
    """The next time of each served agent that has one."""
    query = "SELECT agent, min(due_at) FROM schedules WHERE namespace = ? GROUP BY agent"
    rows = db.execute(query, (db.namespace,))
    return [due_at for agent, due_at in rows if agent in served and due_at is not None]


def start_due(db: Connection, served: set[str]) -> None:
    now = db.now()
    due = "SELECT * FROM schedules WHERE namespace = ? AND due_at <= ?"
    for stored in map(_Stored._make, db.execute(due, (db.namespace, now)).fetchall()):
        if stored.agent in served and (due_at := stored.due_at):
            if due_at < now - _GRACE_SECONDS:
                due_at = stored.timetable.next_after(now - _GRACE_SECONDS)
            while due_at <= now:
                _start(db, stored)
                due_at = stored.timetable.next_after(due_at)
            _put(db, stored._replace(due_at=due_at))


def _start(db: Connection, stored: _Stored) -> None:
    deployed = agents.deployed(db, stored.agent, stored.version)
    assert deployed.definition is not None  # only a server has agents without one
    new = NewRun(
        definition=deployed.definition,
        start=stored.start,
        queue=Queue(stored.agent),
        version=deployed.version,
    )
    runs.start(db, new, stored.name)


def _existing(db: Connection, name: str) -> _Stored:
    if stored := _find(db, checked_name(name)):
        return stored
    raise not_found(name)


def _find(db: Connection, name: str) -> _Stored | None:
    query = "SELECT * FROM schedules WHERE namespace = ? AND name = ?"
    row = db.execute(query, (db.namespace, name)).fetchone()
    return _Stored(*row) if row else None


def _put(db: Connection, stored: _Stored) -> _Stored:
    db.execute("REPLACE INTO schedules VALUES (?, ?, ?, ?, ?, ?, ?, ?)", stored)
    return stored
