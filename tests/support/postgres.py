"""A PostgreSQL for Conductor to keep its data in. It needs PostgreSQL's server programs."""

import contextlib
import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import anyio
from aiohttp.test_utils import unused_port

from agentkit_client.testing import ServerStartError

_SETTINGS = {
    "conductor.db.type": "postgres",
    "conductor.queue.type": "postgres",
    "conductor.indexing.enabled": "true",
    "conductor.indexing.type": "postgres",
    "conductor.elasticsearch.version": "0",
    "spring.datasource.driver-class-name": "org.postgresql.Driver",
    "spring.datasource.username": "conductor",
}


@contextlib.asynccontextmanager
async def postgres():
    """The settings that put Conductor on a new, empty database."""
    if not shutil.which("pg_config"):
        raise ServerStartError("PostgreSQL is missing: there is no pg_config on PATH")
    programs = Path((await anyio.run_process(["pg_config", "--bindir"])).stdout.decode().strip())
    user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)
        where, port = {"user": user, "cwd": folder}, unused_port()
        create = [programs / "initdb", "-D", "data", "-U", "conductor", "-A", "trust", "-E", "UTF8"]
        await anyio.run_process(create, **where)
        options = ["-D", "data", "-h", "127.0.0.1", "-p", str(port), "-k", "", "-F"]
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        server = await anyio.open_process([programs / "postgres", *options], **where, **quiet)
        try:
            is_ready = [programs / "pg_isready", "-h", "127.0.0.1", "-p", str(port)]
            while (await anyio.run_process(is_ready, check=False)).returncode:
                if server.returncode is not None:
                    raise ServerStartError("PostgreSQL did not come up")
                await anyio.sleep(0.2)
            yield _SETTINGS | {
                "spring.datasource.url": f"jdbc:postgresql://127.0.0.1:{port}/postgres"
            }
        finally:
            with anyio.CancelScope(shield=True):
                with contextlib.suppress(ProcessLookupError):
                    server.send_signal(signal.SIGQUIT)
                await server.aclose()
