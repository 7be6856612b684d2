"""Passing a request on with its sender's credentials, and a failure back."""

import math

from aiohttp import web

from agentkit_client.errors import AgentAPIError, AgentError

# These describe one connection or one body, and the relay makes its own of each.
_OWN_HEADERS = frozenset(
    {
        "accept",
        "accept-encoding",
        "connection",
        "content-encoding",
        "content-length",
        "content-type",
        "expect",
        "host",
        "keep-alive",
        "proxy-authorization",
        "te",
        "transfer-encoding",
        "upgrade",
    }
)


def headers_of(request: web.Request) -> dict[str, str]:
    return {name: v for name, v in request.headers.items() if name.lower() not in _OWN_HEADERS}


def refusal(status: int, message: str) -> web.Response:
    return web.json_response({"error": {"message": f"relay: {message}"}}, status=status)


def passed_back(error: AgentError) -> web.Response:
    """The other server's status, code and `Retry-After`, so that the caller reacts as to it."""
    if not isinstance(error, AgentAPIError) or error.status < 400:
        return refusal(502, str(error))
    body = {"error": {"message": str(error), "type": error.code}}
    wait = {} if error.retry_after is None else {"Retry-After": str(math.ceil(error.retry_after))}
    return web.json_response(body, status=error.status, headers=wait)
