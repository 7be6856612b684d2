"""Following the search index's tasks through time."""

import time
from collections.abc import Iterable
from datetime import datetime

from agentkit_client._conductor.engine_api import SEARCH_PAGE, EngineApi
from agentkit_client.wire._tasks import TaskHit

_OVERLAP = 3.0  # for a write that is indexed late, and for nodes whose clocks differ


class TaskTail:
    """The tasks that match `query`, and have opened or closed since the last look.

    Closing a task sets its end time and leaves its update time. Both are by the server's clock,
    which is at least the newest time seen plus the time that has passed here since. `probe` finds
    tasks to set the clock by, where `query` may find none.
    """

    def __init__(self, engine: EngineApi, query: str, *, is_open: bool, probe: str = "") -> None:
        self.is_open = is_open
        self.has_seen_any = False
        self._engine = engine
        self._field = "updateTime" if is_open else "endTime"
        self.query = query
        self._probe = probe
        self._clock_offset: float | None = None
        self._read_until = time.monotonic()
        self._known: set[str] = set()
        self._uncommitted = self._read_until, self._known

    def skip(self) -> None:
        """Nobody cares for what has happened so far."""
        self._read_until, self._clock_offset = time.monotonic(), None

    async def read(self) -> list[TaskHit]:
        """What is new. The next read brings it again, unless `commit` comes first."""
        began = time.monotonic()
        if self._clock_offset is None:
            query = self._probe or self.query
            newest = await self._engine.search_tasks(query, newest_by=self._field, size=1)
            self._set_clock(newest)
        hits = []
        if self._clock_offset is not None:
            hits = await self._since(self._read_until + self._clock_offset - _OVERLAP)
            self._set_clock(hits)
        self._uncommitted = began, {hit.task_id for hit in hits}
        return [hit for hit in hits if hit.task_id not in self._known]

    def commit(self) -> None:
        self._read_until, self._known = self._uncommitted

    async def _since(self, moment: float) -> list[TaskHit]:
        query = f"{self.query} AND {self._field} > {round(moment * 1000)}"
        hits: list[TaskHit] = []
        while True:
            page = await self._engine.search_tasks(query, newest_by=self._field, start=len(hits))
            # A server that does not know the field drops the condition.
            hits += (recent := [hit for hit in page if self._time_of(hit) >= moment - 1])
            if len(recent) < SEARCH_PAGE:
                return hits

    def _set_clock(self, hits: Iterable[TaskHit]) -> None:
        if newest := max(map(self._time_of, hits), default=0.0):
            offset = newest - time.monotonic()
            self._clock_offset = max(offset, self._clock_offset or offset)
            self.has_seen_any = True

    def _time_of(self, hit: TaskHit) -> float:
        moment: datetime | None = hit.update_time if self.is_open else hit.end_time
        return moment.timestamp() if moment else 0.0
