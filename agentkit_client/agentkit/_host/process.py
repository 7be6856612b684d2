"""The host as a process: configured by its environment, stopped by a signal."""

import asyncio
import contextlib
import os
import signal
import sys
import threading
from collections.abc import Mapping

from aiohttp import web
from yarl import URL

from agentkit_client.agentkit._host.app import HOST, create_app
from agentkit_client.agentkit._host.environment import Settings, selected_agent
from agentkit_client.agentkit._host.host import Host
from agentkit_client.errors import DefinitionError

_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_STOPPING = "Stopping once the runs under way have ended; press Ctrl-C to cancel them"
_HURRIED_GRACE = 1.0  # seconds, after a second signal
_LAST_SECOND = 1.0  # between the grace's end and the process's
_KEEP_ALIVE = 75.0  # seconds; past a load balancer's usual 60, so that it is the one to close


def run_host(environ: Mapping[str, str] | None = None) -> None:
    """Serve an agent until SIGTERM or SIGINT, as `python -m agentkit_client.agentkit` does.

    Once it is listening, it prints its URL to standard error. Call it in the main thread.
    If the agent is still busy a second after the shutdown's grace, it ends the process.

    Args:
        environ: The host's variables, such as `AGENTKIT_AGENT_CLASS`; `os.environ` by default.

    Raises:
        AgentError: A variable is missing or wrong, or the agent or the port cannot be opened.
    """
    settings = Settings(os.environ if environ is None else environ)
    mode, limits, address, port = settings.mode, settings.limits, settings.bind_host, settings.port
    origins = settings.items("AGENTKIT_CORS_ORIGINS")
    agent = selected_agent(settings)
    app = create_app(agent, mode, cors_origins=origins, limits=limits)
    with contextlib.closing(_StopSignals(app[HOST])) as signals:
        asyncio.run(_serve(app, address, port, mode, signals))


class _StopSignals:
    """The first signal begins the shutdown, the second hurries it, and the third kills.

    Python's own handlers and a thread are used, since the agent may be blocking the event loop.
    """

    def __init__(self, host: Host) -> None:
        self.received = asyncio.Event()
        self._host = host
        self._count = 0
        self._undo = contextlib.ExitStack()
        for number in _SIGNALS:
            self._undo.callback(signal.signal, number, signal.getsignal(number))

    def close(self) -> None:
        self._undo.close()

    def listen(self) -> None:
        self._loop = asyncio.get_running_loop()
        for number in _SIGNALS:
            signal.signal(number, self._on_signal)

    def _on_signal(self, number: int, frame: object) -> None:
        self._count += 1
        seconds = self._host.limits.shutdown_grace if self._count == 1 else _HURRIED_GRACE
        if self._count > 1:
            for each in _SIGNALS:
                signal.signal(each, signal.SIG_DFL)
        timer = threading.Timer(min(seconds + _LAST_SECOND, threading.TIMEOUT_MAX), _exit_now)
        timer.start()
        self._undo.callback(timer.cancel)
        if not self._loop.is_closed():
            self._loop.call_soon_threadsafe(self._begin, seconds)

    def _begin(self, seconds: float) -> None:
        _say("Stopping now" if self.received.is_set() else _STOPPING)
        self._host.grace.limit_to(seconds)
        self.received.set()


async def _serve(
    app: web.Application, address: str, port: int, mode: str, signals: _StopSignals
) -> None:
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1, keepalive_timeout=_KEEP_ALIVE)
    await runner.setup()
    try:
        signals.listen()
        url = await _listen(runner, address, port)
        _say(f"Serving in {mode} mode on {url}")
        await signals.received.wait()
        # Before the runner's own shutdown, under which open connections could not get their 503.
        await asyncio.gather(app[HOST].stop(), *(site.stop() for site in runner.sites))
    finally:
        await runner.cleanup()


async def _listen(runner: web.AppRunner, address: str, port: int) -> URL:
    try:
        await web.TCPSite(runner, address, port).start()
    except (OSError, UnicodeError) as error:
        raise DefinitionError(f"cannot listen on {address} port {port}: {error}") from error
    return URL.build(scheme="http", host=address, port=runner.addresses[0][1])


def _exit_now() -> None:
    """Nothing else ends a `def` tool on its thread, or code that ignores its cancellation."""
    os.write(2, b"error: the agent was still busy when the shutdown's grace ended\n")
    os._exit(1)


def _say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)
