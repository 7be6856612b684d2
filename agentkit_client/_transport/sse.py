"""Reading server-sent events from a response."""

import contextlib
import logging
import re
from collections.abc import AsyncIterator
from typing import NoReturn, Self

import aiohttp
import msgspec
from aiohttp_sse_client.client import EventSource
from yarl import URL

from agentkit_client._transport.failures import NETWORK_ERRORS, connection_error, too_large
from agentkit_client.errors import AgentConnectionError

# How Conductor writes every event, how the providers of models do, and what comes in between.
_PLAIN_FRAME = re.compile(r"id:([0-9]+)\nevent:(\w+)\ndata:(\{.*)\n\n")
_UNNUMBERED_FRAME = re.compile(r"()(?:event: ([\w.]+)\n)?data: (\{.*|\[DONE\])\n\n")
_COMMENTS = re.compile(r"(?::.*\n\n)*")
_BATCH_BYTES = 2**16  # measured: a larger batch costs more for each event
_BLANK_LINE = re.compile(rb"\n\r?\n")

_FIELDS = ("data:", "event:", "id:", "retry:", ":")
_JSON_EVENT = re.compile(r'data: ?\{".*\}\r?')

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


class EventStream:
    """Reads one response's events in batches. A cancelled `read` loses nothing."""

    def __init__(self, response: aiohttp.ClientResponse, what: str, parser: "FrameParser") -> None:
        self._response = response
        self._what = what
        self._parser = parser

    async def read(self) -> list[Frame]:
        """The next events, or none once the server has ended the stream between two events."""
        while chunk := await self._read_chunk():
            if frames := await self._parser.feed(chunk):
                return frames
        if self._parser.is_inside_event:
            raise AgentConnectionError(f"{self._what} ended inside an event", maybe_applied=True)
        return []

    async def _read_chunk(self) -> bytes:
        try:
            return await self._response.content.read(_BATCH_BYTES)
        except NETWORK_ERRORS as error:
            raise connection_error(self._what, error) from None


class FrameParser:
    """Turns a stream's bytes into frames, wherever the network cut them. No I/O.

    Events in a plain form are split off in bulk. All others go through the library.
    """

    def __init__(self, what: str, limit: int, *, pasted_text: bool = False) -> None:
        self._what = what
        self._limit = limit
        self._pasted = _PastedText() if pasted_text else None
        self._library: LibraryParser | None = None
        self._id_unknown_to_library: str | None = None
        self._unfinished = bytearray()
        self._encoding = "utf-8-sig"  # only the stream's start may have a byte order mark

    @property
    def is_inside_event(self) -> bool:
        return bool(self._unfinished)

    async def feed(self, chunk: bytes) -> list[Frame]:
        """The events that `chunk` completes. It never suspends; the library's API is async."""
        if not (text := self._whole_events(chunk)):
            return []
        if self._pasted:
            text = self._pasted.repair(text)
        if (frames := _plain_frames(text, _PLAIN_FRAME)) is not None:
            if frames:
                self._id_unknown_to_library = frames[-1].id
            return frames
        has_no_id = self._library is None and self._id_unknown_to_library is None
        if has_no_id and (frames := _plain_frames(text, _UNNUMBERED_FRAME)) is not None:
            return frames
        if self._id_unknown_to_library is not None:
            text = f"id:{self._id_unknown_to_library}\n{text}"
            self._id_unknown_to_library = None
        self._library = self._library or await LibraryParser.create()
        return await self._library.parse(text)

    def _whole_events(self, chunk: bytes) -> str:
        """All that has arrived up to the last blank line. The rest waits for more."""
        # A blank line may begin in the bytes before the chunk; an event begins on a new line.
        before = (b"\n" + self._unfinished[-2:])[-2:]
        end = _after_last_blank_line(before + chunk) - len(before)
        whole = b""
        if end > 0:
            whole = b"".join((self._unfinished, chunk[:end]))
            self._unfinished = bytearray(chunk[end:])
        else:
            self._unfinished += chunk
        if len(self._unfinished) > self._limit or (
            len(whole) > self._limit and max(map(len, _BLANK_LINE.split(whole))) > self._limit
        ):
            raise too_large(self._what, self._limit)
        return self._decode(whole) if whole else ""

    def _decode(self, events: bytes) -> str:
        encoding, self._encoding = self._encoding, "utf-8"
        try:
            return events.decode(encoding)
        except UnicodeDecodeError:
            raise AgentConnectionError(f"{self._what} is not UTF-8", maybe_applied=True) from None


def _after_last_blank_line(data: bytes) -> int:
    """The position after it, or 0 if there is none."""
    end = found + 2 if (found := data.rfind(b"\n\n")) >= 0 else 0
    return found + 3 if (found := data.rfind(b"\n\r\n", max(end - 1, 0))) >= 0 else end


def _plain_frames(text: str, form: re.Pattern[str]) -> list[Frame] | None:
    """The frames of `text`, or `None` if it holds anything but plain frames and comments."""
    parts = form.split(text)
    if "\r" in text or not all(map(_COMMENTS.fullmatch, filter(None, parts[::4]))):
        return None
    return list(map(Frame, parts[2::4], parts[3::4], parts[1::4]))


class _PastedText:
    """Repairs the stream of a server that pastes text after `data: `, newlines and all.

    AgentKit's simple app does that with each string that its handler yields. By the standard, what
    follows such a newline is an unknown field, and is dropped. So stray lines are rewritten as
    data. A line of text that reads as a field still counts as one.
    """

    def __init__(self) -> None:
        self._is_inside_event = False
        self._has_data = False
        self._after_text = False

    def repair(self, lines: str) -> str:
        return "".join(map(self._repair_line, lines.split("\n")[:-1]))

    def _repair_line(self, line: str) -> str:
        if line in ("", "\r"):
            is_spare = not self._is_inside_event
            self._is_inside_event = self._has_data = False
            # Two empty lines of data make one newline.
            return "data:\ndata:\n\n" if is_spare and self._after_text else "\n"
        self._is_inside_event = True
        if line.startswith("data:"):
            self._has_data, self._after_text = True, not _JSON_EVENT.fullmatch(line)
        if line.startswith(_FIELDS) or not self._after_text:
            return f"{line}\n"
        # Without data before it, the blank line that seemed to end the last event was text too.
        paragraph_break = "" if self._has_data else "data:\ndata:\n"
        self._has_data = True
        return f"{paragraph_break}data: {line}\n"


class LibraryParser:
    """aiohttp-sse-client as the parser of one stream, a few whole lines at a time.

    Left to itself the library repeats the request when a stream ends, loses error bodies, limits
    lines to 512 KiB and logs every event. So it is kept away from the connection, and given a
    stand-in session whose response holds the lines that have already arrived.
    """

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
