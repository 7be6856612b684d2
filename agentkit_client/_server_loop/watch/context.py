"""What all the watchers of one runtime share."""

import asyncio
import time
from typing import Protocol

from agentkit_client._conductor.client import AgentClient
from agentkit_client._conductor.engine_api import EngineApi
from agentkit_client._conductor.rate_budget import QUIET_SHARE, RateBudget
from agentkit_client._run import metrics
from agentkit_client._run.limits import Limits, stream_cap
from agentkit_client._run.supervisor import Supervisor
from agentkit_client._server_loop.watch.budget import StreamSlots
from agentkit_client._server_loop.watch.scanner import Scanned, Scanner
from agentkit_client._server_loop.workers.orphans import Orphans
from agentkit_client.errors import AgentError

_READ_SHARE = 0.4  # of the connections. Starts take half, and leases need the rest
_DISTRUST_FOR = 300.0


class Watching(Scanned, Protocol):
    """A watcher, as the runtime as a whole sees it."""

    def missing_workers(self) -> set[str]: ...

    def fail(self, error: AgentError) -> None: ...

    def stop(self) -> None: ...


class WatchContext:
    """The connections, the turns at them, and the list of the runs that are followed."""

    def __init__(
        self,
        client: AgentClient,
        engine: EngineApi,
        supervisor: Supervisor,
        orphans: Orphans,
        limits: Limits,
    ) -> None:
        self.client = client
        self.engine = engine
        self.supervisor = supervisor
        self.orphans = orphans
        self.limits = limits
        self.streams = StreamSlots(stream_cap(limits))
        self.budget = RateBudget(limits.checks_per_second)
        self.quiet_budget = RateBudget(limits.checks_per_second * QUIET_SHARE)
        connections = engine.transport.options.max_connections
        self.reads = asyncio.Semaphore(max(1, int(connections * _READ_SHARE)))
        self._watchers: dict[str, Watching] = {}
        self.scanner = Scanner(engine, self._watchers, self._on_scanner_unreliable)
        self._is_running = False
        self._distrust_streams_until = 0.0
        self._outage_told_at = 0.0

    @property
    def runs(self) -> int:
        return len(self._watchers)

    @property
    def open_pauses(self) -> int:
        return self.scanner.open_pauses

    @property
    def trusts_streams(self) -> bool:
        """In a cluster, a stream that works still lacks the events of the other nodes."""
        return time.monotonic() > self._distrust_streams_until

    def has_moving_runs(self) -> bool:
        return bool(self.scanner.moving)

    def missing_workers(self) -> dict[str, list[str]]:
        """The ids of the runs that wait for each."""
        waiting: dict[str, list[str]] = {}
        for execution_id in self.scanner.moving:
            for name in self._watchers[execution_id].missing_workers():
                waiting.setdefault(name, []).append(execution_id)
        return waiting

    def add(self, execution_id: str, watcher: Watching) -> None:
        if not self._is_running:
            self.supervisor.spawn(self._run)
            self._is_running = True
        if earlier := self._watchers.get(execution_id):  # its handles are gone
            earlier.stop()
        self._watchers[execution_id] = watcher

    def remove(self, execution_id: str) -> None:
        del self._watchers[execution_id]

    def is_free_retry(self, failures: int) -> bool:
        """One failure is tried again at once. Beyond that, retries come out of the budget."""
        return failures <= 1 and self.engine.outages.error is None

    def on_stream_missed_end(self) -> None:
        self._distrust_streams_until = time.monotonic() + _DISTRUST_FOR

    def on_check_failed(self, error: AgentError) -> None:
        """With many runs, most would wait long for a turn to find an outage for themselves."""
        outages, now = self.engine.outages, time.monotonic()
        outages.on_failure("check runs", error)
        if min(outages.silent_for, now - self._outage_told_at) >= self.limits.outage_timeout:
            self._outage_told_at = now
            for watcher in self._watchers.values():
                watcher.fail(error)

    def _on_scanner_unreliable(self) -> None:
        self.quiet_budget.move_all_to(self.budget)

    async def _run(self) -> None:
        try:
            with metrics.counting(self):
                await self.scanner.run()
        finally:
            self._is_running = False
            for watcher in list(self._watchers.values()):
                watcher.stop()
