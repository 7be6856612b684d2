"""The host as a process: configured by its environment, stopped by a signal."""

import asyncio
import os
import signal
import sys
from collections.abc import Mapping

import anyio
from aiohttp import web
from yarl import URL

from agentkit_client.agentkit._host.app import create_app
from agentkit_client.agentkit._host.loading import selected_agent
from agentkit_client.agentkit._host.settings import Settings
from agentkit_client.errors import DefinitionError


def run_host(environ: Mapping[str, str] | None = None) -> None:
    """Serve an agent until SIGTERM or SIGINT, as `python -m agentkit_client.agentkit` does.

    Once it is listening, it prints its URL to standard error. Call it in the main thread.

    Args:
        environ: The host's variables, such as `AGENTKIT_AGENT_CLASS`; `os.environ` by default.

    Raises:
        AgentError: A variable is missing or wrong, or the agent or the port cannot be opened.
    """
    settings = Settings(os.environ if environ is None else environ)
    mode, limits, address, port = settings.mode, settings.limits, settings.bind_host, settings.port
    origins = settings.items("AGENTKIT_CORS_ORIGINS")
    app = create_app(selected_agent(settings), mode, cors_origins=origins, limits=limits)
    asyncio.run(_serve(app, address, port, mode))


async def _serve(app: web.Application, address: str, port: int, mode: str) -> None:
    # The application drains by itself, so all that is left to wait for is the last writes.
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1.0)
    await runner.setup()
    with anyio.open_signal_receiver(signal.SIGTERM, signal.SIGINT) as signals:
        try:
            url = await _listen(runner, address, port)
            print(f"Serving in {mode} mode on {url}", file=sys.stderr, flush=True)
            await anext(signals)
            print("Stopping once the runs under way have ended", file=sys.stderr, flush=True)
        finally:
            await runner.cleanup()


async def _listen(runner: web.AppRunner, address: str, port: int) -> URL:
    try:
        await web.TCPSite(runner, address, port).start()
    except (OSError, UnicodeError) as error:
        raise DefinitionError(f"cannot listen on {address} port {port}: {error}") from error
    return URL.build(scheme="http", host=address, port=runner.addresses[0][1])
