"""A worker's hold on one run. Every write checks the lease's token, so every write is a fence."""

import logging
import os
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import anyio
import msgspec

from agentkit_client._engine.store import Ending, LeaseLostError, Letter, Rest, RunRecord
from agentkit_client._sqlite import phases, runs
from agentkit_client._sqlite.database import Connection, Job
from agentkit_client._sqlite.schema import padded
from agentkit_client.errors import AgentConnectionError, AgentError
from agentkit_client.results import Pause, Status

if TYPE_CHECKING:
    from agentkit_client._sqlite.worker import Worker

T = TypeVar("T")

logger = logging.getLogger("agentkit_client")

_RETRY_SECONDS = 0.25
_RELEASE_SECONDS = 3.0


class Claim(NamedTuple):
    """A run that the file has given to this worker."""

    n: int
    token: str
    retried_at: float
    run: RunRecord
    entries: Sequence[bytes]


class FileLease:
    def __init__(self, worker: "Worker", claim: Claim) -> None:
        self._n, self.token, self.retried_at, self.run, self.entries = claim
        self.secrets: Mapping[str, str] = {
            name: value
            for name in self.run.definition.secrets
            if (value := os.environ.get(f"CONDUCTOR_SECRET_{name}")) is not None
        }
        self.lost = anyio.Event()
        self._worker = worker
        self._database = worker.database
        self._length = len(self.entries)
        self._is_leaving = False

    async def append(self, entries: Sequence[bytes], *, fence: bool) -> None:
        if entries:
            await self._write(entries, self._note_work, urgent=False)
        elif not await self._outlasting(lambda: self._database.read(self._is_held)):
            raise self._loss()

    async def look(self) -> tuple[Status, Sequence[Letter]]:
        def look(db: Connection) -> tuple[Status, Sequence[Letter]] | None:
            row = db.execute("SELECT status FROM runs WHERE id = ?", (self.run.id,)).fetchone()
            return (Status(row[0]), runs.mail(db, self._n)) if row else None

        if seen := await self._outlasting(lambda: self._database.read(look)):
            return seen
        raise self._loss()

    def preview(self, render: Callable[[], bytes]) -> None:
        self._worker.show(self, render)

    def store_preview(self, db: Connection, preview: bytes) -> None:
        if self._is_held(db):
            db.execute("REPLACE INTO previews VALUES (?, ?)", (self._n, padded(preview)))
            self._note_work(db)

    def notice_loss(self) -> None:
        """The file no longer has this lease, which is no loss if it was being given up."""
        if not self._is_leaving:
            self.lost.set()

    async def list_pauses(self, pauses: Sequence[Pause]) -> None:
        def write(db: Connection) -> None:
            if self._is_held(db):
                self._list_pauses(db, pauses)

        await self._outlasting(lambda: self._database.write(write))

    async def rest(self, entries: Sequence[bytes], rest: Rest) -> None:
        def lie_down(db: Connection) -> None:
            self._list_pauses(db, rest.pauses)
            if any(each.wakes for each in runs.mail(db, self._n)[rest.mail_seen :]):
                phases.queue(db, self._n)
            else:
                phases.set_aside(db, self._n, "resting", rest.until)

        await self._leave(entries, lie_down)
        if rest.until is not None:
            self._worker.alarm.set()

    async def end(self, entries: Sequence[bytes], ending: Ending) -> None:
        await self._leave(entries, lambda db: phases.end(db, self._n, ending.status, ending.reason))

    async def release(self, delay: float = 0.0) -> None:
        def give_back(db: Connection) -> None:
            if not self._is_held(db):
                return
            if delay > 0:
                phases.set_aside(db, self._n, "delayed", db.now() + delay)
            else:
                phases.queue(db, self._n)

        try:
            with anyio.move_on_after(_RELEASE_SECONDS, shield=True), suppress(AgentError):
                await self._database.write(give_back, durable=False)
        finally:
            self._worker.forget(self)  # which queues the run later, if that write has failed
            self._worker.alarm.set()

    async def _leave(self, entries: Sequence[bytes], move: Job[None]) -> None:
        self._is_leaving = True
        await self._write(entries, move)
        self._worker.forget(self)

    async def _write(self, entries: Sequence[bytes], then: Job[None], urgent: bool = True) -> None:
        total = self._length + len(entries)
        rows = [(self._n, total, padded(runs.BETWEEN.join(entries)))] if entries else []

        def write(db: Connection) -> bool:
            if held := self._is_held(db):
                # A commit that reported an error may have reached the disk all the same.
                db.executemany("INSERT OR IGNORE INTO entries VALUES (?, ?, ?)", rows)
                then(db)
            return held

        if not await self._outlasting(lambda: self._database.write(write, urgent=urgent)):
            raise self._loss()
        self._length = total

    async def _outlasting(self, attempt: Callable[[], Awaitable[T]]) -> T:
        has_warned = False
        while True:
            try:
                return await attempt()
            except AgentConnectionError as error:
                if self.lost.is_set():
                    raise self._loss() from error
                if not has_warned:
                    logger.warning("run %s waits, and will go on by itself: %s", self.run.id, error)
                    has_warned = True
            await anyio.sleep(_RETRY_SECONDS)

    def _loss(self) -> LeaseLostError:
        self.lost.set()
        return LeaseLostError(f"run {self.run.id} is no longer this worker's")

    def _is_held(self, db: Connection) -> bool:
        held = db.execute("SELECT 1 FROM runs WHERE n = ? AND lease = ?", (self._n, self.token))
        return held.fetchone() is not None

    def _note_work(self, db: Connection) -> None:
        db.execute("INSERT INTO changes SELECT NULL, id, worker FROM runs WHERE n = ?", (self._n,))

    def _list_pauses(self, db: Connection, pauses: Sequence[Pause]) -> None:
        db.execute("DELETE FROM pauses WHERE run = ?", (self._n,))
        for pause in pauses:
            db.execute(
                "INSERT OR IGNORE INTO pauses VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
                (
                    self._n,
                    pause.id,
                    db.namespace,
                    self.run.queue.agent,
                    pause.agent_name,
                    pause.created_at.timestamp() if pause.created_at else db.now(),
                    pause.expires_at and pause.expires_at.timestamp(),
                    padded(msgspec.json.encode(pause)),
                ),
            )
