"""Getting an idle execution to move again.

A busy server can lose a race for an execution's lock, and then miss its next step. Or a stale
write reopens a join that no queue holds any more. Its sweeper mends either in a minute or two,
unless an early answer to a pause has made it lose sight of that execution.
"""

import logging

from agentkit_client._compiler.execution import is_idle
from agentkit_client._conductor.engine_api import EngineApi
from agentkit_client._conductor.workers.lease import requeue
from agentkit_client.errors import AgentError
from agentkit_client.wire import FullExecution

logger = logging.getLogger("agentkit_client.watch")


async def nudge(engine: EngineApi, execution_id: str) -> None:
    """Have the server take whatever step is due. Harmless if none is, or if it refuses."""
    try:
        workflow = await engine.workflow(execution_id, tasks=True)
        if not is_idle(workflow) or _is_for_display(workflow):
            return
        for task in workflow.tasks:
            if (task.task_type, task.status) == ("JOIN", "IN_PROGRESS") and task.task_id:
                await engine.update(requeue(execution_id, task.task_id, task.worker_id or ""))
        await engine.decide(execution_id)
    except AgentError as error:
        logger.debug("cannot nudge run %s: %s", execution_id, error)


def _is_for_display(workflow: FullExecution) -> bool:
    """Another SDK writes these by hand, one optional step at a time. A nudge would end one."""
    return all(
        task.get("optional") for task in (workflow.workflow_definition or {}).get("tasks", ())
    )
