"""Keeping one run's event stream open."""

import asyncio
import logging
from collections.abc import Callable

import anyio
import anyio.lowlevel

from agentkit_client._conductor import event_stream
from agentkit_client._conductor.client import transport_of
from agentkit_client._conductor.watch.alarm import Alarm
from agentkit_client._conductor.watch.context import WatchContext
from agentkit_client._conductor.watch.state import WatchState
from agentkit_client._transport.retry import backoff
from agentkit_client._transport.sse import EventStream, Frame
from agentkit_client.errors import (
    AgentAPIError,
    AgentConnectionError,
    AgentError,
    MessageTooLargeError,
)

logger = logging.getLogger("agentkit_client")

_LONG_PAUSE = 30.0
_AFTER_REFUSAL = 30.0
_QUIET = 0.2
_RESUMED_SILENCE = 1.0


class Listener:
    """Feeds the state machine from the stream. Its failures cost speed and nothing else."""

    def __init__(self, context: WatchContext, state: WatchState, ring: Callable[[], None]) -> None:
        self._context = context
        self._state = state
        self._ring = ring
        self._slot: asyncio.Timeout | None = None
        self._rest_at: float | None = None
        self._resumed: anyio.Event | None = None
        self._is_connected = False
        self._heard = Alarm()
        self._recorded = Alarm()

    async def listen(self) -> None:
        failures = 0
        while True:
            error = await self._hold_stream()
            if self._state.heard_end:  # the next record says whether that is so
                await self._recorded.next_ring()
            if self._state.feed.result is not None:
                return
            if self._state.on_stream_lost():
                failures = 0
                self._ring()
            failures += 1
            if isinstance(error, MessageTooLargeError):
                self._state.feed.fail(error)
                return  # another connection would bring the same event
            if error is None or isinstance(error, AgentConnectionError):
                await anyio.sleep(backoff(failures))
            else:
                await anyio.sleep(_after_refusal(error, failures))
            if self._resumed is not None:
                await self._resumed.wait()

    def set_paused(self, paused: bool) -> None:
        """A run that waits long for a person leaves its stream to others until it moves again."""
        if paused and self._resumed is None:
            self._resumed = anyio.Event()
            self._rest_at = anyio.current_time() + _LONG_PAUSE
        elif not paused and self._resumed is not None:
            self._resumed.set()
            self._resumed, self._rest_at = None, None
        if self._slot and not self._slot.expired():
            self._slot.reschedule(self._rest_at)

    def on_record(self) -> None:
        self._recorded.ring()

    async def drain(self) -> None:
        """The record has ended: let the stream deliver what only it has, while it keeps coming."""
        self.on_record()
        while self._is_connected and not self._state.heard_end:
            if not await self._heard.next_ring(_QUIET):
                return

    async def _hold_stream(self) -> AgentError | None:
        try:
            async with asyncio.timeout_at(self._rest_at) as self._slot, self._context.streams:
                self._is_connected = True
                await self._read_stream()
        except AgentError as error:
            logger.debug("no stream for run %s: %s", self._state.feed.execution_id, error)
            return error
        except TimeoutError:
            return None  # it is time to rest
        finally:
            self._slot, self._is_connected = None, False
            self._heard.ring()
        return None

    async def _read_stream(self) -> None:
        state = self._state
        transport, execution_id = transport_of(self._context.client), state.feed.execution_id
        with await event_stream.connect(
            transport, execution_id, state.cursor.resume_after
        ) as reply:
            stream = reply.events()
            frames = await (_unless_silent(stream) if state.cursor.resume_after else stream.read())
            while frames:
                had_ended = state.heard_end
                if state.on_frames(frames):
                    self._ring()
                if state.heard_end and not had_ended:
                    return  # the server would leave the connection open
                self._heard.ring()
                while state.timeline.is_full:
                    await self._recorded.next_ring()
                await anyio.lowlevel.checkpoint()  # a flood must leave consumers their turn
                frames = await stream.read()


async def _unless_silent(stream: EventStream) -> list[Frame]:
    """A server that has restarted hides its new events behind our old id, so silence ends it."""
    with anyio.move_on_after(_RESUMED_SILENCE):
        return await stream.read()
    return []


def _after_refusal(error: AgentError, failures: int) -> float:
    cause = error.__cause__
    if isinstance(cause, AgentAPIError) and cause.status in (429, 502, 503, 504):
        return backoff(failures, cause, ceiling=_AFTER_REFUSAL)
    return _AFTER_REFUSAL
