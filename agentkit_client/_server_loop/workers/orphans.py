"""Freeing tasks that were claimed but never begun.

That happens when a poll's reply is lost, or its process dies. Our workers lease a task as soon
as they get it, so one of theirs that stays merely claimed has no worker.
"""

import logging
from collections.abc import Callable

import anyio

from agentkit_client._conductor.engine_api import EngineApi
from agentkit_client._server_loop.workers.lease import WORKER_PREFIX, requeue
from agentkit_client._server_loop.workers.runner import Runner
from agentkit_client.errors import AgentError
from agentkit_client.wire import TaskRecord
from agentkit_client.wire._tasks import Task

logger = logging.getLogger("agentkit_client.workers")


class Orphans:
    """Hands back stalled claims: those that a watcher points out, and those that a search finds."""

    def __init__(self, engine: EngineApi, runner: Runner, patience: float) -> None:
        self._engine = engine
        self._runner = runner
        self._patience = patience

    async def rescue_in(self, execution_id: str, reference: str) -> bool:
        """Free one task of a watched run. False if it is not ours to free."""
        workflow = await self._engine.workflow(execution_id, tasks=True)
        for task in reversed(workflow.tasks):
            if task.reference_task_name == reference:
                return await self._rescue(execution_id, task)
        return False

    async def sweep(self, served_names: Callable[[], list[str]]) -> None:
        """For runs that nobody here watches, such as those that others start by name."""
        suspects: set[str] = set()
        while True:
            await anyio.sleep(self._patience)
            try:
                claimed = await self._engine.claimed_task_ids(served_names())
                for task_id in claimed & suspects:
                    task = await self._engine.task(task_id)
                    await self._rescue(task.workflow_instance_id, task)
                suspects = claimed
            except AgentError as error:
                logger.debug("cannot search for lost tasks: %s", error)

    async def _rescue(self, execution_id: str, task: Task | TaskRecord) -> bool:
        if not task.task_id or not (task.worker_id or "").startswith(WORKER_PREFIX):
            return False
        is_unleased = task.status == "IN_PROGRESS"
        if is_unleased and not self._runner.holds(task.task_id):
            logger.warning("%r was claimed but never begun; handing it back", task.task_type)
            await self._engine.update(requeue(execution_id, task.task_id, self._runner.worker_id))
        return True
