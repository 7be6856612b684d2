"""What anybody may do to a run: start it, read it, write to it, steer it and delete it."""

import uuid
from typing import Literal, NamedTuple

import msgspec

from agentkit_client._definition import names
from agentkit_client._engine.start import Start
from agentkit_client._engine.store import Letter, NewRun, Progress, Queue, RunRecord
from agentkit_client._sqlite import agents, phases
from agentkit_client._sqlite.database import Connection
from agentkit_client._sqlite.schema import padded, unpadded
from agentkit_client.errors import AgentNotFoundError, DefinitionError, UnsupportedError
from agentkit_client.results import Status

BETWEEN = b"\x1e"  # entries, as JSON never holds it


class _Run(NamedTuple):
    """A run's row, as one transaction sees it."""

    n: int
    status: Status
    phase: Literal["queued", "held", "delayed", "resting", "ended"]


def start(db: Connection, new: NewRun, schedule: str | None = None) -> tuple[str, bool]:
    turn = new.start.turn
    values = {
        "id": str(uuid.uuid4()),
        "namespace": db.namespace,
        "agent": new.queue.agent,
        "label": new.queue.label,
        "version": new.version,
        "key": turn_key(turn.conversation_id, turn.key) if turn and turn.key else new.key,
        "conversation": turn and turn.conversation_id,
        "turn": turn and turn.number,
        "schedule": schedule,
        "timeout": new.timeout or new.definition.timeout or None,
        "now": db.now(),
    }
    if turn or new.key is not None:
        same = "conversation = :conversation AND turn = :turn" if turn else "key = :key"
        earlier = f"SELECT id FROM runs WHERE namespace = :namespace AND agent = :agent AND {same}"
        if joined := db.execute(earlier, values).fetchone():
            return joined[0], True
    added = db.execute(
        """INSERT INTO runs (id, namespace, agent, label, definition, version, key, conversation,
            turn, schedule, timeout, created_at, queued_at, deadline)
        VALUES (:id, :namespace, :agent, :label, :definition, :version, :key, :conversation,
            :turn, :schedule, :timeout, :now, :now, :now + :timeout)""",
        values | {"definition": agents.keep(db, new.definition)},
    )
    db.execute("INSERT INTO starts VALUES (?, ?)", (added.lastrowid, encoded(new.start)))
    return str(values["id"]), False


def turn_key(conversation_id: str, key: str) -> str:
    return names.conversation_prefix(conversation_id) + key


def encoded(start: Start) -> bytes:
    """A start that cannot be read back is refused, since it would stop every worker that met it."""
    try:
        body = msgspec.json.encode(start)
        msgspec.json.decode(body, type=Start)
    except (TypeError, ValueError) as error:
        raise DefinitionError(f"the start cannot be stored: {error}") from error
    return padded(body)


def record(db: Connection, run_id: str) -> RunRecord:
    return record_at(db, _find(db, run_id).n)


def record_at(db: Connection, n: int) -> RunRecord:
    run_id, agent, label, version, created_at, body, heading, data = db.execute(
        """SELECT id, agent, label, version, created_at, body, heading, data FROM runs
        JOIN starts ON run = runs.n JOIN definitions ON definitions.n = definition
        WHERE runs.n = ?""",
        (n,),
    ).fetchone()
    return RunRecord(
        id=run_id,
        definition=agents.decoded(heading, data),
        start=msgspec.json.decode(unpadded(body), type=Start),
        queue=Queue(agent, label),
        version=version,
        created_at=created_at,
    )


def progress(db: Connection, run_id: str, since: int = 0) -> Progress:
    run = _find(db, run_id)
    reason, preview = db.execute(
        """SELECT (SELECT body FROM reasons WHERE run = :n),
        (SELECT body FROM previews WHERE run = :n)""",
        {"n": run.n},
    ).fetchone()
    return Progress(
        status=run.status,
        phase="queued" if run.phase == "delayed" else run.phase,
        reason=None if reason is None else unpadded(reason).decode(),
        entries=entries(db, run.n, since),
        mail=mail(db, run.n),
        preview=None if preview is None else unpadded(preview),
    )


def entries(db: Connection, n: int, since: int = 0) -> list[bytes]:
    rows = db.execute(
        "SELECT total, body FROM entries WHERE run = ? AND total > ? ORDER BY total", (n, since)
    )
    return [
        entry for total, body in rows for entry in unpadded(body).split(BETWEEN)[since - total :]
    ]


def mail(db: Connection, n: int) -> list[Letter]:
    rows = db.execute("SELECT id, kind, key, body, at FROM mail WHERE run = ? ORDER BY n", (n,))
    return [
        Letter(id=letter_id, kind=kind, key=key, body=unpadded(body), at=at)
        for letter_id, kind, key, body, at in rows
    ]


def post(db: Connection, run_id: str, letter: Letter) -> Letter | None:
    run = _find(db, run_id)
    if kept := letter.kept_in(mail(db, run.n)):
        return kept
    if run.status.ended:
        return None
    letter = msgspec.structs.replace(letter, at=db.now())
    db.execute(
        "INSERT INTO mail (run, id, kind, key, at, body) VALUES (?, ?, ?, ?, ?, ?)",
        (run.n, letter.id, letter.kind, letter.key, letter.at, padded(letter.body)),
    )
    db.execute("INSERT INTO changes (run_id) VALUES (?)", (run_id,))
    if run.phase == "resting" and letter.wakes:
        phases.queue(db, run.n)
    return letter


def cancel(db: Connection, run_id: str, reason: str | None) -> None:
    if not (run := _find(db, run_id)).status.ended:
        phases.end(db, run.n, Status.TERMINATED, reason)


def suspend(db: Connection, run_id: str) -> None:
    _set_status(db, run_id, Status.PAUSED)


def resume(db: Connection, run_id: str) -> None:
    _set_status(db, run_id, Status.RUNNING)


def retry(db: Connection, run_id: str) -> None:
    run = _find(db, run_id)
    if not run.status.ended or run.status is Status.COMPLETED:
        raise UnsupportedError(f"run {run_id} is {run.status}, so it has no step to retry")
    phases.reopen(db, run.n)


def delete(db: Connection, run_id: str) -> None:
    if not (run := _find(db, run_id)).status.ended:
        raise UnsupportedError(f"run {run_id} is {run.status}: cancel it before you delete it")
    (definition,) = db.execute("SELECT definition FROM runs WHERE n = ?", (run.n,)).fetchone()
    db.execute("DELETE FROM runs WHERE n = ?", (run.n,))
    agents.drop_if_unused(db, definition)


def _set_status(db: Connection, run_id: str, status: Status) -> None:
    if not (run := _find(db, run_id)).status.ended:
        db.execute("UPDATE runs SET status = ? WHERE n = ?", (status.value, run.n))


def _find(db: Connection, run_id: str) -> _Run:
    query = "SELECT n, status, phase FROM runs WHERE id = ? AND namespace = ?"
    if (row := db.execute(query, (run_id, db.namespace)).fetchone()) is None:
        raise AgentNotFoundError(f"there is no run {run_id!r}", status=404)
    n, status, phase = row
    return _Run(n, Status(status), phase)
