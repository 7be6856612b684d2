"""What all the watchers of one runtime share."""

import contextlib
from collections.abc import Iterator

import anyio

from agentkit_client._conductor.store.server import Server
from agentkit_client._run import metrics
from agentkit_client._run.feed import Feed
from agentkit_client._run.limits import Limits, stream_cap
from agentkit_client._run.supervisor import Supervisor

_READ_SHARE = 0.4  # of the connections, so that starts and leases find some


class WatchContext:
    """The connections, the turns at them, and the runs that are being followed."""

    def __init__(self, server: Server, supervisor: Supervisor, limits: Limits) -> None:
        self.server = server
        self.supervisor = supervisor
        self.limits = limits
        self.streams = anyio.Semaphore(stream_cap(limits), fast_acquire=True)
        connections = server.transport.options.max_connections
        self.reads = anyio.Semaphore(max(1, int(connections * _READ_SHARE)), fast_acquire=True)
        self._last_turn = 0.0
        self._feeds: set[Feed] = set()
        self._metrics = contextlib.ExitStack()

    @property
    def runs(self) -> int:
        return len(self._feeds)

    @property
    def open_pauses(self) -> int:
        return sum(len(feed.pauses) for feed in tuple(self._feeds))  # an exporter's thread asks too

    def has_moving_runs(self) -> bool:
        return any(not feed.pauses for feed in self._feeds)

    def next_turn(self) -> float:
        """Book the time for a routine check."""
        interval = 1 / self.limits.checks_per_second
        self._last_turn = max(self._last_turn + interval, anyio.current_time())
        return self._last_turn

    @contextlib.contextmanager
    def following(self, feed: Feed) -> Iterator[None]:
        if not self._feeds:
            self._metrics.enter_context(metrics.counting(self))
        self._feeds.add(feed)
        try:
            yield
        finally:
            self._feeds.remove(feed)
            if not self._feeds:
                self._metrics.close()
