"""aiohttp-sse-client as a parser of any event stream, kept away from the connection.

Left to itself the library repeats the request when a stream ends, loses error bodies, limits
lines to 512 KiB and logs every event. So it is given a stand-in session whose response holds the
lines that have already arrived.
"""

import contextlib
import logging
import re
from collections.abc import AsyncIterator
from typing import NoReturn, Self

import msgspec
from aiohttp_sse_client.client import EventSource
from yarl import URL

_ORIGIN = "http://agentkit-client.invalid"
_STAND_IN_URL = URL(_ORIGIN)

# The library strips all of a value's leading spaces, where the standard strips one, and all of
# its trailing newlines. A mark at the start of each line of data protects both.
_MARK = "|"
_DATA_FIELD = re.compile(r"^data(?:: ?|(?=\r?$))", re.MULTILINE)
# We time reconnections ourselves, and the library raises on a huge delay and logs a bad one.
_RETRY_LINE = re.compile(r"^retry\b.*\n", re.MULTILINE)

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


class LibraryParser:
    """Parses one stream, a few whole lines at a time."""

    def __init__(self) -> None:
        self._arrived = _ArrivedLines()
        self._source = EventSource(_STAND_IN_URL, session=self._arrived, on_error=_out_of_lines)

    @classmethod
    async def create(cls) -> Self:
        parser = cls()
        await parser._source.connect()
        return parser

    async def parse(self, lines: str) -> list[Frame]:
        marked = _DATA_FIELD.sub(f"data:{_MARK}", _RETRY_LINE.sub("", lines))
        self._arrived.content = _each(marked.encode().split(b"\n")[:-1])
        frames = []
        with contextlib.suppress(_OutOfLinesError):
            async for message in self._source:
                data = message.data.removeprefix(_MARK).replace(f"\n{_MARK}", "\n")
                frames.append(Frame(message.type, data, message.last_event_id))
        return frames


class _OutOfLinesError(Exception):
    """Leaves the library at the point where it would reconnect."""


def _out_of_lines() -> NoReturn:
    raise _OutOfLinesError


class _ArrivedLines:
    """As much of a session and a response as the library touches."""

    status = 200
    content_type = "text/event-stream"
    real_url = _STAND_IN_URL
    content: AsyncIterator[bytes]

    async def request(self, *args: object, **kwargs: object) -> Self:
        return self


async def _each(lines: list[bytes]) -> AsyncIterator[bytes]:
    for line in lines:
        yield line
