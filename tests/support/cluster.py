"""PostgreSQL, two Conductor nodes and a round-robin proxy. It needs PostgreSQL's server programs.

`python -m tests.support.cluster` works as `shared_server` does, with the cluster as the server.
"""

import contextlib
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

from agentkit_client.testing import LocalConductor, ScriptedModel
from tests.support import shared_server
from tests.support.postgres import postgres
from tests.support.proxy import round_robin

# docs/deployment.md and examples/cluster/compose.yaml give the same.
SHARED_LOCK = {
    "conductor.app.workflowExecutionLockEnabled": "true",
    "conductor.workflow-execution-lock.type": "postgres",
}


@contextlib.asynccontextmanager
async def started(**env):
    async with contextlib.AsyncExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        settings = SHARED_LOCK | await stack.enter_async_context(postgres())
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
    shared_server.run(started, sys.argv[1:])
