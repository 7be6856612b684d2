"""Holding a child execution's work back until its parent has it on record.

The server starts a child first, and only then writes the child's id into the parent's task. If the
child fails before that write, the server takes the task for one that never began and starts
another. That one would repeat the first one's tool calls, under new call ids.
"""

import logging
from collections import OrderedDict
from collections.abc import Container

import anyio

from agentkit_client._conductor.engine_api import EngineApi
from agentkit_client._server_loop.compiler.worker import Job
from agentkit_client.errors import AgentError

logger = logging.getLogger("agentkit_client.workers")

_REMEMBERED = 4096
_FIRST_LOOK = 0.05
_SLOWEST_LOOK = 1.0


class Launches:
    """Costs two requests for each child execution, and as a rule none for a run's own tasks."""

    def __init__(self, engine: EngineApi, run_ids: Container[str], patience: float) -> None:
        self._engine = engine
        self._run_ids = run_ids
        self._patience = patience
        self._checked: OrderedDict[str, None] = OrderedDict()

    async def until_recorded(self, job: Job) -> None:
        """The wait is limited, since the write never comes from a node that died in the launch."""
        root_id = job.metadata.get("root_id")
        if not self._needs_check(job.execution_id, root_id):
            return
        with anyio.move_on_after(self._patience):
            try:
                await self._wait_for(job.execution_id, root_id)
            except AgentError as error:
                logger.debug("cannot check the launch of %s: %s", job.execution_id, error)
        self._remember(job.execution_id)

    def _needs_check(self, execution_id: str, root_id: str | None) -> bool:
        is_root = execution_id == root_id or execution_id in self._run_ids
        is_safe = is_root or execution_id in self._checked
        return not is_safe

    async def _wait_for(self, execution_id: str, root_id: str | None) -> None:
        """Its ancestors too, since its failure can be theirs."""
        workflow = await self._engine.workflow(execution_id, tasks=False)
        if workflow.parent_workflow_id and workflow.parent_workflow_task_id:
            delay = _FIRST_LOOK
            while (await self._engine.task(workflow.parent_workflow_task_id)).status == "SCHEDULED":
                await anyio.sleep(delay)
                delay = min(delay * 2, _SLOWEST_LOOK)
            if self._needs_check(workflow.parent_workflow_id, root_id):
                await self._wait_for(workflow.parent_workflow_id, root_id)
                self._remember(workflow.parent_workflow_id)

    def _remember(self, execution_id: str) -> None:
        self._checked[execution_id] = None
        if len(self._checked) > _REMEMBERED:
            self._checked.popitem(last=False)
