"""Getting an idle execution to move again.

A busy server can lose a race for an execution's lock, and then miss its next step. Or a stale
write reopens a join, or the task of a child that has ended, which no queue holds any more. Its
sweeper mends these in a minute or two, unless an early answer to a pause has made it lose sight of
that execution.
"""

import logging

from agentkit_client._conductor.engine_api import EngineApi
from agentkit_client._server_loop.record.execution import is_idle
from agentkit_client._server_loop.workers.lease import requeue
from agentkit_client.errors import AgentError
from agentkit_client.wire import FullExecution

logger = logging.getLogger("agentkit_client.watch")


async def nudge(engine: EngineApi, execution_id: str) -> None:
    """Have the server take whatever step is due. Harmless if none is, or if it refuses."""
    try:
        workflow = await engine.workflow(execution_id, tasks=True)
        begun = [task for task in workflow.tasks if task.status == "IN_PROGRESS"]
        children = [task.sub_workflow_id for task in begun if task.sub_workflow_id]
        ended = [each for each in children if (await engine.get_agent_status(each)).status.ended]
        if not is_idle(workflow, ended) or _is_for_display(workflow):
            return
        for task in begun:
            if task.task_id and (task.task_type == "JOIN" or task.sub_workflow_id):
                update = requeue(execution_id, task.task_id, task.worker_id or "")
                update.sub_workflow_id = task.sub_workflow_id  # or the task would lose its child
                await engine.update(update)
        await engine.decide(execution_id)
    except AgentError as error:
        logger.debug("cannot nudge run %s: %s", execution_id, error)


def _is_for_display(workflow: FullExecution) -> bool:
    """Another SDK writes these by hand, one optional step at a time. A nudge would end one."""
    return all(
        task.get("optional") for task in (workflow.workflow_definition or {}).get("tasks", ())
    )
