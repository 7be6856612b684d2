"""Keeping one run's event stream open."""

import asyncio
import logging
import time
from typing import Protocol

import anyio

from agentkit_client._conductor import event_stream
from agentkit_client._run import metrics
from agentkit_client._server_loop.watch.context import WatchContext
from agentkit_client._server_loop.watch.state import WatchState
from agentkit_client._transport.retry import backoff
from agentkit_client._transport.sse import EventStream, Frame
from agentkit_client.errors import (
    AgentAPIError,
    AgentConnectionError,
    AgentError,
    MessageTooLargeError,
)

logger = logging.getLogger("agentkit_client.watch")

_LONG_PAUSE = 30.0
_AFTER_REFUSAL = 30.0
_QUIET = 0.2
_RESUMED_SILENCE = 1.0


class Bell(Protocol):
    """How a listener has the record read."""

    def ring(self) -> None: ...

    def ring_for_events(self) -> None: ...


class Listener:
    """Feeds the state machine from the stream. Its failures cost speed and nothing else.

    It has a task only while it has a connection.

    Attributes:
        heard_at: When the stream last brought something.
    """

    def __init__(self, context: WatchContext, state: WatchState) -> None:
        self.heard_at = 0.0
        self._context = context
        self._state = state
        self._bell: Bell | None = None  # only while it is wanted, so as to make no cycle
        self._is_paused = False
        self._has_fallen_back = False
        self._awaits_record = False
        self._failures = 0
        self._connection: asyncio.Task[Exception | None] | None = None
        self._retry_timer: asyncio.TimerHandle | None = None
        self._pause_timer: asyncio.TimerHandle | None = None
        self._heard: asyncio.Event | None = None
        self._recorded: asyncio.Event | None = None

    @property
    def is_connected(self) -> bool:
        return self._connection is not None

    def start(self, bell: Bell) -> None:
        self._bell, self._failures = bell, 0
        self._ask_for_slot()

    def stop(self) -> None:
        self._bell = None
        self._is_paused = self._awaits_record = False
        if self._retry_timer:
            self._retry_timer.cancel()
            self._retry_timer = None
        self._context.budget.withdraw(self._ask_for_slot)
        self._context.streams.withdraw(self._connect)
        self._hang_up()

    def set_paused(self, paused: bool) -> None:
        """A run that waits for a person keeps its stream for a while, if no other run needs it."""
        if paused == self._is_paused:
            return
        self._is_paused = paused
        if not paused:
            self._withdraw_offer()
            self._ask_for_slot()
        elif self._connection:
            self._pause_timer = asyncio.get_running_loop().call_later(_LONG_PAUSE, self._hang_up)
            self._context.streams.offer(self._hang_up)
        else:
            self._context.streams.withdraw(self._connect)

    def on_record(self) -> None:
        if self._recorded:
            self._recorded.set()
        if self._awaits_record and self._state.feed.result is None:
            self._awaits_record = False
            self._reconnect_after(None)

    async def drain(self) -> None:
        """The record has ended: let the stream deliver what only it has, while it keeps coming."""
        if self._recorded:
            self._recorded.set()
        while self._connection and not self._state.heard_end:
            heard = self._heard = asyncio.Event()
            with anyio.move_on_after(_QUIET):
                await heard.wait()
            if not heard.is_set():
                return

    def _ask_for_slot(self) -> bool:
        is_busy = self._connection or self._retry_timer or self._awaits_record
        if is_busy or self._is_paused or self._bell is None:
            return False
        if not self._context.streams.request(self._connect):
            self._note_fallback("limit")
        return True

    def _connect(self) -> None:
        if self._context.supervisor.takes_work:
            self._connection = self._context.supervisor.spawn_bare(self._listen)
            self._connection.add_done_callback(self._on_closed)

    def _hang_up(self) -> None:
        self._withdraw_offer()
        if self._connection:
            self._connection.cancel()

    def _withdraw_offer(self) -> None:
        if self._pause_timer:
            self._pause_timer.cancel()
            self._pause_timer = None
            self._context.streams.withdraw(self._hang_up)

    def _on_closed(self, connection: asyncio.Task[Exception | None]) -> None:
        self._connection = None
        self._withdraw_offer()
        self._context.streams.release()
        if self._heard:
            self._heard.set()
        if connection.cancelled():
            self._state.on_stream_lost()
            self._ask_for_slot()  # if it is wanted again already
        elif isinstance(error := connection.result(), MessageTooLargeError):
            self._bell = None  # another connection would bring the same event
            self._state.on_stream_lost()
            self._state.feed.fail(error)
        elif self._state.heard_end and error is None:
            self._awaits_record = self._bell is not None  # which says whether that is so
        elif self._bell:
            self._note_fallback("failure")
            self._reconnect_after(error)

    def _reconnect_after(self, error: Exception | None) -> None:
        if self._state.on_stream_lost() and self._bell:
            self._failures = 0
            self._bell.ring()
        self._failures += 1
        delay = _retry_delay(error, self._failures)
        self._retry_timer = asyncio.get_running_loop().call_later(delay, self._retry)

    def _retry(self) -> None:
        self._retry_timer = None
        if self._context.is_free_retry(self._failures):
            self._ask_for_slot()
        else:
            self._context.budget.request(self._ask_for_slot)

    def _note_fallback(self, reason: str) -> None:
        if not self._has_fallen_back:
            self._has_fallen_back = True
            metrics.on_fallback(reason)

    async def _listen(self) -> Exception | None:
        try:
            await self._read_stream()
        except Exception as error:
            why = error if isinstance(error, AgentError) else type(error).__name__
            logger.debug("no stream for run %s: %s", self._state.feed.execution_id, why)
            return error
        return None

    async def _read_stream(self) -> None:
        state, resume_after = self._state, self._state.cursor.resume_after
        transport, execution_id = self._context.engine.transport, state.feed.execution_id
        with await event_stream.connect(transport, execution_id, resume_after) as reply:
            stream = reply.events()
            frames = await (_unless_silent(stream) if resume_after else stream.read())
            while frames:
                had_ended, self.heard_at = state.heard_end, time.monotonic()
                if state.on_frames(frames) and self._bell:
                    self._bell.ring()
                elif state.owes_events and self._bell:
                    self._bell.ring_for_events()
                if state.heard_end and not had_ended:
                    return  # the server would leave the connection open
                if self._heard:
                    self._heard.set()
                while state.timeline.is_full:
                    self._recorded = asyncio.Event()
                    await self._recorded.wait()
                await asyncio.sleep(0)  # a flood must leave consumers their turn
                frames = await stream.read()


async def _unless_silent(stream: EventStream) -> list[Frame]:
    """A server that has restarted hides its new events behind our old id, so silence ends it."""
    with anyio.move_on_after(_RESUMED_SILENCE):
        return await stream.read()
    return []


def _retry_delay(error: Exception | None, failures: int) -> float:
    if error is None or isinstance(error, AgentConnectionError):
        return backoff(failures)
    cause = error.__cause__
    if isinstance(cause, AgentAPIError) and cause.status in (429, 502, 503, 504):
        return backoff(failures, cause, ceiling=_AFTER_REFUSAL)
    return _AFTER_REFUSAL
