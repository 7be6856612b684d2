"""A run's events, as the real server streams them."""

import asyncio
from typing import Any

import msgspec
from aiohttp import web

_REPLAYED = 200  # as many events as the real server keeps
_HEARTBEAT = 15.0


class Stream:
    """A short replay, and then each event as it comes. It stays open after the run has ended."""

    __slots__ = ("_last_id", "_listeners", "_recent")

    def __init__(self) -> None:
        self._listeners: list[asyncio.Queue[bytes]] = []
        self._recent: list[dict[str, Any]] = []
        self._last_id = 0

    def send(self, event: dict[str, Any]) -> None:
        event["id"] = self._last_id = self._last_id + 1
        self._recent.append(event)
        del self._recent[:-_REPLAYED]
        for listener in self._listeners:
            listener.put_nowait(_frame(event))

    async def serve(self, request: web.Request) -> web.StreamResponse:
        after, listener = int(request.headers.get("Last-Event-ID", 0)), asyncio.Queue[bytes]()
        replay = (_frame(event) for event in self._recent if event["id"] > after)
        listener.put_nowait(b":connected\n\n" + b"".join(replay))
        self._listeners.append(listener)
        try:
            response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
            await response.prepare(request)
            while True:
                await response.write(await _next_frame(listener))
        finally:
            self._listeners.remove(listener)


def _frame(event: dict[str, Any]) -> bytes:
    data = msgspec.json.encode(event)
    return b"id:%d\nevent:%s\ndata:%s\n\n" % (event["id"], event["type"].encode(), data)


async def _next_frame(listener: asyncio.Queue[bytes]) -> bytes:
    try:
        async with asyncio.timeout(_HEARTBEAT):
            return await listener.get()
    except TimeoutError:
        return b":heartbeat\n\n"
