"""Conductor's event stream: opening it, decoding it and dropping what it repeats."""

from collections.abc import AsyncGenerator, Sequence

import anyio
import msgspec

from agentkit_client._transport import retry
from agentkit_client._transport.failures import DECODING_ERRORS
from agentkit_client._transport.http import Reply, Request, Transport
from agentkit_client._transport.sse import Frame
from agentkit_client._transport.urls import segment
from agentkit_client.errors import (
    AgentAPIError,
    AgentAuthError,
    AgentConnectionError,
    AgentNotFoundError,
    DefinitionError,
    SSEUnavailableError,
)
from agentkit_client.wire import ServerEvent

_IDLE_TIMEOUT = 50.0  # three missed heartbeats
_REMEMBERED = 10_000  # fifty times what the server can replay

_decode = msgspec.json.Decoder(ServerEvent).decode


class StreamCursor:
    """Which events have been seen, and where to resume. No I/O.

    Ids alone cannot tell: they come out of order, and start again when the server does.
    """

    def __init__(self, resume_after: int = 0) -> None:
        self.resume_after = resume_after
        self._seen: set[int] = set()
        self._seen_before: set[int] = set()
        self._ahead: set[int] = set()

    def fresh(self, frames: Sequence[Frame]) -> list[ServerEvent]:
        """The events not seen before."""
        events = []
        for frame in frames:
            try:
                event = _decode(data := frame.data)
            except DECODING_ERRORS:
                continue  # not an event of this API; what matters is in the record too
            event.type = event.type or frame.event or ""
            if event.id is None and frame.id.isdecimal():
                event.id = int(frame.id)
            if event.id is None or self._is_new(event.id, data):
                events.append(event)
        return events

    def rewind(self) -> None:
        """Ask for everything next time: after a restart, a stale id would hide new events."""
        self.resume_after = 0
        self._ahead.clear()

    def _is_new(self, event_id: int, data: str) -> bool:
        fingerprint = hash(data) ^ event_id
        is_new = fingerprint not in self._seen and fingerprint not in self._seen_before
        if is_new:
            self._seen.add(fingerprint)
            if len(self._seen) > _REMEMBERED:
                self._seen, self._seen_before = set(), self._seen
            if event_id <= self.resume_after:
                self.rewind()
        # Resume only past an unbroken series, so that an overtaken event is not skipped.
        if event_id == self.resume_after + 1:
            self.resume_after = event_id
            while self._ahead and self.resume_after + 1 in self._ahead:
                self.resume_after += 1
                self._ahead.remove(self.resume_after)
        elif self.resume_after < event_id < self.resume_after + _REMEMBERED:
            self._ahead.add(event_id)
        return is_new


def is_final(event: ServerEvent, execution_id: str) -> bool:
    """Whether `event` says that the run is over. It may be an old one, so this proves nothing."""
    ends = event.type == "done" or (event.type == "error" and event.tool_name == "workflow")
    return ends and event.execution_id in (execution_id, None)


async def connect(transport: Transport, execution_id: str, resume_after: int) -> Reply:
    headers = {"Accept": "text/event-stream", "Accept-Encoding": "identity"}
    if resume_after:
        headers["Last-Event-ID"] = str(resume_after)
    request = Request("GET", f"/agent/stream/{segment(execution_id)}", headers=headers)
    try:
        reply = await transport.hold(request, idle_timeout=_IDLE_TIMEOUT)
    except AgentAPIError as error:
        # A missing run is named in the server's message; a missing route at most in its path.
        unknown_run = isinstance(error, AgentNotFoundError) and f" {execution_id}" in str(error)
        if unknown_run or isinstance(error, AgentAuthError):
            raise
        raise SSEUnavailableError(f"streaming is refused: {error}") from error
    if reply.is_event_stream:
        return reply
    with reply:
        raise SSEUnavailableError(f"{transport.url} did not answer with an event stream")


async def follow(
    transport: Transport, execution_id: str, last_event_id: int | str | None
) -> AsyncGenerator[ServerEvent, None]:
    if not str(last_event_id or 0).strip().isdecimal():
        raise DefinitionError(f"last_event_id {last_event_id!r} is not an event's number")
    cursor, failures = StreamCursor(int(last_event_id or 0)), 0
    while True:
        try:
            with await connect(transport, execution_id, cursor.resume_after) as reply:
                stream = reply.events()
                while frames := await stream.read():
                    for event in cursor.fresh(frames):
                        failures = 0
                        yield event
                        if is_final(event, execution_id):
                            return
            raise AgentConnectionError(
                f"the stream of run {execution_id} closed before its end", maybe_applied=True
            )
        except AgentConnectionError:
            failures += 1
            if failures > transport.options.retries:
                raise
        await anyio.sleep(retry.backoff(failures))
