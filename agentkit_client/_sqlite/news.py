"""Hearing of what any process does to runs, from the log of changes in the file."""

import asyncio
import sqlite3
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from agentkit_client._engine.store import Queue, Stop
from agentkit_client._sqlite.database import Database
from agentkit_client._sqlite.worker import Worker

_BUSY_SECONDS = 0.02  # between looks while runs are changing
_IDLE_SECONDS = 0.06
_CHANGES = """
    SELECT changes.n, run_id, changes.worker, agent, label FROM changes
    LEFT JOIN runs ON runs.id = run_id AND namespace = ? AND phase = 'queued'
    WHERE changes.n > ? ORDER BY changes.n
"""


class _Change(NamedTuple):
    n: int
    run_id: str
    worker: str | None
    queued_agent: str | None
    queued_label: str | None


@dataclass(frozen=True, slots=True, eq=False)
class _Watcher:
    on_change: Callable[[], None]
    closely: bool


class News:
    """Polls in a thread of its own, which costs far less than waking the event loop to do it."""

    def __init__(self, database: Database, worker: Worker) -> None:
        self._database = database
        self._worker = worker
        self._watchers: dict[str, list[_Watcher]] = {}
        self._closed = False

    async def open(self) -> None:
        latest = "SELECT coalesce(max(n), 0) FROM changes"
        (seen,) = await self._database.read(lambda db: db.execute(latest).fetchone())
        thread = threading.Thread(
            target=self._poll,
            args=(asyncio.get_running_loop(), seen),
            name="agentkit_client news",
            daemon=True,
        )
        thread.start()
        self._database.closing.callback(self._close, thread)

    def watch(self, run_id: str, on_change: Callable[[], None], *, closely: bool) -> Stop:
        watcher = _Watcher(on_change, closely)
        self._watchers.setdefault(run_id, []).append(watcher)

        def stop() -> None:
            if others := [each for each in self._watchers.pop(run_id, ()) if each is not watcher]:
                self._watchers[run_id] = others

        return stop

    def _close(self, thread: threading.Thread) -> None:
        self._closed = True
        self._database.changed.set()
        thread.join()

    def _tell(self, run_id: str, *, only_closely: bool = False) -> None:
        for watcher in tuple(self._watchers.get(run_id, ())):
            if watcher.closely or not only_closely:
                watcher.on_change()

    def _poll(self, loop: asyncio.AbstractEventLoop, seen: int) -> None:
        busy_until, our_id = 0.0, self._worker.presence.id
        while not self._closed and not loop.is_closed():
            is_busy = time.monotonic() < busy_until
            self._database.changed.wait(_BUSY_SECONDS if is_busy else _IDLE_SECONDS)
            self._database.changed.clear()
            if changes := self._changes_after(seen):
                if changes[0].n > seen + 1:
                    loop.call_soon_threadsafe(self._tell_everybody)
                elif news := [change for change in changes if change.worker != our_id]:
                    loop.call_soon_threadsafe(self._spread, news)
                seen, busy_until = changes[-1].n, time.monotonic() + 1

    def _changes_after(self, seen: int) -> list[_Change]:
        try:
            rows = self._database.polling.execute(_CHANGES, (self._database.namespace, seen))
            return [_Change(*row) for row in rows]
        except sqlite3.Error:  # one that lasts is reported to whoever reads next
            return []

    def _spread(self, changes: Sequence[_Change]) -> None:
        for change in changes:
            if change.queued_agent is not None:
                self._worker.notice(Queue(change.queued_agent, change.queued_label))
        moved = {change.run_id for change in changes if change.worker is None}
        for run_id in {change.run_id for change in changes}:
            self._tell(run_id, only_closely=run_id not in moved)

    def _tell_everybody(self) -> None:
        """The log is short, and has dropped changes that this process had not read."""
        self._worker.notice(None)
        for run_id in tuple(self._watchers):
            self._tell(run_id)
