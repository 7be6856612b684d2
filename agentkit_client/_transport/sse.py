"""Reading server-sent events from a response."""

import re

import aiohttp

from agentkit_client._transport.failures import NETWORK_ERRORS, connection_error, too_large
from agentkit_client._transport.sse_library import Frame, LibraryParser
from agentkit_client._transport.sse_repair import PastedText
from agentkit_client.errors import AgentConnectionError

__all__ = ["EventStream", "Frame", "FrameParser"]

# How Conductor writes every event, how the providers of models do, and what comes in between.
_PLAIN_FRAME = re.compile(r"id:([0-9]+)\nevent:(\w+)\ndata:(\{.*)\n\n")
_UNNUMBERED_FRAME = re.compile(r"()(?:event: ([\w.]+)\n)?data: (\{.*|\[DONE\])\n\n")
_COMMENTS = re.compile(r"(?::.*\n\n)*")
_BATCH_BYTES = 2**16  # measured: a larger batch costs more for each event
_BLANK_LINE = re.compile(rb"\n\r?\n")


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
        self._pasted = PastedText() if pasted_text else None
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
