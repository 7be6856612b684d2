"""The relay as one service."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Iterable
from typing import Self

import anyio
from aiohttp import web
from yarl import URL

from agentkit_client._conductor.client import AgentClient
from agentkit_client._transport.http import Transport
from agentkit_client._transport.options import HttpOptions
from agentkit_client.errors import DefinitionError, RuntimeClosedError
from agentkit_client.relay._drafts import DraftBoard
from agentkit_client.relay._model_calls import ModelCalls
from agentkit_client.relay._readers import Readers
from agentkit_client.relay._upstreams import transports_for

_LARGEST_REQUEST = 256 * 1024 * 1024  # images travel inside it


class Relay:
    """Stands between Conductor and the model providers during an `async with` block.

    It asks the provider for a stream, passes the pieces on to the run's readers, and hands
    Conductor the whole reply. It holds no key: each call brings Conductor's, and each reader
    brings its own credentials for Conductor.

    Args:
        upstreams: The only servers that it calls. Each is a provider at its public address
            (`"openai"`, `"anthropic"` or `"grok"`), a provider at another (`"openai=URL"`), or a
            bare URL that agents may give as their `base_url`.
        conductor: The server that is asked whether a reader may read a run. Defaults to
            `CONDUCTOR_SERVER_URL`.
        host: The address to listen on.
        port: 0 takes a free one.
        shutdown_grace: Seconds that the model calls under way get on exit. Conductor retries
            those that are then cut.

    Raises:
        DefinitionError: An upstream is not understood, or the port cannot be listened on.
    """

    def __init__(
        self,
        upstreams: Iterable[str],
        *,
        conductor: str | None = None,
        host: str = "127.0.0.1",
        port: int = 8090,
        shutdown_grace: float = 10.0,
    ) -> None:
        self._upstreams = transports_for([upstreams] if isinstance(upstreams, str) else upstreams)
        # Only the address is taken: a login of the relay's own would vouch for every reader.
        api = AgentClient(conductor, auth_key="", auth_secret="").url
        self._conductor = Transport(URL(api), HttpOptions(retries=0))
        self._host, self._port = host, port
        self._shutdown_grace = shutdown_grace
        self._runner: web.AppRunner | None = None
        self._resources = contextlib.AsyncExitStack()

    @property
    def url(self) -> str:
        """The address to give to `AgentRuntime(relay=...)`."""
        if self._runner is None:
            raise RuntimeClosedError("the relay is not open: use it inside `async with`")
        return str(URL.build(scheme="http", host=self._host, port=self._runner.addresses[0][1]))

    async def __aenter__(self) -> Self:
        async with contextlib.AsyncExitStack() as resources:
            for transport in {self._conductor, *self._upstreams.values()}:
                transport.open()
                resources.push_async_callback(transport.close)
            runner = web.AppRunner(
                self._application(),
                access_log=None,
                handler_cancellation=True,  # a call that Conductor gave up stops costing tokens
                # aiohttp waits this long twice, and takes 0 to mean for ever.
                shutdown_timeout=max(self._shutdown_grace / 2, 0.001),
            )
            await runner.setup()
            resources.push_async_callback(runner.cleanup)
            try:
                await web.TCPSite(runner, self._host, self._port, backlog=4096).start()
            except OSError as error:
                where = f"{self._host}:{self._port}"
                raise DefinitionError(f"the relay cannot listen on {where}: {error}") from error
            self._runner, self._resources = runner, resources.pop_all()
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        self._runner = None
        with anyio.CancelScope(shield=True):
            await self._resources.aclose()

    def _application(self) -> web.Application:
        board = DraftBoard()
        readers = Readers(self._conductor, board)

        async def heartbeats(app: web.Application) -> AsyncIterator[None]:
            beating = asyncio.create_task(readers.keep_alive())
            yield
            beating.cancel()
            await asyncio.wait([beating])

        async def dismiss_readers(app: web.Application) -> None:
            readers.dismiss()

        app = web.Application(client_max_size=_LARGEST_REQUEST)
        app.add_routes([*ModelCalls(self._upstreams, board).routes(), *readers.routes()])
        app.router.add_get("/health", _health)
        app.cleanup_ctx.append(heartbeats)
        app.on_shutdown.append(dismiss_readers)
        return app


async def _health(http: web.Request) -> web.Response:
    return web.json_response({"status": "ok"})
