"""Listening on this machine only."""

from aiohttp import web

HOST = "127.0.0.1"


async def listen(app: web.Application, port: int) -> web.AppRunner:
    """Serve `app` on `port`, or on a free one if that is 0. Clean the runner up to stop."""
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.01, handler_cancellation=True)
    await runner.setup()
    try:
        await web.TCPSite(runner, HOST, port, backlog=4096).start()
    except BaseException:
        await runner.cleanup()
        raise
    return runner
