"""A proxy in front of any server, for faults on the real one."""

import contextlib

import aiohttp
from aiohttp import web
from aiohttp.test_utils import TestServer


async def pass_on(server, request):
    url = server.url.removesuffix("/api") + request.raw_path
    headers, body = {"Content-Type": "application/json"}, await request.read()
    async with aiohttp.request(request.method, url, data=body, headers=headers) as reply:
        return web.Response(status=reply.status, body=await reply.read())


@contextlib.asynccontextmanager
async def gateway(server, routes=()):
    """The URL of a proxy that refuses streams, serves `routes` itself and passes on the rest."""

    async def refuse(request):
        return web.Response(status=501, text="No streaming here")

    async def relay(request):
        return await pass_on(server, request)

    app = web.Application()
    app.add_routes([web.get("/api/agent/stream/{id}", refuse), *routes])
    app.router.add_route("*", "/{path:.*}", relay)
    async with TestServer(app) as proxy:
        yield str(proxy.make_url("/"))
