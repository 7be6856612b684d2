"""An ASGI app on a real socket."""

import contextlib
import socket

import anyio
import uvicorn


@contextlib.asynccontextmanager
async def served(inner, keys):
    """Yields the app's origin, and adds each request's `X-Key` header to `keys`."""

    async def app(scope, receive, send):
        if scope["type"] == "http":
            keys.add(dict(scope["headers"]).get(b"x-key"))
        await inner(scope, receive, send)

    server = uvicorn.Server(uvicorn.Config(app, log_config=None, ws="none"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        async with anyio.create_task_group() as group:
            group.start_soon(server.serve, [listener])
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
            server.should_exit = True
