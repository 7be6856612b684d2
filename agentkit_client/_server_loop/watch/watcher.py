"""Follows one run for as long as somebody waits on it or its tools are served here."""

import asyncio
import logging
import time
from collections.abc import Callable

from agentkit_client._run.feed import Feed
from agentkit_client._run.supervisor import describe
from agentkit_client._server_loop.compiler.execution import Execution
from agentkit_client._server_loop.expiry import end_expired
from agentkit_client._server_loop.nudging import nudge
from agentkit_client._server_loop.record.reader import TreeReader
from agentkit_client._server_loop.watch.context import WatchContext
from agentkit_client._server_loop.watch.listener import Listener
from agentkit_client._server_loop.watch.stalls import Stalls
from agentkit_client._server_loop.watch.state import WatchState
from agentkit_client._transport import retry
from agentkit_client.errors import AgentError, AgentNotFoundError, RuntimeClosedError

logger = logging.getLogger("agentkit_client.watch")

_LONGEST_UNREAD = 60.0  # however lively the stream is
_QUIET_AFTER = 60.0
_LINGER = 0.25  # for a caller who is about to wait again


class Watcher:
    """The I/O around a `WatchState`.

    Between two checks it waits on a timer, and then for its turn. It has a task only during a
    check, so a run that is paused costs a few kilobytes and no CPU.
    """

    def __init__(self, context: WatchContext, feed: Feed, *, is_new: bool) -> None:
        self.state = WatchState(feed)
        self.stalls = Stalls(context.limits.stall_after)
        self.reading = asyncio.Lock()
        self._context = context
        self._feed = feed
        self._reader = TreeReader(context.engine, feed.execution_id)
        self._listener = Listener(context, self.state)
        self._followers = 0
        self._releases: list[Callable[[], None]] = []
        self._is_running = False
        self._is_checking = False
        self._is_due = not is_new
        self._was_seen_running = is_new
        self._timer: asyncio.TimerHandle | None = None
        self._expiry: asyncio.TimerHandle | None = None
        self._resting: asyncio.TimerHandle | None = None
        self._asked_at = self._checked_at = self._news_at = time.monotonic()
        self._failures, self._failing_since = 0, 0.0
        self._counted_pauses = 0

    def followed(self, *, events: bool) -> "_Following":
        return _Following(self, events)

    def add_follower(self, *, events: bool) -> None:
        self._ensure_running()
        self._followers += 1
        if events:
            self.state.wants_events += 1
            if self.state.owes_events:
                self.ring()

    def remove_follower(self, *, events: bool) -> None:
        self._followers -= 1
        self.state.wants_events -= events
        if self._is_running and not (self._is_needed or self._is_checking or self._timer):
            self._check_after(_LINGER)  # its turn may be hours away

    def until_end(self, release: Callable[[], None]) -> None:
        """Follow the run, waiter or not, and call `release` when it is over."""
        self._releases.append(release)
        self._ensure_running()
        if self._feed.result is not None:
            self._release()

    def ring(self) -> None:
        """Read the record now rather than at the next routine check."""
        self._is_due = True
        if not self._is_running or self._is_checking or (self._failures and self._timer):
            return
        if self._context.engine.outages.error:
            self._wait_for_turn()
        else:
            self._begin_check()

    def ring_for_events(self) -> None:
        """Read the record for events that it must hold by now, once it has had its rest."""
        if (rest := self._asked_at + self.state.rest - time.monotonic()) <= 0:
            self.ring()
        elif self._is_running and self._resting is None:
            self._resting = asyncio.get_running_loop().call_later(rest, self.ring)

    def on_answered(self, pause_id: str) -> None:
        self.state.on_answered(pause_id)
        self._listener.set_paused(False)
        self._tell_scanner()
        self.ring()

    def on_seen_ended(self) -> bool:
        is_news = not (self._is_checking or self._is_due or self.state.heard_end)
        self.ring()
        return is_news

    def on_seen_pause(self, execution_id: str, *, is_open: bool) -> bool:
        if self.reading.locked() or self._is_due:
            self.ring()  # the record on its way may be older
            return False
        if is_news := (execution_id in self.state.paused_in) != is_open:
            self.ring()
        return is_news

    def missing_workers(self) -> set[str]:
        return self.stalls.missing_workers()

    def fail(self, error: AgentError) -> None:
        self._feed.fail(error)

    def stop(self) -> None:
        """From here on nothing keeps the pauses current, and a new follower starts afresh."""
        if self._is_running:
            self._is_running, self._is_due = False, True
            self._stop_waiting()
            self._stop_resting()
            self._ring_at_expiry(None)
            self._listener.stop()
            self._feed.withhold_pauses()
            self._context.remove(self._feed.execution_id)
            self._context.scanner.moving.pop(self._feed.execution_id, None)
            self._count_pauses(0)

    async def check(self) -> Execution:
        """Read the record for a caller, and bring the feed up to date."""
        retries = self._context.engine.transport.options.retries
        return await retry.retrying(self._read, retry.if_transient, retries)

    @property
    def _is_needed(self) -> bool:
        return bool(self._followers or self._releases) and self._feed.result is None

    @property
    def _is_quiet(self) -> bool:
        """Whether the scanner would tell of all that anybody waits for."""
        state = self.state
        if self._is_due or self._failures or state.expects_news:
            return False
        is_stale = time.monotonic() - max(self._news_at, self._listener.heard_at) > _QUIET_AFTER
        polls_for_events = state.wants_events and not self._listener.is_connected
        is_quiet = state.waits_for_people or (is_stale and not polls_for_events)
        return is_quiet and self._context.scanner.is_reliable

    def _ensure_running(self) -> None:
        if self._is_running or self._feed.result is not None:
            return
        self._context.add(self._feed.execution_id, self)
        self._is_running = True
        self._tell_scanner()
        self._listener.start(self)
        if not self._is_checking:
            self._plan_check()

    def _plan_check(self) -> None:
        if self._is_due:
            self.ring()
        else:
            self._check_after(self._until_next_check())

    def _until_next_check(self) -> float:
        interval = self.state.next_check_in(
            trusts_stream=self._context.trusts_streams,
            trusts_index=self._context.scanner.is_ahead_of_streams,
        )
        due = self._checked_at + interval
        if self.state.relies_on_stream and self._context.trusts_streams:
            # A record grows with its run, so it is left unread while the stream shows progress.
            lively_until = self._listener.heard_at + interval
            due = max(due, min(lively_until, self._checked_at + _LONGEST_UNREAD))
        return due - time.monotonic()

    def _check_after(self, seconds: float) -> None:
        self._stop_waiting()
        self._timer = asyncio.get_running_loop().call_later(seconds, self._on_timer)

    def _on_timer(self) -> None:
        self._timer = None
        if not self._is_needed:
            self.stop()
        elif self._failures and self._context.is_free_retry(self._failures):
            self._begin_check()
        elif not self._failures and (later := self._until_next_check()) > 0:
            self._check_after(later)  # as it is once the stream is seen to work
        else:
            self._wait_for_turn()

    def _wait_for_turn(self) -> None:
        if self._timer:
            self._stop_waiting()
        if self._is_quiet:
            self._wait_quietly()
        else:
            self._context.quiet_budget.withdraw(self._take_quiet_turn)
            self._context.budget.request(self._take_turn)

    def _wait_quietly(self) -> None:
        self._feed.pack_pauses()
        self._context.quiet_budget.request(self._take_quiet_turn)

    def _take_turn(self) -> bool:
        if self._is_quiet:  # it has become so while it waited
            self._wait_quietly()
            return False
        return self._take_quiet_turn()

    def _take_quiet_turn(self) -> bool:
        self._begin_check()
        return True

    def _stop_waiting(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None
        else:
            self._context.budget.withdraw(self._take_turn)
            self._context.budget.withdraw(self._take_quiet_turn)  # moved there
            self._context.quiet_budget.withdraw(self._take_quiet_turn)

    def _stop_resting(self) -> None:
        if self._resting:
            self._resting.cancel()
            self._resting = None

    def _begin_check(self) -> None:
        self._stop_waiting()
        if self._context.supervisor.takes_work:
            self._is_checking = True
            self._context.supervisor.spawn_bare(self._check_in_background)

    async def _check_in_background(self) -> None:
        backoff = None
        try:
            if self._is_needed:
                async with self._context.reads:
                    self._is_due = False
                    await self._look_into_stalls(await self._read())
                self._failures = 0
        except RuntimeClosedError:
            self.stop()
        except AgentError as error:
            backoff = self._on_failure(error)
        finally:
            self._is_checking = False
        if self._feed.result is not None or (self._is_due and not self._is_needed):
            self.stop()
        elif self._is_running and backoff is not None:
            self._check_after(backoff)
        elif self._is_running:
            self._plan_check()

    async def _read(self) -> Execution:
        async with self.reading:  # so that an older record never follows a newer one
            try:
                root = await self._take_in_record()
            except AgentError:
                raise
            except Exception as cause:
                message = f"cannot read the record of run {self._feed.execution_id}"
                raise AgentError(f"{message}: {describe(cause)}") from cause
        self._listener.on_record()
        if root.status.ended:
            self._release()
            self.stop()
        elif self._is_running:
            self._listener.set_paused(bool(self._feed.pauses))
            self._tell_scanner()
        return root

    async def _take_in_record(self) -> Execution:
        self._stop_resting()
        held, self._asked_at = self.state.timeline.held, time.monotonic()
        root = await self._reader.read()
        self._context.engine.outages.on_success("check runs")
        self._ring_at_expiry(await end_expired(self._context.engine, root))
        if root.status.ended and self.state.wants_events:
            self.state.timeline.on_record(root, held)
            await self._listener.drain()
            if self._was_seen_running and self._listener.is_connected and not self.state.heard_end:
                self._context.on_stream_missed_end()
        self._checked_at = time.monotonic()
        if self.state.on_record(root, held):
            self._news_at = self._checked_at
        self._was_seen_running = True
        self.stalls.on_record(root, self._checked_at)
        return root

    def _ring_at_expiry(self, seconds: float | None) -> None:
        if self._expiry:
            self._expiry.cancel()
        is_wanted, loop = seconds is not None and self._is_running, asyncio.get_running_loop()
        self._expiry = loop.call_later(seconds or 0, self.ring) if is_wanted else None

    def _tell_scanner(self) -> None:
        if not self._is_running:
            return
        self._count_pauses(len(self.state.paused_in))
        if self.state.waits_for_people:
            self._context.scanner.moving.pop(self._feed.execution_id, None)
        else:
            self._context.scanner.moving[self._feed.execution_id] = None

    def _count_pauses(self, count: int) -> None:
        self._context.scanner.open_pauses += count - self._counted_pauses
        self._counted_pauses = count

    def _on_failure(self, error: AgentError) -> float:
        """Tell those who should know, and return how long to wait."""
        now, limits = time.monotonic(), self._context.limits
        if not self._failures:
            self._failing_since = now
        self._failures += 1
        failing_for = now - self._failing_since
        logger.debug("cannot check run %s: %s", self._feed.execution_id, error)
        self._context.on_check_failed(error)
        if not retry.if_transient(error) or failing_for >= limits.outage_timeout:
            self._feed.fail(error)
        if isinstance(error, AgentNotFoundError) and failing_for >= limits.stall_after:
            self._release()  # the run was deleted
        return retry.backoff(self._failures, error)

    async def _look_into_stalls(self, root: Execution) -> None:
        for execution_id in self.stalls.overdue:
            await nudge(self._context.engine, execution_id)
        for task in self.stalls.unreported():
            if task.status == "SCHEDULED":
                logger.warning("run %s waits for %r, which no worker has taken", root.id, task.name)
            elif await self._context.orphans.rescue_in(task.execution_id, task.reference):
                self.stalls.forget(task)
                continue
            self.stalls.mark_reported(task)

    def _release(self) -> None:
        while self._releases:
            self._releases.pop()()


class _Following:
    """A class, since a generator would add a kilobyte to each of 100,000 waiters."""

    __slots__ = ("_events", "_watcher")

    def __init__(self, watcher: Watcher, events: bool) -> None:
        self._watcher = watcher
        self._events = events

    def __enter__(self) -> None:
        self._watcher.add_follower(events=self._events)

    def __exit__(self, *exc_info: object) -> None:
        self._watcher.remove_follower(events=self._events)
