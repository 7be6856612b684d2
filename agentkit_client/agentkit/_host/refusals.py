"""Error replies, all in the contract's one shape."""

import logging
from http import HTTPStatus

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler

FAILURE_TYPE = "InvocationError"
FAILURE_MESSAGE = "the agent failed; the runtime's log has the cause"

logger = logging.getLogger("agentkit_client")

_TYPES = {413: "PayloadTooLarge", 500: FAILURE_TYPE}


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
    return web.Response(status=refusal.status, body=refusal.body, content_type="application/json")


@web.middleware
async def reply_to_errors(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except web.HTTPException:
        raise  # the router's, or that of a route which the application's owner added
    except Exception as error:
        return error_reply(as_refusal(error))
