"""Finding the open pauses of all runs in the server's search index."""

from collections.abc import AsyncGenerator, Iterable
from typing import Any

import msgspec

from agentkit_client._conductor.client import AgentClient, transport_of
from agentkit_client._conductor.engine_api import EngineApi
from agentkit_client._definition import names
from agentkit_client._server_loop.compiler.approvals.reading import is_gate, terms_of
from agentkit_client._server_loop.compiler.execution import Execution
from agentkit_client._server_loop.expiry import end_if_expired
from agentkit_client._server_loop.record.pauses import pause_of
from agentkit_client._server_loop.record.reader import TreeReader
from agentkit_client._transport import retry
from agentkit_client._transport.http import Request
from agentkit_client.errors import AgentNotFoundError, DefinitionError
from agentkit_client.results import Pause, Status
from agentkit_client.wire import PendingCall, PendingTool

_PAGE_SIZE = 100  # the ids of a page's executions must fit in one URL
_OPEN_PAUSES = "taskType='HUMAN' AND status='IN_PROGRESS'"


class _Task(msgspec.Struct, rename="camel"):
    task_id: str
    workflow_instance_id: str
    reference_task_name: str
    status: str
    start_time: int
    input_data: dict[str, Any] = {}

    @property
    def pending(self) -> PendingTool:
        """A gate's pause, as the status route would show it."""
        given = self.input_data
        return PendingTool(
            task_ref_name=self.reference_task_name,
            tool_calls=[
                PendingCall(call["name"], call["inputParameters"]) for call in given["tool_calls"]
            ],
            parameters=given["parameters"],
            response_schema=given["response_schema"],
            response_ui_schema=given["response_ui_schema"],
        )


class _Workflow(msgspec.Struct, rename="camel"):
    workflow_id: str
    workflow_type: str
    status: Status
    parent_workflow_id: str | None = None
    classifier: str | None = None


class _Tasks(msgspec.Struct):
    results: list[_Task]


class _Workflows(msgspec.Struct):
    results: list[_Workflow]


async def find_pauses(client: AgentClient, agent: str | None) -> AsyncGenerator[Pause, None]:
    """Oldest first. A page costs one request, and one more for each level of its deepest team."""
    if agent is not None and not (isinstance(agent, str) and agent.strip()):
        raise DefinitionError(f"{agent!r} is not an agent's name")
    inbox = _Inbox(client)
    async for page in inbox.pages():
        workflows = await inbox.with_ancestors(task.workflow_instance_id for task in page)
        for task in page:
            lineage = _lineage(task.workflow_instance_id, workflows)
            owners = (
                names.owner_of(each.workflow_type.removesuffix("_swarm_wf")) for each in lineage
            )
            is_wanted = bool(lineage) and (agent is None or agent.strip() in owners)
            if is_wanted and (pause := await inbox.pause_at(task, lineage)):
                yield pause


class _Inbox:
    def __init__(self, client: AgentClient) -> None:
        self._client = client
        self._transport = transport_of(client)
        self._engine = EngineApi(self._transport)

    async def pages(self) -> AsyncGenerator[list[_Task], None]:
        """Each begins at the last one's newest time, as answers would shift an offset."""
        bound, seen = "", set[str]()
        while True:
            size = _PAGE_SIZE + len(seen)
            query = {"query": _OPEN_PAUSES + bound, "sort": "startTime:ASC", "size": size}
            call = Request("GET", "/tasks/search-v2", query=query)
            page = (await self._transport.fetch(call, _Tasks, retry=retry.if_transient)).results
            fresh = [task for task in page if task.task_id not in seen]
            yield [task for task in fresh if task.status == "IN_PROGRESS"]  # the index may lag
            if len(page) < size:
                return
            newest = page[-1].start_time
            bound = f" AND startTime>{newest - 1}"
            seen = {task.task_id for task in page if task.start_time == newest}

    async def with_ancestors(self, execution_ids: Iterable[str]) -> dict[str, _Workflow]:
        found: dict[str, _Workflow] = {}
        wanted = set(execution_ids)
        while wanted:
            query = {"query": f"workflowId IN ({','.join(wanted)})", "size": len(wanted)}
            call = Request("GET", "/workflow/search", query=query)
            hits = (await self._transport.fetch(call, _Workflows, retry=retry.if_transient)).results
            found |= {hit.workflow_id: hit for hit in hits}
            wanted = {hit.parent_workflow_id for hit in hits if hit.parent_workflow_id} - {*found}
        return found

    async def pause_at(self, task: _Task, lineage: list[_Workflow]) -> Pause | None:
        own, *ancestors = lineage
        if is_gate(task.reference_task_name) and task.input_data:  # a large one is stored apart
            execution = Execution(
                id=own.workflow_id, name=own.workflow_type, status=own.status, pending=task.pending
            )
            if await end_if_expired(self._engine, execution.id, terms_of(task.pending)):
                return None
        else:  # what it asks is spread over its execution's record
            try:
                execution = await TreeReader(self._client, own.workflow_id).read()
            except AgentNotFoundError:
                return None
        execution.parent_name = ancestors[0].workflow_type if ancestors else None
        pause = pause_of(lineage[-1].workflow_id, execution)
        return pause if pause and pause.id.partition(":")[2] == task.reference_task_name else None


def _lineage(execution_id: str, workflows: dict[str, _Workflow]) -> list[_Workflow]:
    """From an execution up to its run. Empty if that has ended, or is no agent's."""
    lineage: list[_Workflow] = []
    while workflow := workflows.get(execution_id):
        lineage.append(workflow)
        execution_id = workflow.parent_workflow_id or ""
    while lineage and lineage[-1].classifier != "agent":
        lineage.pop()
    return [] if any(each.status.ended for each in lineage) else lineage
