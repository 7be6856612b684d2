"""The two ways in which a turn's events reach a caller: one by one, or all at the end."""

import contextlib
from collections.abc import Awaitable

import msgspec
from aiohttp import web

from agentkit_client.agentkit._host.refusals import RefusalError, as_refusal

_STREAM_HEADERS = {
    "Content-Type": "text/event-stream; charset=utf-8",
    "Cache-Control": "no-cache",
    "X-Accel-Buffering": "no",  # or nginx would hold the events back
}


def json_reply(value: object) -> web.Response:
    return web.Response(body=msgspec.json.encode(value), content_type="application/json")


class _Caller:
    def __init__(self, request: web.Request) -> None:
        self._request = request

    def is_connected(self) -> bool:
        transport = self._request.transport
        return transport is not None and not transport.is_closing()


class Collector(_Caller):
    """Keeps the events for one reply."""

    def __init__(self, request: web.Request) -> None:
        super().__init__(request)
        self.events: list[msgspec.Raw] = []

    async def begin(self) -> None:
        """The status is not known until the end."""

    async def send(self, encoded: bytes) -> None:
        self.events.append(msgspec.Raw(encoded))


class Streamer(_Caller):
    """Sends each event at once."""

    def __init__(self, request: web.Request) -> None:
        super().__init__(request)
        self._response = web.StreamResponse(headers=_STREAM_HEADERS)

    async def begin(self) -> None:
        await self._write(b": connected\n\n")

    async def send(self, encoded: bytes) -> None:
        await self._write(b"data: %s\n\n" % encoded)

    async def reply(self, playing: Awaitable[object]) -> web.StreamResponse:
        """A failure is an error status until the stream has begun, and its last frame after."""
        try:
            await playing
        except Exception as error:
            if not self._response.prepared:
                raise
            with contextlib.suppress(RefusalError):
                await self._write(b"event: error\ndata: %s\n\n" % as_refusal(error).body)
        return self._response

    async def _write(self, frame: bytes) -> None:
        try:
            await self._response.prepare(self._request)
            await self._response.write(frame)
        except ConnectionError:
            raise RefusalError(500, "the caller has gone") from None
