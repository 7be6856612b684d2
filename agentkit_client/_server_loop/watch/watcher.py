"""Follows one run for as long as somebody waits on it or its tools are served here.

Only the run's record ever opens a pause or ends the run. The event stream replays old events and
lacks those of grandchildren and of other nodes, so it just tells us when to read the record.
"""

import asyncio
import contextlib
import logging
from collections.abc import Callable, Iterator

import anyio

from agentkit_client._conductor.store.server import Server
from agentkit_client._run import metrics
from agentkit_client._run.feed import Feed
from agentkit_client._run.limits import Limits, stream_cap
from agentkit_client._run.supervisor import Supervisor, describe
from agentkit_client._server_loop.answering import end_if_expired
from agentkit_client._server_loop.nudging import nudge
from agentkit_client._server_loop.record.execution import Execution
from agentkit_client._server_loop.record.pauses import open_pauses
from agentkit_client._server_loop.record.reader import TreeReader
from agentkit_client._server_loop.record.result import build_result
from agentkit_client._server_loop.watch.stalls import Stalls
from agentkit_client._server_loop.watch.timeline import Timeline
from agentkit_client._transport import retry
from agentkit_client.errors import AgentError, AgentNotFoundError, RuntimeClosedError
from agentkit_client.events import TextEvent

logger = logging.getLogger("agentkit_client.watch")

_FIRST_CHECK = 0.1  # the stream can run ahead of the record
_SLOWEST_CHECK = 2.0
_LAST_EVENTS = 0.2  # what the end of a run waits for those that only the stream has
_TURNING_POINTS = frozenset({"done", "error", "waiting", "handoff"})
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


class Watcher:
    """Writes one run's feed.

    Attributes:
        reading: Held so that an older record never follows a newer one.
    """

    def __init__(self, context: WatchContext, feed: Feed) -> None:
        self.stalls = Stalls(context.limits.stall_after)
        self.reading = asyncio.Lock()
        self._context = context
        self._engine = context.server.engine
        self._feed = feed
        self._reader = TreeReader(self._engine, feed.execution_id)
        self._timeline = Timeline(feed)
        self._followers = self._event_readers = 0
        self._releases: list[Callable[[], None]] = []
        self._is_running = False
        self._bell = asyncio.Event()
        self._stream_closed: asyncio.Event | None = None
        self._delay = _FIRST_CHECK
        self._failures, self._failing_since = 0, 0.0

    @contextlib.contextmanager
    def followed(self, *, events: bool) -> Iterator[None]:
        self._ensure_running()
        self._followers += 1
        self._event_readers += events
        try:
            yield
        finally:
            self._followers -= 1
            self._event_readers -= events

    def until_end(self, release: Callable[[], None]) -> None:
        """Follow the run, waiter or not, and call `release` when it is over."""
        self._releases.append(release)
        self._ensure_running()
        if self._feed.result is not None:
            self._release()

    def ring(self) -> None:
        """Read the record now rather than at the next routine check."""
        self._delay = _FIRST_CHECK
        self._bell.set()

    async def check(self) -> Execution:
        """Read the record for a caller, and bring the feed up to date."""
        retries = self._engine.transport.options.retries
        return await retry.retrying(self._read, retry.if_transient, retries)

    def _ensure_running(self) -> None:
        if not self._is_running and self._feed.result is None:
            self._context.supervisor.spawn(self._follow)
            self._is_running = True

    async def _follow(self) -> None:
        async with anyio.create_task_group() as group:
            group.start_soon(self._listen)
            with contextlib.suppress(RuntimeClosedError), self._context.following(self._feed):
                while (self._followers or self._releases) and self._feed.result is None:
                    await self._check_and_rest()
            self._is_running = False
            self._feed.withhold_pauses()  # nothing keeps them current any more
            group.cancel_scope.cancel()

    async def _check_and_rest(self) -> None:
        try:
            self._bell.clear()
            async with self._context.reads:
                began = anyio.current_time()
                await self._read()
            self._failures = 0
            for execution_id in self.stalls.overdue:
                await nudge(self._engine, execution_id)
            if self._feed.result is None:
                await self._rest(at_least=min(anyio.current_time() - began, _SLOWEST_CHECK))
        except RuntimeClosedError:
            raise
        except AgentError as error:
            await anyio.sleep(self._on_failure(error))

    async def _rest(self, at_least: float) -> None:
        """A record grows with its run, so a long one gets as much rest as it took to read."""
        await anyio.sleep(at_least)
        with anyio.move_on_after(self._delay):
            await self._bell.wait()
            return
        self._delay = min(self._delay * 2, _SLOWEST_CHECK)
        with anyio.CancelScope(deadline=self._context.next_turn()):
            await self._bell.wait()

    async def _listen(self) -> None:
        """A failure of the stream costs speed and nothing else."""
        if not self._context.streams.value:
            metrics.on_fallback("limit")
        client, run_id = self._context.server.client, self._feed.execution_id
        async with self._context.streams:
            closed = self._stream_closed = asyncio.Event()
            try:
                async with contextlib.aclosing(client.stream_sse(run_id)) as news:
                    async for event in news:
                        self._timeline.hold(event)
                        is_awaited = self._event_readers or self._feed.pauses
                        if is_awaited or event.type in _TURNING_POINTS:
                            self.ring()
            except AgentError as error:
                logger.debug("no stream for run %s: %s", run_id, error)
                metrics.on_fallback("failure")
            finally:
                closed.set()

    async def _read(self) -> Execution:
        async with self.reading:
            try:
                return await self._take_in_record()
            except AgentError:
                raise
            except Exception as cause:
                message = f"cannot read the record of run {self._feed.execution_id}"
                raise AgentError(f"{message}: {describe(cause)}") from cause

    async def _take_in_record(self) -> Execution:
        held = self._timeline.held
        root = await self._reader.read()
        self._engine.outages.on_success("check runs")
        if self._feed.result is not None:
            return root
        for execution in root.walk():
            await end_if_expired(self._context.server, execution)
        if root.status.ended and self._event_readers and self._stream_closed:
            with anyio.move_on_after(_LAST_EVENTS):
                await self._stream_closed.wait()
        if self._timeline.on_record(root, self._timeline.held if root.status.ended else held):
            self._delay = _FIRST_CHECK
        unserved = self.stalls.missing_workers()
        self.stalls.on_record(root, anyio.current_time())
        for name in self.stalls.missing_workers() - unserved:
            logger.warning("run %s waits for %r, which no worker has taken", root.id, name)
        if root.status.ended:
            self._finish(root)
        else:
            self._feed.set_pauses(open_pauses(root))
        return root

    def _finish(self, root: Execution) -> None:
        result = build_result(root)
        if result.text:
            event = TextEvent(execution_id=root.id, agent_name=root.agent_name, text=result.text)
            self._feed.publish(event, len(result.text))
        self._feed.finish(result)
        self._release()
        self.ring()

    def _on_failure(self, error: AgentError) -> float:
        """Tell those who should know, and return how long to wait."""
        now, limits = anyio.current_time(), self._context.limits
        if not self._failures:
            self._failing_since = now
        self._failures += 1
        self._engine.outages.on_failure("check runs", error)
        if not retry.if_transient(error) or now - self._failing_since >= limits.outage_timeout:
            self._feed.fail(error)
        if isinstance(error, AgentNotFoundError):  # the run was deleted
            self._release()
        return retry.backoff(self._failures, error)

    def _release(self) -> None:
        while self._releases:
            self._releases.pop()()
