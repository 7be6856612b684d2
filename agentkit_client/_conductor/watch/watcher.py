"""Follows one run for as long as somebody waits on it or its tools are served here."""

import asyncio
import contextlib
import logging
from collections.abc import Callable, Iterator

import anyio

from agentkit_client._compiler.execution import Execution
from agentkit_client._conductor.nudging import nudge
from agentkit_client._conductor.record.reader import TreeReader
from agentkit_client._conductor.watch.alarm import Alarm
from agentkit_client._conductor.watch.context import WatchContext
from agentkit_client._conductor.watch.listener import Listener
from agentkit_client._conductor.watch.stalls import OpenTask, Stalls
from agentkit_client._conductor.watch.state import WatchState
from agentkit_client._run.feed import Feed
from agentkit_client._transport import retry
from agentkit_client.errors import AgentError, AgentNotFoundError, RuntimeClosedError

logger = logging.getLogger("agentkit_client")


class Watcher:
    """The I/O around a `WatchState`: one task checks the record, another listens."""

    def __init__(self, context: WatchContext, feed: Feed, *, is_new: bool) -> None:
        self.state = WatchState(feed)
        self.stalls = Stalls(context.limits.stall_after)
        self.reading = anyio.Lock(fast_acquire=True)
        self._context = context
        self._feed = feed
        self._reader = TreeReader(context.client, feed.execution_id)
        self._alarm = Alarm(rung=not is_new)
        self._listener = Listener(context, self.state, self._alarm.ring)
        self._followers = 0
        self._releases: list[Callable[[], None]] = []
        self._is_running = False
        self._settled: set[OpenTask] = set()

    @contextlib.contextmanager
    def followed(self, *, events: bool) -> Iterator[None]:
        self._ensure_running()
        self._followers += 1
        self.state.wants_events += events
        if self.state.should_release_events:
            self.ring()
        try:
            yield
        finally:
            self._followers -= 1
            self.state.wants_events -= events

    def until_end(self, release: Callable[[], None]) -> None:
        """Follow the run, waiter or not, and call `release` when it is over."""
        self._releases.append(release)
        self._ensure_running()
        if self._feed.result is not None:
            self._release()

    def ring(self) -> None:
        """Read the record now rather than at the next routine check."""
        self._alarm.ring()

    def on_answered(self, pause_id: str) -> None:
        self.state.on_answered(pause_id)
        self._listener.set_paused(False)
        self.ring()

    async def check(self) -> Execution:
        """Read the record and bring the feed up to date."""
        async with self.reading:  # so that an older record never follows a newer one
            held = self.state.timeline.held
            root = await self._reader.read()
            if root.status.ended and self.state.wants_events:
                self.state.timeline.on_record(root, held)
                await self._listener.drain()
            self.state.on_record(root, held)
            self._listener.on_record()
        if root.status.ended:
            self._release()
            self.ring()
        else:
            self._listener.set_paused(bool(self._feed.pauses))
        return root

    def _ensure_running(self) -> None:
        if not self._is_running and self._feed.result is None:
            self._context.supervisor.spawn(self._watch)
            self._is_running = True

    async def _watch(self) -> None:
        # A bare task, since a task group for each run would add a tenth to its CPU and memory.
        listening = asyncio.create_task(self._listener.listen(), name="agentkit_client.listener")
        try:
            await self._check_while_needed()
        finally:
            # From here on nothing keeps the pauses current, and a new follower starts afresh.
            self._is_running = False
            self._feed.withhold_pauses()
            self.ring()
            listening.cancel()
            with anyio.CancelScope(shield=True), contextlib.suppress(asyncio.CancelledError):
                await listening

    async def _check_while_needed(self) -> None:
        failures, failing_since, delay = 0, 0.0, 0.0
        while self._feed.result is None:
            await self._wait_for_turn(delay)
            if self._feed.result is not None or not (self._followers or self._releases):
                return
            try:
                await self._look_into_stalls(await self.check())
                failures, delay = 0, 0.0
            except RuntimeClosedError:
                return
            except AgentError as error:
                failing_since = failing_since if failures else anyio.current_time()
                failures += 1
                delay = retry.backoff(failures, error)
                self._report(error, anyio.current_time() - failing_since)

    async def _wait_for_turn(self, backoff: float) -> None:
        if backoff:
            await anyio.sleep(backoff)
        else:
            slept = 0.0
            # The interval can grow meanwhile, as it does once the stream is seen to work.
            while not self._alarm.rung and (interval := self.state.next_check_in()) > slept:
                await self._alarm.sleep(interval - slept)
                slept = interval
            if not self._alarm.rung:
                await self._context.budget.wait_for_turn(self._alarm)
        self._alarm.rung = False

    def _report(self, error: AgentError, failing_for: float) -> None:
        logger.debug("cannot check run %s: %s", self._feed.execution_id, error)
        if not retry.if_transient(error) or failing_for >= self._context.limits.outage_timeout:
            self._feed.fail(error)
        if (
            isinstance(error, AgentNotFoundError)
            and failing_for >= self._context.limits.stall_after
        ):
            self._release()  # the run was deleted

    async def _look_into_stalls(self, root: Execution) -> None:
        if root.status.ended:
            return
        for execution_id in self.stalls.overdue(root, anyio.current_time()):
            await nudge(self._context.engine, execution_id)
        for task in self.stalls.on_record(root, anyio.current_time()):
            if task in self._settled:
                continue
            if task.status == "SCHEDULED":
                logger.warning("run %s waits for %r, which no worker has taken", root.id, task.name)
            elif await self._context.orphans.rescue_in(task.execution_id, task.reference):
                self.stalls.forget(task)
                continue
            self._settled.add(task)

    def _release(self) -> None:
        while self._releases:
            self._releases.pop()()
