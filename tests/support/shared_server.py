"""One Conductor for many test runs, which saves each of them its 30 s start.

Run `python -m tests.support.shared_server` and export the variable that it prints. Given arguments,
it runs Python on them with that variable set, and then stops. With `--postgres` before them, the
server is on PostgreSQL, with stock settings but for the message queue, skills and threads.

The server hands workers no provider's key, so each test run calls its own scripted model. For
`on_server` agents it has one address, where a switchboard asks every test run's model.
"""

import asyncio
import contextlib
import os
import signal
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import aiohttp
import anyio
from aiohttp import web
from aiohttp.test_utils import TestServer

from agentkit_client.testing import LocalConductor, ScriptedModel, ServerStartError
from agentkit_client.testing._local_conductor import PROVIDER_VARIABLES, server_providers
from tests.support.postgres import postgres

VARIABLE = "SHARED_CONDUCTOR"
SERVER_ENV = {"CONDUCTOR_SECRET_TEST_TOKEN": "s3cret-token", "SERVER_ONLY": "leaked-from-server"}
NO_PROVIDER_SECRETS = {f"CONDUCTOR_SECRET_{name}": None for name in PROVIDER_VARIABLES}


class Switchboard:
    def __init__(self, session):
        self.session = session
        self.conductor = {}
        self.models = set()

    async def join(self, request):
        self.models.add(await request.text())
        return web.json_response(self.conductor)

    async def forward(self, request):
        """All are asked at once, since a run that waits for a subprocess answers nobody."""
        body = await request.read()
        asked = [asyncio.create_task(self.ask(model, request, body)) for model in self.models]
        try:
            for next_reply in asyncio.as_completed(asked):
                if (reply := await next_reply) is not None:
                    return reply
        finally:
            for each in asked:
                each.cancel()
        return web.json_response({"error": {"message": "no test run has this model"}}, status=404)

    async def ask(self, model, request, body):
        url = model + request.path.removeprefix("/v1")
        headers = {"Content-Type": request.headers["Content-Type"]}
        try:
            async with self.session.post(url, data=body, headers=headers) as reply:
                if reply.status != 404:
                    content, kind = await reply.read(), reply.content_type
                    return web.Response(status=reply.status, body=content, content_type=kind)
        except aiohttp.ClientConnectorError:  # that run has ended
            self.models.discard(model)
        except aiohttp.ClientError:
            pass
        return None


@contextlib.asynccontextmanager
async def joined(board_url):
    async with ScriptedModel() as model:
        async with aiohttp.request("POST", f"{board_url}/join", data=model.url) as reply:
            conductor = await reply.json()
        yield SimpleNamespace(**conductor | {"folder": Path(conductor["folder"])}, model=model)


@contextlib.asynccontextmanager
async def started(settings=None, **env):
    with tempfile.TemporaryDirectory() as folder:
        conductor = LocalConductor([], data_dir=folder, env=SERVER_ENV | env, settings=settings)
        async with conductor:
            yield SimpleNamespace(url=conductor.url, folder=Path(folder), model=conductor.model)


@contextlib.asynccontextmanager
async def started_on_postgres(**env):
    """`LocalConductor` would add more time for scripts.

    It keeps the threads for the server's own model calls, of which tests hold several at once.
    """
    async with (
        postgres() as settings,
        started(settings, CONDUCTOR_SCRIPT_MAX_EXECUTION_SECONDS=None, **env) as server,
    ):
        (server.folder / "postgres.url").write_text(settings["spring.datasource.url"])
        yield server


async def use(board_url, arguments):
    if arguments:
        command, env = [sys.executable, *arguments], os.environ | {VARIABLE: board_url}
        done = await anyio.run_process(command, env=env, stdout=None, stderr=None, check=False)
        return done.returncode
    print(f"export {VARIABLE}={board_url}", flush=True)
    with anyio.open_signal_receiver(signal.SIGINT, signal.SIGTERM) as signals:
        await anext(signals)
    return 0


async def main(start, arguments):
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
        board = Switchboard(session)
        app = web.Application(client_max_size=2**30)
        app.add_routes([web.post("/join", board.join), web.post("/v1/{rest:.*}", board.forward)])
        async with (
            TestServer(app) as server,
            start(
                **NO_PROVIDER_SECRETS, **server_providers(str(server.make_url("/v1")))
            ) as conductor,
        ):
            board.conductor = {"url": conductor.url, "folder": str(conductor.folder)}
            board.conductor["nodes"] = [node.url for node in getattr(conductor, "nodes", ())]
            return await use(str(server.make_url("")), arguments)


def run(start, arguments):
    try:
        sys.exit(anyio.run(main, start, arguments))
    except ServerStartError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    if sys.argv[1:2] == ["--postgres"]:
        run(started_on_postgres, sys.argv[2:])
    else:
        run(started, sys.argv[1:])
