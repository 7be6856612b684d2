"""A load balancer with no affinity, which also counts what passes through it."""

import contextlib
import itertools
import re
from collections import Counter

import aiohttp
from aiohttp import web
from yarl import URL

_PASSED_ON = ("Accept", "Content-Type", "Last-Event-ID")
_ID = re.compile(r"[0-9a-f-]{36}")


class Proxy:
    """Gives each request to the next node that takes a connection. It sends none twice.

    Attributes:
        requests: How many came, by path without its ids.
        sent: The bytes of the replies' bodies, likewise.
    """

    def __init__(self, urls, session):
        self.url = ""
        self.requests, self.sent = Counter(), Counter()
        self._origins = [url.removesuffix("/api") for url in urls]
        self._turn = itertools.count()
        self._session = session

    async def forward(self, request):
        route, body, first = _ID.sub("ID", request.path), await request.read(), next(self._turn)
        self.requests[route] += 1
        headers = {name: request.headers[name] for name in _PASSED_ON if name in request.headers}
        for turn in range(first, first + len(self._origins)):
            url = URL(self._origins[turn % len(self._origins)] + request.raw_path, encoded=True)
            try:
                sending = self._session.request(request.method, url, data=body, headers=headers)
                async with sending as reply:
                    return await self._pass_back(route, request, reply)
            except aiohttp.ClientConnectorError:
                continue
            except (aiohttp.ClientError, ConnectionError):
                break
        return web.Response(status=502, text="Bad gateway")

    async def _pass_back(self, route, request, reply):
        headers = {"Content-Type": reply.headers.get("Content-Type", "text/plain")}
        if reply.content_type != "text/event-stream":
            body = await reply.read()
            self.sent[route] += len(body)
            return web.Response(status=reply.status, body=body, headers=headers)
        response = web.StreamResponse(status=reply.status, headers=headers)
        await response.prepare(request)
        with contextlib.suppress(aiohttp.ClientError, ConnectionError):
            async for chunk in reply.content.iter_any():
                self.sent[route] += len(chunk)
                await response.write(chunk)
        return response


@contextlib.asynccontextmanager
async def round_robin(urls):
    connector, timeout = aiohttp.TCPConnector(limit=0), aiohttp.ClientTimeout()
    async with aiohttp.ClientSession(connector=connector, timeout=timeout) as session:
        proxy, app = Proxy(urls, session), web.Application(client_max_size=2**30)
        app.router.add_route("*", "/{path:.*}", proxy.forward)
        runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.1)
        await runner.setup()
        try:
            await web.TCPSite(runner, "127.0.0.1", 0, backlog=4096).start()
            proxy.url = f"http://127.0.0.1:{runner.addresses[0][1]}/api"
            yield proxy
        finally:
            await runner.cleanup()
