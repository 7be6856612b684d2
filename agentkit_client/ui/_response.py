"""An HTTP response that belongs to no web framework."""

from collections.abc import AsyncIterator
from typing import NamedTuple


class Response(NamedTuple):
    """In the order of Starlette's arguments, so that `StreamingResponse(*response)` sends it."""

    body: AsyncIterator[bytes]
    status: int
    headers: dict[str, str]


class RefusedError(Exception):
    """A request that cannot be served. The browser is shown the message."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def plain(status: int, text: str = "") -> Response:
    async def body() -> AsyncIterator[bytes]:
        if text:
            yield text.encode(errors="replace")

    headers = {"Content-Type": "text/plain; charset=utf-8", "X-Content-Type-Options": "nosniff"}
    return Response(body(), status, headers)


def event_stream(body: AsyncIterator[bytes], headers: dict[str, str]) -> Response:
    unbuffered = {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}
    return Response(body, 200, {"Content-Type": "text/event-stream"} | unbuffered | headers)
