"""Fetching a run's tree from the server."""

import contextlib
from typing import Protocol

from agentkit_client._server_loop.record.execution import HUMAN, OPEN, Execution, unqualified
from agentkit_client._server_loop.record.settlements import is_settled_by_script
from agentkit_client.errors import AgentNotFoundError
from agentkit_client.results import Status
from agentkit_client.wire import AgentStatusResponse, ExecutionRecord, FullExecution


class RecordSource(Protocol):
    """The public client, which retries, or the engine's, which does not."""

    async def get_execution(self, execution_id: str) -> ExecutionRecord: ...

    async def get_agent_status(self, execution_id: str) -> AgentStatusResponse: ...

    async def get_full_execution(self, execution_id: str) -> FullExecution: ...


class TreeReader:
    """Reads one run again and again; a child that has ended is read only once."""

    def __init__(self, source: RecordSource, root_id: str) -> None:
        self._source = source
        self._root_id = root_id
        self._ended_children: dict[str, Execution] = {}
        self._pause_times: dict[tuple[str, int], int | None] = {}

    async def read(self) -> Execution:
        return await self._read(self._root_id, None)

    async def _read(self, execution_id: str, parent: Execution | None) -> Execution:
        execution = await self._read_alone(execution_id)
        execution.parent_name = parent.name if parent else None
        if _needs_details(execution):
            execution.tasks = (await self._source.get_full_execution(execution_id)).tasks
        if execution.pending and not is_settled_by_script(execution.pending.task_ref_name):
            await self._add_pause_time(execution)
        for task in execution.tasks:
            if child_id := task.sub_workflow_id:
                # While the parent runs, a child's id can be on record before the child is.
                with contextlib.suppress(AgentNotFoundError):
                    execution.children[child_id] = await self._read_child(child_id, execution)
        return execution

    async def _add_pause_time(self, execution: Execution) -> None:
        """A record has no times, and only an approval of 0.2.0 tells its own. Each is read once."""
        for index, task in enumerate(execution.tasks):
            if task.task_type == HUMAN and task.status in OPEN and task.start_time is None:
                if (key := (execution.id, index)) not in self._pause_times:
                    whole = (await self._source.get_full_execution(execution.id)).tasks
                    starts = {each.reference_task_name: each.start_time for each in whole}
                    self._pause_times[key] = starts.get(task.reference_task_name)
                task.start_time = self._pause_times[key]

    async def _read_child(self, child_id: str, parent: Execution) -> Execution:
        child = self._ended_children.get(child_id) or await self._read(child_id, parent)
        if child.status is Status.COMPLETED:  # a failed one can be retried
            self._ended_children[child_id] = child
        return child

    async def _read_alone(self, execution_id: str) -> Execution:
        record = await self._source.get_execution(execution_id)
        state = None
        if _needs_status(record):
            state = await self._source.get_agent_status(execution_id)
            if _is_behind(record, state):
                record = await self._source.get_execution(execution_id)
        return Execution(
            id=execution_id,
            name=unqualified(record.agent_name),
            status=(state or record).status,
            input=record.input or {},
            output=record.output or (state and state.output) or {},
            tasks=record.tasks,
            reason=state.reason_for_incompletion if state else None,
            pending=state.pending_tool if state and not state.status.ended else None,
        )


def _needs_status(record: ExecutionRecord) -> bool:
    """Only the status says what a pause asks, and why an execution ended badly."""
    if record.status.ended:
        return record.status is not Status.COMPLETED
    is_paused = any(task.task_type == HUMAN and task.status in OPEN for task in record.tasks)
    return is_paused or not record.tasks


def _needs_details(execution: Execution) -> bool:
    """A record shows neither the arguments of a plan's calls nor why a server tool failed."""
    failed = (task for task in execution.tasks if task.status == "COMPLETED_WITH_ERRORS")
    return execution.is_plan or any(not (t.output_data or t.sub_workflow_id) for t in failed)


def _is_behind(record: ExecutionRecord, state: AgentStatusResponse) -> bool:
    """The status is read second, so it may tell of an end or a pause that the record lacks."""
    if state.status.ended:
        return not record.status.ended
    known = [task.reference_task_name for task in record.tasks]
    return bool(known and state.pending_tool and state.pending_tool.task_ref_name not in known)
