"""What a caller is sent: a turn's events, one by one or all at the end, or an error."""

import contextlib
import logging
from abc import ABC, abstractmethod
from collections.abc import Awaitable
from http import HTTPStatus

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler

FAILURE_TYPE = "InvocationError"
FAILURE_MESSAGE = "the agent failed; the runtime's log has the cause"

logger = logging.getLogger("agentkit_client")

_TYPES = {413: "PayloadTooLarge", 500: FAILURE_TYPE}

_STREAM_HEADERS = {
    "Content-Type": "text/event-stream; charset=utf-8",
    "Cache-Control": "no-cache",
    "X-Accel-Buffering": "no",  # or nginx would hold the events back
}


class RefusalError(Exception):
    """An error whose message is fit for the caller. Every other one is redacted."""

    def __init__(self, status: int, message: str, kind: str | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.kind = kind or _TYPES.get(status) or HTTPStatus(status).phrase.replace(" ", "")

    @property
    def body(self) -> bytes:
        return msgspec.json.encode({"error": {"type": self.kind, "message": str(self)}})


def as_refusal(error: Exception) -> RefusalError:
    if isinstance(error, RefusalError):
        return error
    logger.error("an invocation failed", exc_info=error)
    return RefusalError(500, FAILURE_MESSAGE)


def error_reply(refusal: RefusalError) -> web.Response:
    reply = web.Response(status=refusal.status, body=refusal.body, content_type="application/json")
    if refusal.status in (408, 503):  # a new connection may also reach another replica
        reply.force_close()
    return reply


@web.middleware
async def reply_to_errors(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except web.HTTPException:
        raise  # the router's, or that of a route which the application's owner added
    except Exception as error:
        return error_reply(as_refusal(error))


def json_reply(value: object) -> web.Response:
    return web.Response(body=msgspec.json.encode(value), content_type="application/json")


class TurnReply(ABC):
    """Where a turn's events go."""

    def __init__(self, request: web.Request) -> None:
        self._request = request

    def is_connected(self) -> bool:
        transport = self._request.transport
        return transport is not None and not transport.is_closing()

    @abstractmethod
    async def begin(self) -> None:
        """The agent has accepted the turn."""

    @abstractmethod
    async def send(self, encoded: bytes) -> None: ...


class CollectedReply(TurnReply):
    """Keeps the events for one reply."""

    def __init__(self, request: web.Request) -> None:
        super().__init__(request)
        self.events: list[msgspec.Raw] = []

    async def begin(self) -> None:
        """The status is not known until the end."""

    async def send(self, encoded: bytes) -> None:
        self.events.append(msgspec.Raw(encoded))


class StreamedReply(TurnReply):
    """Sends each event at once."""

    def __init__(self, request: web.Request) -> None:
        super().__init__(request)
        self._response = web.StreamResponse(headers=_STREAM_HEADERS)

    async def begin(self) -> None:
        await self._write(b": connected\n\n")

    async def send(self, encoded: bytes) -> None:
        await self._write(b"data: %s\n\n" % encoded)

    async def finish(self, running: Awaitable[object]) -> web.StreamResponse:
        """A failure is an error status until the stream has begun, and its last frame after."""
        try:
            await running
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
