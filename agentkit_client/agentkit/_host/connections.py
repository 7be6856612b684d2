"""Closes the connections that aiohttp would leave open."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from dataclasses import dataclass

from aiohttp import web
from aiohttp.abc import AbstractStreamWriter
from aiohttp.typedefs import Handler

from agentkit_client.agentkit._host.deadlines import Grace
from agentkit_client.agentkit._host.replies import logger

_LOOK_EVERY = 0.25  # seconds


@dataclass
class _Progress:
    """How much of a connection's latest reply had left this process, and since when."""

    writer: AbstractStreamWriter
    since: float
    sent: int = 0


class Connections:
    """Drops callers that stop reading, since aiohttp's writes have no timeout."""

    def __init__(self, timeout: float, grace: Grace) -> None:
        self._timeout = timeout
        self._grace = grace
        self._open: dict[web.RequestHandler, _Progress] = {}

    def install(self, app: web.Application) -> None:
        @web.middleware
        async def track(request: web.Request, handler: Handler) -> web.StreamResponse:
            self._track(request)
            return await handler(request)

        app.middlewares.insert(0, track)
        app.cleanup_ctx.append(self._watching)

    def _track(self, request: web.Request) -> None:
        connection = request.protocol
        if connection not in self._open:
            # When it shuts down, aiohttp stops reading idle connections and leaves them open.
            request.task.add_done_callback(lambda task: _close(connection))
        self._open[connection] = _Progress(request.writer, asyncio.get_running_loop().time())

    async def _watching(self, app: web.Application) -> AsyncIterator[None]:
        watching = asyncio.create_task(self._watch())
        yield
        watching.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await watching

    async def _watch(self) -> None:
        while True:
            await asyncio.sleep(_LOOK_EVERY)
            now = asyncio.get_running_loop().time()
            for connection, progress in list(self._open.items()):
                if connection.transport is None:
                    del self._open[connection]
                else:
                    self._look(connection.transport, progress, now)

    def _look(self, transport: asyncio.Transport, progress: _Progress, now: float) -> None:
        unsent = transport.get_write_buffer_size()
        sent = progress.writer.output_size - unsent
        if not unsent or sent != progress.sent:
            progress.sent, progress.since = sent, now
        elif now - progress.since >= self._timeout:
            logger.warning("a caller read nothing for %g s, and was dropped", self._timeout)
            transport.abort()
        if now > self._grace.ends + _LOOK_EVERY:  # late enough for a cancelled turn's last frame
            transport.abort()


def _close(connection: web.RequestHandler) -> None:
    if connection.transport is not None and not connection.transport.is_closing():
        connection.transport.close()
