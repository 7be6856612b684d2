"""What a backend provides for each run: a feed that all who wait share, and ways to steer it."""

import asyncio
import weakref
import zlib
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol

import msgspec

from agentkit_client._run.drafts import Drafts, Piece
from agentkit_client._tracing import RunTrace
from agentkit_client.errors import AgentError, RuntimeClosedError
from agentkit_client.events import Event, GapEvent
from agentkit_client.results import AgentResult, Pause, RunStatus

MAX_EVENTS = 10_000
MAX_BYTES = 32 * 1024 * 1024


class Feed:
    """A backend writes; consumers read at their own pace, each holding only a position.

    Only the latest events are kept, so a stalled consumer holds up nobody. Pauses and the
    result are state rather than events, and so cannot be missed.
    """

    def __init__(self, execution_id: str) -> None:
        self.execution_id = execution_id
        self._pauses: Sequence[Pause] | bytes = ()
        self.result: AgentResult | None = None
        self.drafts = Drafts()
        self.answering = asyncio.Lock()
        self.failures = 0
        self.trace: RunTrace | None = None
        self._failure: AgentError | None = None
        self._failed_for_good = False
        self._events: list[Event] = []
        self._sizes: list[int] = []
        self._first = 0
        self._bytes = 0
        self._waiters: list[asyncio.Future[None]] = []

    @property
    def pauses(self) -> Sequence[Pause]:
        if isinstance(self._pauses, bytes):
            self._pauses = msgspec.json.decode(zlib.decompress(self._pauses), type=list[Pause])
        return self._pauses

    def pack_pauses(self) -> None:
        """For a long wait. With its schemas, a pause is a quarter of all that its run holds."""
        if self._pauses and not isinstance(self._pauses, bytes):
            self._pauses = zlib.compress(msgspec.json.encode(self._pauses))

    def publish(self, event: Event, size: int = 0) -> None:
        """Add an event; `size` is roughly the bytes that it holds."""
        self.publish_all((event,), (size,))

    def publish_all(self, new: Sequence[Event], sizes: Sequence[int]) -> None:
        if not new:
            return
        events, kept_sizes = self._events, self._sizes
        events += new
        kept_sizes += sizes
        self._bytes += sum(sizes)
        excess = max(0, len(events) - MAX_EVENTS)
        self._bytes -= sum(kept_sizes[:excess])
        while self._bytes > MAX_BYTES and excess < len(events) - 1:
            self._bytes -= kept_sizes[excess]
            excess += 1
        del events[:excess], kept_sizes[:excess]
        self._first += excess
        self._notify()

    def add_to_draft(self, piece: Piece) -> bool:
        """False if the text before it is missing."""
        fits = self.drafts.add(piece, position=self._first + len(self._events))
        self._notify()
        return fits

    def set_pauses(self, pauses: Sequence[Pause]) -> None:
        """Replace the open pauses, oldest first."""
        self._pauses = pauses
        if self.trace:
            self.trace.on_pauses(pauses)
        self._notify()

    def withhold_pauses(self) -> None:
        """They may well be open still, but nobody is to rely on that."""
        self._pauses = ()

    def finish(self, result: AgentResult) -> None:
        self.result = result
        self.set_pauses(())
        if self.trace:
            self.trace.on_result(result)

    def trace_with(self, trace: RunTrace) -> None:
        """`trace` ends with the run, or when this process stops following it."""
        trace.on_started(self.execution_id)
        if self.result:
            trace.on_result(self.result)
        elif self.trace:  # a start that joined an earlier one
            trace.end()
        else:
            self.trace = trace
            weakref.finalize(self, trace.end)

    def fail(self, error: AgentError, *, for_good: bool = False) -> None:
        """Raise `error` in those who wait now, and with `for_good` in all who come later."""
        if not self._failed_for_good:
            self._failure, self._failed_for_good = error, for_good
            self.failures += 1
            if for_good and self.trace:
                goes_on = isinstance(error, RuntimeClosedError)
                self.trace.end(None if goes_on else type(error).__name__)
            self._notify()

    def read(self, position: int) -> tuple[Event, int] | None:
        """The event at `position` and the position after it, or `None` if it is yet to come."""
        index = position - self._first
        if index < 0:
            return GapEvent(execution_id=self.execution_id, missed=-index), self._first
        return (self._events[index], position + 1) if index < len(self._events) else None

    async def changed(self, known_failures: int) -> None:
        """Wait for news, or raise a failure that came after the first `known_failures`."""
        if self._failure and (self._failed_for_good or self.failures > known_failures):
            raise self._failure.with_traceback(None)
        waiter = asyncio.get_running_loop().create_future()
        self._waiters.append(waiter)
        try:
            await waiter
        finally:
            if waiter.cancelled() and waiter in self._waiters:
                self._waiters.remove(waiter)

    def _notify(self) -> None:
        for waiter in self._waiters:
            if not waiter.done():
                waiter.set_result(None)
        self._waiters.clear()


class Run(Protocol):
    """One run on one server. What the server cannot do raises `UnsupportedError`."""

    @property
    def feed(self) -> Feed: ...

    def followed(self, *, events: bool) -> AbstractContextManager[None]:
        """Keep the feed's pauses and result current during the block, and its events if asked."""

    def doubt_pauses(self) -> None:
        """Withhold the feed's pauses until a new look, if others could have answered them."""

    def check_soon(self) -> None:
        """A wait is about to time out: take a last look, so that `holdup` is recent."""

    def holdup(self) -> str | None:
        """What the run seems to be stuck on, for a timeout's message."""

    async def status(self) -> RunStatus:
        """The state now, which also brings the feed's pauses up to date."""

    async def answer(self, pause: Pause, answer: dict[str, Any]) -> None:
        """Have the run take the answer at most once, and take the pause out of the feed.

        That of an approval has `approved`, and may have `reason` and `by`. From `decide` it also
        has `verdicts`: by call id, `approved`, perhaps `reason`, and `args` if they were edited.
        """

    async def signal(self, message: str) -> None: ...

    async def stop(self) -> None: ...

    async def cancel(self, reason: str | None) -> None: ...

    async def suspend(self) -> None: ...

    async def resume(self) -> None: ...
