"""Learning from the server's search index which of many runs have moved.

A stream tells of one run, and only of what one node did. The index tells of all runs on all
nodes in a request or two. Like a stream, it only says when to read a run's record.
"""

import itertools
import logging
import time
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Iterable, Mapping
from datetime import datetime
from typing import Protocol

import anyio

from agentkit_client._conductor.engine_api import IDS_PER_SEARCH, SEARCH_PAGE, EngineApi
from agentkit_client._transport import retry
from agentkit_client.errors import AgentError
from agentkit_client.wire._tasks import TaskHit

logger = logging.getLogger("agentkit_client.watch")

_INTERVAL = 1.0
_HURRIED_INTERVAL = 0.2
_HURRY_FOR = 300.0  # after a scan has known something before the streams
_AFTER_REFUSAL = 60.0
_PATIENCE = 5.0  # with failures, before runs must look after themselves again
_OVERLAP = 3.0  # for a write that is indexed late, and for nodes whose clocks differ
_UNDER_WAY = (
    "taskType IN (HUMAN,DO_WHILE) AND status = 'IN_PROGRESS'"  # a pause, or a model's turns
)


class Scanned(Protocol):
    """A followed run. Each method returns True if nothing else had told it so."""

    def on_seen_ended(self) -> bool: ...

    def on_seen_pause(self, execution_id: str, *, is_open: bool) -> bool: ...


class Scanner:
    """Asks which runs have ended, and which pauses have opened or closed.

    Attributes:
        moving: The ids of the followed runs that wait for more than a person.
        open_pauses: How many the followed runs have in all.
    """

    def __init__(
        self, engine: EngineApi, runs: Mapping[str, Scanned], on_unreliable: Callable[[], None]
    ) -> None:
        self._runs = runs
        self.moving: OrderedDict[str, None] = OrderedDict()
        self.open_pauses = 0
        self._engine = engine
        self._on_unreliable = on_unreliable
        self._opened = _PauseTail(engine, is_open=True)
        self._closed = _PauseTail(engine, is_open=False)
        self._failing: set[Callable[[], Awaitable[None]]] = set()
        self._hurry_until = 0.0

    @property
    def is_reliable(self) -> bool:
        """A server may index nothing, or only what has ended. An open task disproves that."""
        return self._opened.has_seen_any and not self._failing

    @property
    def is_ahead_of_streams(self) -> bool:
        """Whether it has lately been the first to know, and so searches often enough to rely on."""
        return self.is_reliable and self._is_hurried()

    async def run(self) -> None:
        async with anyio.create_task_group() as group:
            group.start_soon(self._repeat, self._scan_ends, self._must_hurry_for_ends)
            group.start_soon(self._repeat, self._scan_opened, self._is_hurried)
            group.start_soon(self._repeat, self._scan_closed, lambda: False)

    def _is_hurried(self) -> bool:
        return time.monotonic() < self._hurry_until

    def _must_hurry_for_ends(self) -> bool:
        """One search finds the pauses of all runs, but the ends of only a batch of them."""
        return self._is_hurried() or len(self.moving) > IDS_PER_SEARCH

    async def _repeat(
        self, scan: Callable[[], Awaitable[None]], must_hurry: Callable[[], bool]
    ) -> None:
        began = worked = time.monotonic()
        while True:
            interval = _HURRIED_INTERVAL if must_hurry() else _INTERVAL
            await anyio.sleep(max(0, began + interval - time.monotonic()))
            began = time.monotonic()
            try:
                await scan()
                worked = time.monotonic()
                self._failing.discard(scan)
            except AgentError as error:
                logger.debug("cannot search for runs that have moved: %s", error)
                is_refused = not retry.if_transient(error)
                if is_refused or time.monotonic() - worked > _PATIENCE:
                    self._failing.add(scan)
                    self._on_unreliable()
                await anyio.sleep(_AFTER_REFUSAL if is_refused else _INTERVAL)

    async def _scan_ends(self) -> None:
        batch = list(itertools.islice(self.moving, IDS_PER_SEARCH))
        for execution_id in batch:
            self.moving.move_to_end(execution_id)
        for hit in await self._engine.find_workflows(batch, ended=True) if batch else ():
            if (run := self._runs.get(hit.workflow_id)) and run.on_seen_ended():
                self._hurry_until = time.monotonic() + _HURRY_FOR

    async def _scan_opened(self) -> None:
        if not (self.moving or (self._runs and not self._opened.has_seen_any)):
            self._opened.skip()
        elif await self._pass_on(self._opened):
            self._hurry_until = time.monotonic() + _HURRY_FOR

    async def _scan_closed(self) -> None:
        if self.open_pauses:
            await self._pass_on(self._closed)
        else:
            self._closed.skip()

    async def _pass_on(self, tail: "_PauseTail") -> bool:
        """Tell each run of the changes in it and in its descendants. True if any was news."""
        hits = await tail.read()
        parents = await self._parents(
            {hit.workflow_id for hit in hits if hit.workflow_id not in self._runs}
        )
        was_news = False
        for hit in hits:
            ancestor: str | None = hit.workflow_id
            while ancestor:
                if run := self._runs.get(ancestor):
                    was_news |= run.on_seen_pause(hit.workflow_id, is_open=tail.is_open)
                ancestor = parents.get(ancestor)
        tail.commit()
        return was_news

    async def _parents(self, execution_ids: set[str]) -> dict[str, str | None]:
        """Those of the executions, and of their ancestors up to a run that is followed."""
        parents: dict[str, str | None] = {}
        while unknown := list(itertools.islice(execution_ids, IDS_PER_SEARCH)):
            execution_ids.difference_update(unknown)
            for hit in await self._engine.find_workflows(unknown):
                parent = parents[hit.workflow_id] = hit.parent_workflow_id
                if parent and parent not in self._runs and parent not in parents:
                    execution_ids.add(parent)
        return parents


class _PauseTail:
    """The pauses that have opened, or closed, on the whole server since the last look.

    Closing a task sets its end time and leaves its update time. Both are by the server's clock,
    which is at least the newest time seen plus the time that has passed here since.
    """

    def __init__(self, engine: EngineApi, *, is_open: bool) -> None:
        self.is_open = is_open
        self.has_seen_any = False
        self._engine = engine
        self._field = "updateTime" if is_open else "endTime"
        self._query = "taskType = 'HUMAN'" + (" AND status = 'IN_PROGRESS'" if is_open else "")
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
            query = _UNDER_WAY if self.is_open else self._query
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
        query = f"{self._query} AND {self._field} > {round(moment * 1000)}"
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
