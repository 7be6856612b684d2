"""Following the search index's tasks through time."""

import time
from collections.abc import Iterable

from agentkit_client._conductor.engine_api import SEARCH_PAGE, EngineApi
from agentkit_client.wire._tasks import TaskHit

_ENDED = "endTime"
_OVERLAP = 3.0  # for a write that is indexed late, and for nodes whose clocks differ


class TaskTail:
    """The tasks that match `query`, and have ended since the last look.

    Their times are by the server's clock, which is at least the newest time seen plus the time
    that has passed here since.
    """

    def __init__(self, engine: EngineApi) -> None:
        self.query = ""
        self._engine = engine
        self._clock_offset: float | None = None
        self._read_until = time.monotonic()
        self._known: set[str] = set()

    async def read(self) -> list[TaskHit]:
        began = time.monotonic()
        if self._clock_offset is None:
            self._set_clock(await self._engine.search_tasks(self.query, newest_by=_ENDED, size=1))
        hits = []
        if self._clock_offset is not None:
            hits = await self._since(self._read_until + self._clock_offset - _OVERLAP)
            self._set_clock(hits)
        new = [hit for hit in hits if hit.task_id not in self._known]
        self._read_until, self._known = began, {hit.task_id for hit in hits}
        return new

    async def _since(self, moment: float) -> list[TaskHit]:
        query = f"{self.query} AND {_ENDED} > {round(moment * 1000)}"
        hits: list[TaskHit] = []
        while True:
            page = await self._engine.search_tasks(query, newest_by=_ENDED, start=len(hits))
            # A server that does not know the field drops the condition.
            hits += (recent := [hit for hit in page if _end_of(hit) >= moment - 1])
            if len(recent) < SEARCH_PAGE:
                return hits

    def _set_clock(self, hits: Iterable[TaskHit]) -> None:
        if newest := max(map(_end_of, hits), default=0.0):
            offset = newest - time.monotonic()
            self._clock_offset = max(offset, self._clock_offset or offset)


def _end_of(hit: TaskHit) -> float:
    return hit.end_time.timestamp() if hit.end_time else 0.0
