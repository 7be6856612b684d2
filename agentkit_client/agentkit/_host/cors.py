"""Which web pages may call the host."""

from collections.abc import Iterable

from aiohttp import web
from aiohttp.typedefs import Handler
from yarl import URL

from agentkit_client.agentkit._host.replies import RefusalError, error_reply
from agentkit_client.errors import DefinitionError


class Cors:
    """Other pages are refused outright: a browser sends a plain POST without asking first."""

    def __init__(self, origins: Iterable[str] | str) -> None:
        given = origins.split(",") if isinstance(origins, str) else origins
        self._origins = {_as_browsers_send(origin.strip()) for origin in given if origin.strip()}

    @web.middleware
    async def guard(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        origin = request.headers.get("Origin")
        if origin is None or origin.partition("://")[2] == request.host:
            return await handler(request)
        if not self._allows(origin):
            return error_reply(RefusalError(403, "this origin is not among the CORS origins"))
        if request.method != "OPTIONS":
            return await handler(request)
        asked_for = request.headers.get("Access-Control-Request-Headers", "")
        headers = {
            "Access-Control-Allow-Methods": "GET, POST, DELETE",
            "Access-Control-Allow-Headers": asked_for,
        }
        return web.Response(status=204, headers=headers)

    async def add_headers(self, request: web.Request, response: web.StreamResponse) -> None:
        response.headers.add("Vary", "Origin")
        if (origin := request.headers.get("Origin")) and self._allows(origin):
            response.headers["Access-Control-Allow-Origin"] = origin

    def _allows(self, origin: str) -> bool:
        return origin in self._origins or "*" in self._origins


def _as_browsers_send(origin: str) -> str:
    if origin == "*":
        return origin
    try:
        url = URL(origin)
        if url.scheme and url.host and url.path == "/" and "*" not in url.host:
            return str(url.origin())
    except ValueError:
        pass
    raise DefinitionError(f"the CORS origin {origin!r} must be * or look like https://host[:port]")
