"""Freeing tasks that were claimed but never begun.

That happens when a poll's reply is lost, or its process dies. Our workers lease a task as soon
as they get it, so one of theirs that stays merely claimed has no worker.
"""

import logging
import time
from collections.abc import Iterable

from agentkit_client._conductor.engine_api import EngineApi
from agentkit_client._server_loop.workers.lease import WORKER_PREFIX, requeue
from agentkit_client._server_loop.workers.runner import Runner
from agentkit_client.errors import AgentError
from agentkit_client.wire._tasks import Task

logger = logging.getLogger("agentkit_client.workers")


class Orphans:
    """Hands back each task that two searches in a row show as claimed."""

    def __init__(self, engine: EngineApi, runner: Runner, patience: float) -> None:
        self._engine = engine
        self._runner = runner
        self._patience = patience
        self._suspects: set[str] = set()
        self._searched_at = time.monotonic()

    async def free_if_due(self, task_names: Iterable[str]) -> None:
        if time.monotonic() < self._searched_at + self._patience:
            return
        self._searched_at = time.monotonic()
        try:
            claimed = set(await self._engine.claimed_tasks(set(task_names)))
            for task_id in claimed & self._suspects:
                await self._free(await self._engine.task(task_id))
            self._suspects = claimed
        except AgentError as error:
            logger.debug("cannot search for lost tasks: %s", error)

    async def _free(self, task: Task) -> None:
        is_ours = (task.worker_id or "").startswith(WORKER_PREFIX)
        if is_ours and task.status == "IN_PROGRESS" and not self._runner.holds(task.task_id):
            logger.warning("%r was claimed but never begun; handing it back", task.task_type)
            update = requeue(task.workflow_instance_id, task.task_id, self._runner.worker_id)
            await self._engine.update(update)
