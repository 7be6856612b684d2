"""Faults for the stub that answer with given bytes."""

import asyncio

import msgspec
from aiohttp import web


def json_reply(body, status=200):
    async def fault(request, handler):
        return web.json_response(body, status=status)

    return fault


def spy(seen):
    """Lets requests pass, and adds each with its body to `seen`."""

    async def fault(request, handler):
        seen.append((request, await request.read()))
        return await handler(request)

    return fault


def frame(event_id, kind, **fields):
    data = msgspec.json.encode({"id": event_id, "type": kind, **fields})
    return b"id:%d\nevent:%s\ndata:%s\n\n" % (event_id, kind.encode(), data)


def thought(event_id, text):
    return frame(event_id, "thinking", content=text)


def sse(*chunks, then=None):
    """Streams `chunks`, any of which may be a function to await; then awaits `then`, and closes."""

    async def fault(request, handler):
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        for chunk in chunks:
            await (chunk() if callable(chunk) else response.write(chunk))
        if then:
            await then(response)
        return response

    return fault


async def silence(response):
    await asyncio.Future()


async def heartbeats(response):
    while True:
        await response.write(b":heartbeat\n\n")
        await asyncio.sleep(0.05)
