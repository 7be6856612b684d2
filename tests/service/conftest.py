import os
import socket
import sys

import aiohttp
import anyio
import pytest

from agentkit_client.testing import call, say

REFUND = (
    call("look_up_order", order_id="42"),
    call("refund_order", order_id="42", amount=249),
    say("Your 249.00 is on its way."),
)


class Service:
    """The example under uvicorn, in a process of its own. The test keeps its socket open."""

    def __init__(self, server, listener, root):
        self.url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        self._server = server
        self._listener = listener
        self._root = root
        self._process = None

    async def start(self, steps=REFUND, relay=""):
        self._relay = relay
        self.model = self._server.model.add(steps)
        await self._launch()

    async def restart(self, *, crash):
        await self.stop(crash=crash)
        await self._launch()

    async def stop(self, *, crash=False):
        process, self._process = self._process, None
        if process:
            (process.kill if crash else process.terminate)()
            await process.aclose()

    async def _launch(self):
        descriptor = self._listener.fileno()
        settings = {"CONDUCTOR_SERVER_URL": self._server.url, "SUPPORT_MODEL": self.model}
        settings["AGENTKIT_RELAY_URL"] = self._relay
        self._process = await anyio.open_process(
            [sys.executable, "-m", "uvicorn", "examples.service.app:app", f"--fd={descriptor}"],
            env=os.environ | settings,
            cwd=self._root,
            pass_fds=[descriptor],
            stdout=None,
            stderr=None,
        )
        # The connection waits in the socket's backlog until the lifespan has begun.
        async with aiohttp.request("GET", self.url, raise_for_status=True):
            pass


@pytest.fixture
async def service(server, pytestconfig):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        service = Service(server, listener, pytestconfig.rootpath)
        yield service
        await service.stop()
