"""Learning from the server's search index which of many runs have moved.

A stream tells of one run, and only of what one node did. The index tells of all runs on all
nodes in a request or two. Like a stream, it only says when to read a run's record.
"""

import itertools
import logging
import time
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Mapping
from typing import Protocol

import anyio

from agentkit_client._conductor.engine_api import IDS_PER_SEARCH, EngineApi
from agentkit_client._conductor.task_tail import TaskTail
from agentkit_client._transport import retry
from agentkit_client.errors import AgentError

logger = logging.getLogger("agentkit_client.watch")

_INTERVAL = 1.0
_HURRIED_INTERVAL = 0.2
_HURRY_FOR = 300.0  # after a scan has known something before the streams
_AFTER_REFUSAL = 60.0
_PATIENCE = 5.0  # with failures, before runs must look after themselves again
_PAUSES = "taskType = 'HUMAN'"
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
        self._opened = TaskTail(
            engine, f"{_PAUSES} AND status = 'IN_PROGRESS'", is_open=True, probe=_UNDER_WAY
        )
        self._closed = TaskTail(engine, _PAUSES, is_open=False)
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

    async def _pass_on(self, tail: TaskTail) -> bool:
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
