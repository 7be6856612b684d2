import os
import socket
import sqlite3
import sys
import uuid
from contextlib import closing

import aiohttp
import anyio
import pytest

from agentkit_client.testing import call, say

PASSWORD = "open sesame"
REFUND = (
    call("look_up_order", order_id="42"),
    call("refund_order", order_id="42", amount=249),
    say("Your 249.00 is on its way."),
)


class Service:
    """The example under uvicorn, in a process of its own. The test keeps its socket open."""

    def __init__(self, server, listener, root, folder):
        self.url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        self._server = server
        self._listener = listener
        self._root = root
        self._folder = folder
        self._namespace = f"service-{uuid.uuid4().hex[:8]}"
        self._process = None

    async def start(self, steps=REFUND):
        self.model = self._server.model.add(steps)
        await self._launch()

    @property
    def paid(self):
        with closing(sqlite3.connect(self._folder / "orders.db")) as orders:
            return [cents / 100 for (cents,) in orders.execute("SELECT cents FROM refunds")]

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
        settings |= {"AGENTKIT_NAMESPACE": self._namespace, "STAFF_PASSWORD": PASSWORD}
        settings["PYTHONPATH"] = str(self._root)
        self._process = await anyio.open_process(
            [sys.executable, "-m", "uvicorn", "examples.service.app:app", f"--fd={descriptor}"],
            env=os.environ | settings,
            cwd=self._folder,
            pass_fds=[descriptor],
            stdout=None,
            stderr=None,
        )
        # The connection waits in the socket's backlog until the lifespan has begun.
        async with aiohttp.request("GET", self.url, raise_for_status=True):
            pass


@pytest.fixture
async def service(server, pytestconfig, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        service = Service(server, listener, pytestconfig.rootpath, tmp_path)
        yield service
        await service.stop()
