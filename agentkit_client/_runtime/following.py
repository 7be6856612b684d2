"""Following one run of the engine, for as long as somebody waits on it or it is served here."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from agentkit_client._engine.journal import entries as e
from agentkit_client._engine.journal.results import result_of
from agentkit_client._engine.spec import Spec
from agentkit_client._engine.store import Progress, RunRecord, Stop
from agentkit_client._run.feed import Feed
from agentkit_client._run.supervisor import describe
from agentkit_client._runtime.catalog import is_own, spec_in
from agentkit_client._runtime.reading import Reading
from agentkit_client._runtime.worker import Claim, Equipment
from agentkit_client._transport import retry
from agentkit_client.errors import AgentError, AgentNotFoundError, RuntimeClosedError
from agentkit_client.events import TextEvent
from agentkit_client.results import Message, Status

if TYPE_CHECKING:
    from agentkit_client._runtime.runs import Runs

logger = logging.getLogger("agentkit_client.watch")

_FORGET_AFTER = 5.0  # seconds of rest


class Following:
    """It reads the run when the store says that there is news, and has no task in between.

    Attributes:
        equipment: Set if this process serves the run until it ends.
        earlier: The turns before it, if this process's worker has read them.
        missing_worker: What the run has been waiting for, if nobody takes it up.
    """

    def __init__(self, runs: "Runs", record: RunRecord, *, is_new: bool) -> None:
        self.id = record.id
        self.record = record
        self.store = runs.store
        self.feed = Feed(record.id)
        self.reading = Reading(self.feed)
        self.equipment: Equipment | None = None
        self.missing_worker: str | None = None
        self.open_pauses = 0
        self._runs = runs
        self._phase, self._created_at = "queued", record.created_at
        self._is_timed = False
        self._followers = self._streams = self._worker_is_at = 0
        self.earlier: list[Message] | None = None
        self._watching: tuple[bool, Stop] | None = None
        self._release: Stop | None = None
        self._lock = asyncio.Lock()
        self._is_due = self._is_reading = self._is_abandoned = False
        self._timer: asyncio.TimerHandle | None = None
        self._queued_at = time.monotonic() if is_new else None

    @property
    def spec(self) -> Spec:
        return spec_in(self.record.definition.data)

    def serve(self, equipment: Equipment) -> None:
        self.equipment = equipment
        self._adjust()

    def followed(self, *, events: bool) -> "_Followed":
        return _Followed(self, events)

    def count_follower(self, change: int, *, events: bool) -> None:
        self._followers += change
        self._streams += change * events
        self._adjust()

    def ring(self) -> None:
        self._is_due = True
        if not self._is_reading and self._runs.supervisor.takes_work and not self.feed.result:
            self._is_reading = True
            self._runs.supervisor.spawn_bare(self._read_while_due)

    check_soon = ring

    def doubt_pauses(self) -> None:
        if self.feed.pauses:
            self.feed.withhold_pauses()
            self.ring()

    def on_stored(self, position: int, entries: Sequence[e.Entry]) -> None:
        """From this process's worker."""
        self._worker_is_at = position + len(entries)
        if not self.reading.take_entries(position, entries):
            self.ring()
        elif self._watching and not self.feed.result:
            self._queued_at = None
            if any(isinstance(each, e.Paused | e.Answered) for each in entries):
                self.show_pauses()

    @property
    def is_current(self) -> bool:
        """Whether it has all that this process's worker has stored, which a delta must follow."""
        return self.reading.position >= max(self._worker_is_at, 1)

    async def read(self) -> Progress:
        async with self._lock:  # so that an older state never follows a newer one
            since = self.reading.position
            progress = await self.store.read(self.id, since)
            if self.record.start.nonce and progress.created_at != self._created_at:
                await self._check_is_same()
            self._created_at = progress.created_at
            self.reading.take_progress(since, progress)
            if progress.status.ended:
                await self._finish(progress)
            else:
                self._go_on(progress)
        self._adjust()
        return progress

    def show_pauses(self) -> None:
        pauses = self.reading.open_pauses(self.store.now())
        self.open_pauses = len(pauses)
        self.feed.set_pauses(pauses)

    def holdup(self) -> str | None:
        if self.feed.result:
            return None
        waiting = [each.what for each in self.reading.waiting]
        if (
            self._phase == "queued"
            and self._queued_at
            and not any(each.missing for each in self.reading.waiting)
        ):
            how = " by attaching to it with its deps" * self.record.start.has_deps
            return f"no worker has taken it up: serve agent {self.record.definition.name!r}{how}"
        if not waiting and not self.open_pauses and (tools := self.reading.running_tools):
            return f"the tool {tools[0]!r} is running"
        return "; ".join(waiting) or None

    def abandon(self) -> None:
        self._is_abandoned = True
        self._adjust()

    async def _check_is_same(self) -> None:
        now = await self.store.record(self.id)
        if now is None or now.start.nonce != self.record.start.nonce:
            raise AgentNotFoundError(f"run {self.id} was deleted", status=404)

    async def _finish(self, progress: Progress) -> None:
        if self.feed.result:
            return
        ledger, record, earlier = self.reading.ledger, self.record, self.earlier
        if earlier is None:
            earlier = await self._runs.turns.before(record, None)
        result = result_of(ledger, progress.status, progress.reason, earlier, record.start.prompt)
        if result.text:
            name = record.definition.name
            text = TextEvent(execution_id=record.id, agent_name=name, text=result.text)
            self.feed.publish(text, len(result.text))
        self.feed.finish(result)

    def _go_on(self, progress: Progress) -> None:
        now, patience = time.monotonic(), self._runs.limits.stall_after
        self._phase = progress.phase
        self.show_pauses()
        waits = self.reading.ledger.waits.values()
        self._is_timed = any(map(_has_deadline, waits)) or any(
            each.timeout for each in self.spec.agent.walk()
        )
        is_queued = progress.phase == "queued" and progress.status is Status.RUNNING
        self._queued_at = (self._queued_at or now) if is_queued else None
        missing = next((each.missing for each in self.reading.waiting if each.missing), None)
        if self._queued_at and now - self._queued_at >= patience:
            missing = missing or self.record.definition.name
        if missing and missing != self.missing_worker:
            logger.warning("run %s waits for %r, which no worker has", self.id, missing)
        self.missing_worker = missing
        if progress.phase == "resting":
            self._after(_FORGET_AFTER, self._forget)
        else:
            self._after(patience if is_queued else None, self.ring)

    def _forget(self) -> None:
        if not (self._lock.locked() or self.reading.waiting):
            self.reading.forget()
            self.earlier = None

    def _after(self, seconds: float | None, callback: Callable[[], Any]) -> None:
        if self._timer:
            self._timer.cancel()
        is_wanted, loop = seconds is not None and self._watching, asyncio.get_running_loop()
        self._timer = loop.call_later(seconds or 0, callback) if is_wanted else None

    def _adjust(self) -> None:
        """Watch the run and serve its queue, as far as that is needed now."""
        runs, record = self._runs, self.record
        is_needed = bool(self._followers or self.equipment) and not self.feed.result
        is_needed = is_needed and not (self._is_abandoned or runs.supervisor.is_closing)
        closely = bool(self._streams) if is_needed else None
        if closely != (self._watching and self._watching[0]):
            earlier, self._watching = self._watching, None
            if closely is not None:
                self._watching = closely, self.store.watch(record.id, self.ring, closely=closely)
                runs.active.add(self)
                if closely or not earlier:
                    self.ring()
            else:
                runs.active.discard(self)
                self._after(None, self.ring)
                self.feed.withhold_pauses()
            if earlier:
                earlier[1]()
        # A queue of its own would cost a poll for each of many runs that wait for people.
        is_dormant = self._phase == "resting" and is_own(record.queue) and not self._is_timed
        serves = is_needed and not is_dormant and self.equipment_now is not None
        if serves and not self._release:
            self._release = runs.worker.claim(record.queue, Claim(self._for_others, self.feed.fail))
        elif self._release and not serves:
            self._release()
            self._release = None

    @property
    def equipment_now(self) -> Equipment | None:
        """Whoever waits for a run that needs no code can serve it."""
        if self.equipment:
            return self.equipment
        needs_nothing = not (self.spec.needs or is_own(self.record.queue))
        return Equipment(None) if self._followers and needs_nothing else None

    @property
    def _for_others(self) -> Equipment | None:
        """A labelled queue holds only runs of one definition, and all are fit for the same code."""
        equipment = self.equipment_now
        has_code = equipment and equipment.program
        return None if has_code and self.record.queue.label is None else equipment

    async def _read_while_due(self) -> None:
        failures, failing_since = 0, time.monotonic()
        try:
            while self._is_due and self._watching:
                self._is_due = False
                try:
                    await self.read()
                    failures, failing_since = 0, time.monotonic()
                except AgentError as error:
                    failures += 1
                    if self._gives_up(error, time.monotonic() - failing_since):
                        return
                    self._is_due = True
                    await asyncio.sleep(retry.backoff(failures, error))
        except Exception as cause:
            self.feed.fail(AgentError(f"cannot read run {self.id}: {describe(cause)}"))
        finally:
            self._is_reading = False

    def _gives_up(self, error: AgentError, failing_for: float) -> bool:
        if not retry.if_transient(error) or failing_for >= self._runs.limits.outage_timeout:
            self.feed.fail(error, for_good=isinstance(error, AgentNotFoundError))
        if is_gone := isinstance(error, AgentNotFoundError | RuntimeClosedError):
            self.abandon()
        return is_gone


def _has_deadline(wait: e.Paused | e.Waiting) -> bool:
    return bool(wait.pause.expires_at if isinstance(wait, e.Paused) else wait.until)


class _Followed(contextlib.AbstractContextManager[None]):
    """A class, since a generator would add a kilobyte to each of 100,000 waiters."""

    __slots__ = ("_events", "_following")

    def __init__(self, following: Following, events: bool) -> None:
        self._following = following
        self._events = events

    def __enter__(self) -> None:
        self._following.count_follower(1, events=self._events)

    def __exit__(self, *exc_info: object) -> None:
        self._following.count_follower(-1, events=self._events)
