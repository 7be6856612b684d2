"""PostgreSQL, two Conductor nodes and a round-robin proxy. It needs PostgreSQL's server programs.

`python -m tests.support.cluster` works as `shared_server` does, with the cluster as the server.
"""

import contextlib
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import anyio
from aiohttp.test_utils import unused_port

from agentkit_client.testing import LocalConductor, ScriptedModel, ServerStartError
from tests.support import shared_server
from tests.support.proxy import round_robin

# docs/deployment.md and examples/cluster/compose.yaml give the same.
SETTINGS = {
    "conductor.db.type": "postgres",
    "conductor.queue.type": "postgres",
    "conductor.indexing.enabled": "true",
    "conductor.indexing.type": "postgres",
    "conductor.elasticsearch.version": "0",
    "conductor.app.workflowExecutionLockEnabled": "true",
    "conductor.workflow-execution-lock.type": "postgres",
    "conductor.app.systemTaskWorkerThreadCount": "100",
    "spring.datasource.driver-class-name": "org.postgresql.Driver",
    "spring.datasource.username": "conductor",
}


@contextlib.asynccontextmanager
async def postgres():
    """The JDBC address of a new, empty database."""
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
            yield f"jdbc:postgresql://127.0.0.1:{port}/postgres"
        finally:
            with anyio.CancelScope(shield=True):
                with contextlib.suppress(ProcessLookupError):
                    server.send_signal(signal.SIGQUIT)
                await server.aclose()


@contextlib.asynccontextmanager
async def started(**env):
    async with contextlib.AsyncExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        settings = SETTINGS | {"spring.datasource.url": await stack.enter_async_context(postgres())}
        model, env, nodes = ScriptedModel(), shared_server.SERVER_ENV | env, []
        for data_dir in (folder, folder / "second"):  # in turn, since the first makes the tables
            # A node that restarts beside a busy one gets little of the CPU.
            node = LocalConductor(
                model, data_dir=data_dir, env=env, settings=settings, startup_timeout=900
            )
            nodes.append(await stack.enter_async_context(node))
        proxy = await stack.enter_async_context(round_robin([node.url for node in nodes]))
        yield SimpleNamespace(url=proxy.url, folder=folder, model=model, nodes=nodes)


if __name__ == "__main__":
    try:
        sys.exit(anyio.run(shared_server.main, started))
    except ServerStartError as error:
        sys.exit(str(error))
