"""Finding the open pauses of the server's loop in its search index."""

import contextlib
from collections.abc import AsyncGenerator
from datetime import datetime

import msgspec

from agentkit_client._conductor.engine_api import EngineApi
from agentkit_client._conductor.namespace import Namespace
from agentkit_client._conductor.store.server import Server
from agentkit_client._conductor.store.shape import ASK_NAME
from agentkit_client._definition import names
from agentkit_client._server_loop.answering import end_if_expired
from agentkit_client._server_loop.record.execution import unqualified
from agentkit_client._server_loop.record.pauses import pause_of
from agentkit_client._server_loop.record.reader import TreeReader
from agentkit_client.errors import AgentNotFoundError
from agentkit_client.results import Pause
from agentkit_client.wire import FullExecution

_PAGE_SIZE = 100
_OPEN_PAUSES = "taskType='HUMAN' AND status='IN_PROGRESS'"
_OLDEST_FIRST = "startTime:ASC"


class _Hit(msgspec.Struct, rename="camel"):
    task_id: str
    workflow_id: str
    start_time: datetime
    task_def_name: str | None = None


class _Page(msgspec.Struct):
    results: list[_Hit]


async def find_pauses(
    server: Server, namespace: Namespace, agent: str | None
) -> AsyncGenerator[Pause, None]:
    """Oldest first. Each costs a few requests."""
    seen: set[str] = set()  # an execution shows only its first pause
    async for hit in _hits(server):
        if hit.task_def_name == ASK_NAME or hit.workflow_id in seen:
            continue
        seen.add(hit.workflow_id)
        pause = None
        with contextlib.suppress(AgentNotFoundError):
            lineage = await _lineage(server.engine, hit.workflow_id)
            if _is_wanted(lineage, namespace, agent):
                pause = await _pause_in(server, lineage)
        if pause:
            yield pause


async def _hits(server: Server) -> AsyncGenerator[_Hit, None]:
    """Each page begins at the last one's newest time, as answers would shift an offset."""
    bound, at_bound = "", 0
    while True:
        query, size = _OPEN_PAUSES + bound, _PAGE_SIZE + at_bound
        found = await server.get("/tasks/search", _Page, query=query, sort=_OLDEST_FIRST, size=size)
        page = found.results
        for hit in page:
            yield hit
        if len(page) < size:
            return
        newest = page[-1].start_time
        bound = f" AND startTime>{round(newest.timestamp() * 1000) - 1}"
        at_bound = sum(hit.start_time == newest for hit in page)


async def _lineage(engine: EngineApi, execution_id: str) -> list[FullExecution]:
    """From an execution up to its run. Empty if that is no agent's."""
    lineage = [await engine.workflow(execution_id, tasks=False)]
    while parent_id := lineage[-1].parent_workflow_id:
        lineage.append(await engine.workflow(parent_id, tasks=False))
    while lineage and not _is_agent(lineage[-1]):
        lineage.pop()
    return lineage


def _is_agent(workflow: FullExecution) -> bool:
    return "agentDef" in ((workflow.workflow_definition or {}).get("metadata") or {})


def _is_wanted(lineage: list[FullExecution], namespace: Namespace, agent: str | None) -> bool:
    if not lineage or any(each.status.ended for each in lineage):
        return False
    own_names = (unqualified(each.workflow_name or "") for each in lineage)
    owners = [names.owner_of(name.removesuffix("_swarm_wf")) for name in own_names]
    is_ours = namespace.own(lineage[-1].workflow_name or "") is not None
    return is_ours and (agent is None or agent.strip() in owners)


async def _pause_in(server: Server, lineage: list[FullExecution]) -> Pause | None:
    own, *ancestors = lineage
    execution = await TreeReader(server.client, own.workflow_id or "").read()
    execution.parent_name = unqualified(ancestors[0].workflow_name or "") if ancestors else None
    await end_if_expired(server, execution)
    return pause_of(lineage[-1].workflow_id or "", execution)
