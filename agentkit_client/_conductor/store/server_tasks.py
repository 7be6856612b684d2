"""The media, PDF and retrieval tools, which the server carries out."""

import itertools
import re
from collections.abc import Mapping
from functools import partial
from typing import Any

import anyio

from agentkit_client._conductor.namespace import Namespace
from agentkit_client._conductor.store import shape
from agentkit_client._conductor.store.catalog import Catalog
from agentkit_client._conductor.store.execution import Execution
from agentkit_client._conductor.store.packing import harmless
from agentkit_client._conductor.store.run import Runs
from agentkit_client._conductor.store.server import Server, keyed_id
from agentkit_client._conductor.store.starts import record_of
from agentkit_client._engine.journal.ledger import Ledger
from agentkit_client._engine.spec import Spec
from agentkit_client._transport import retry
from agentkit_client.errors import AgentError, UnsupportedError
from agentkit_client.results import Status

_TASK_TYPES = {
    "generate_image": "GENERATE_IMAGE",
    "generate_audio": "GENERATE_AUDIO",
    "generate_video": "GENERATE_VIDEO",
    "generate_pdf": "GENERATE_PDF",
    "rag_index": "LLM_INDEX_TEXT",
    "rag_search": "LLM_SEARCH_INDEX",
}
_PARAMETER = re.compile(r"\w+", re.ASCII)  # it becomes part of an expression


async def run_task(
    server: Server, catalog: Catalog, key: str, kind: str, arguments: Mapping[str, Any]
) -> Any:
    if kind not in _TASK_TYPES:
        raise UnsupportedError(f"the server has no tool of the kind {kind!r}")
    if odd := [name for name in arguments if not _PARAMETER.fullmatch(name)]:
        raise AgentError(f"{kind} takes no argument {odd[0]!r}")
    workflow = shape.server_task(_TASK_TYPES[kind], sorted(arguments))
    fields = {"idempotency_key": key, "prompt": kind, "context": harmless(dict(arguments))}
    started = await server.persist(partial(catalog.start_hidden, workflow, **fields))
    run_id = str(started.execution_id)
    for checks in itertools.count(1):
        await anyio.sleep(retry.backoff(checks, ceiling=1.0))
        if (await server.persist(partial(server.glance, run_id))).status.ended:
            break
    execution = await server.persist(partial(server.execution, run_id, tasks=False))
    if execution.status is not Status.COMPLETED:
        raise AgentError(f"{kind} failed on the server: {execution.reason_for_incompletion}")
    return execution.output


async def remove(server: Server, namespace: Namespace, runs: Runs, execution: Execution) -> None:
    """The workflows of a run's calls hold their arguments and results."""
    try:
        agents = Spec.read(record_of(execution).definition.data).agent.walk()
    except Exception:  # a run whose input cannot be read has made no call
        return
    if names := {tool.name for each in agents for tool in each.tools if tool.kind in _TASK_TYPES}:
        run = runs.of(execution)
        await run.journal.catch_up(execution.pages, beyond=True)
        for call in Ledger.of(run.id, run.entries()).calls.values():
            if call.started and call.called.name in names:
                await server.remove(keyed_id(shape.SERVER_TASK, namespace.qualify(call.id)))
