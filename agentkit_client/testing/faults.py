"""What can go wrong between a client and its server, for `StubServer.inject`."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from typing import TypeAlias

from aiohttp import web
from aiohttp.typedefs import Handler

__all__ = ["Fault", "cut", "delay", "lost_reply", "mute", "reset", "status"]

Fault: TypeAlias = Callable[[web.Request, Handler], Awaitable[web.StreamResponse]]
"""An aiohttp middleware: it gets the request, and the handler that would have answered it."""


def status(code: int, *, retry_after: float | None = None) -> Fault:
    """A gateway answers with an HTML error page; the server never sees the request."""

    async def fault(request: web.Request, handler: Handler) -> web.StreamResponse:
        headers = {} if retry_after is None else {"Retry-After": f"{retry_after:g}"}
        page = f"<html><body><h1>{code}</h1></body></html>"
        return web.Response(status=code, text=page, content_type="text/html", headers=headers)

    return fault


def reset() -> Fault:
    """The connection drops before the server acts."""

    async def fault(request: web.Request, handler: Handler) -> web.StreamResponse:
        return _hang_up(request)

    return fault


def lost_reply() -> Fault:
    """The server acts, and the connection drops in place of its reply."""

    async def fault(request: web.Request, handler: Handler) -> web.StreamResponse:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(0 if _wants_stream(request) else None):
                await handler(request)
        return _hang_up(request)

    return fault


def cut(*, after: float = 0.05) -> Fault:
    """The server acts, and half of its reply arrives. A stream is cut `after` some seconds."""

    async def fault(request: web.Request, handler: Handler) -> web.StreamResponse:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(after if _wants_stream(request) else None):
                reply = await handler(request)
            if isinstance(reply, web.Response) and isinstance(reply.body, bytes):
                reply.body = reply.body[: len(reply.body) // 2]
            return reply
        return _hang_up(request)

    return fault


def delay(seconds: float) -> Fault:
    """The request is held up on its way to the server."""

    async def fault(request: web.Request, handler: Handler) -> web.StreamResponse:
        await asyncio.sleep(seconds)
        return await handler(request)

    return fault


def mute() -> Fault:
    """The connection stays open, and not a byte comes back."""

    async def fault(request: web.Request, handler: Handler) -> web.StreamResponse:
        return await asyncio.Future[web.StreamResponse]()

    return fault


def _wants_stream(request: web.Request) -> bool:
    return "/agent/stream/" in request.path


def _hang_up(request: web.Request) -> web.StreamResponse:
    if request.transport is not None:
        request.transport.abort()
    return web.Response()
