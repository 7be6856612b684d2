"""Server-sent events: aiohttp-sse-client parses, and is kept away from the connection.

Left to itself the library repeats the request when a stream ends, loses error bodies, limits
lines to 512 KiB and logs every event. So it is given a stand-in session whose response holds the
lines that have already arrived.
"""

import contextlib
import logging
from collections.abc import AsyncIterator
from typing import NoReturn, Self

import aiohttp
import msgspec
from aiohttp_sse_client.client import EventSource
from yarl import URL

from agentkit_client._transport.failures import NETWORK_ERRORS, connection_error, too_large
from agentkit_client.errors import AgentConnectionError

_ORIGIN = "http://agentkit-client.invalid"
_STAND_IN_URL = URL(_ORIGIN)

# Drops the library's log of our events, and leaves its other users alone.
logging.getLogger(EventSource.__module__).addFilter(
    lambda record: getattr(record.msg, "origin", None) != _ORIGIN
)


class Frame(msgspec.Struct, gc=False):
    """One event. `id` is the last one that the stream named, or empty."""

    event: str | None
    data: str
    id: str

    def __repr__(self) -> str:
        return f"Frame(event={self.event!r}, id={self.id!r}, ...)"


class EventStream:
    """Reads one response's events in batches. A cancelled `read` loses nothing."""

    def __init__(self, response: aiohttp.ClientResponse, what: str, limit: int) -> None:
        self._response = response
        self._what = what
        self._limit = limit
        self._arrived = _ArrivedLines()
        self._parser: EventSource | None = None
        self._unfinished_line: list[bytes] = []
        self._unfinished_bytes = 0

    async def read(self) -> list[Frame]:
        """The next events, or none once the server has ended the stream between two events."""
        while chunk := await self._read_chunk():
            if frames := await self._parse(chunk):
                return frames
        if self._unfinished_bytes:
            raise AgentConnectionError(f"{self._what} ended inside an event", maybe_applied=True)
        return []

    async def _read_chunk(self) -> bytes:
        try:
            return await self._response.content.readany()
        except NETWORK_ERRORS as error:
            raise connection_error(self._what, error) from error

    async def _parse(self, chunk: bytes) -> list[Frame]:
        self._arrived.content = _each(self._whole_lines(chunk))
        if self._parser is None:
            self._parser = EventSource(_STAND_IN_URL, session=self._arrived, on_error=_out_of_lines)
            await self._parser.connect()
        frames = []
        try:
            with contextlib.suppress(_OutOfLinesError):
                async for message in self._parser:
                    frames.append(Frame(message.type, message.data, message.last_event_id))
        except UnicodeDecodeError:
            raise AgentConnectionError(f"{self._what} is not UTF-8", maybe_applied=True) from None
        return frames

    def _whole_lines(self, chunk: bytes) -> list[bytes]:
        *lines, rest = chunk.split(b"\n")
        size = self._unfinished_bytes
        if lines and self._unfinished_line:
            size -= sum(map(len, self._unfinished_line))
            lines[0] = b"".join([*self._unfinished_line, lines[0]])
            self._unfinished_line.clear()
        for line in lines:
            size = size + len(line) if line and line != b"\r" else 0
            if size > self._limit:
                break
        if rest:
            self._unfinished_line.append(rest)
        self._unfinished_bytes = size + len(rest)
        if self._unfinished_bytes > self._limit:
            raise too_large(self._what, self._limit)
        return lines


class _OutOfLinesError(Exception):
    """Leaves the parser at the point where it would reconnect; it keeps any half-read event."""


def _out_of_lines() -> NoReturn:
    raise _OutOfLinesError


class _ArrivedLines:
    """As much of a session and a response as the parser touches."""

    status = 200
    content_type = "text/event-stream"
    real_url = _STAND_IN_URL
    content: AsyncIterator[bytes]

    async def request(self, *args: object, **kwargs: object) -> Self:
        return self


async def _each(lines: list[bytes]) -> AsyncIterator[bytes]:
    for line in lines:
        yield line
