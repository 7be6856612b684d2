"""Getting one answer to one pause, exactly once."""

import contextlib
from typing import Any

import anyio

from agentkit_client._conductor.client import AgentClient
from agentkit_client._conductor.record.calls import call_id
from agentkit_client._conductor.record.execution import HUMAN, OPEN
from agentkit_client.errors import AgentAPIError, AgentError, NotWaitingError
from agentkit_client.results import Pause

_LOOKS_AFTER = (0.0, 0.02, 0.05, 0.1, 0.2, 0.4)  # seconds between looks at the record


async def deliver(client: AgentClient, pause: Pause, answer: dict[str, Any], steps: int) -> None:
    """Answer a pause whose execution has `steps` tasks so far.

    The server says 200 to an answer that comes in a pause's first milliseconds, and may then
    overwrite it. Only that very pause being open again proves this, and only then do we resend.
    """
    await _respond(client, pause, answer)
    for delay in _LOOKS_AFTER:
        await anyio.sleep(delay)
        try:
            record = await client.get_execution(pause.execution_id)
        except AgentError:
            return  # it was accepted, and nothing says otherwise
        if any(
            task.task_type == HUMAN
            and task.status in OPEN
            and call_id(pause.execution_id, task.reference_task_name) == pause.id
            for task in record.tasks
        ):
            with contextlib.suppress(NotWaitingError):
                await _respond(client, pause, answer)
        elif record.status.ended or len(record.tasks) > steps:
            return


async def _respond(client: AgentClient, pause: Pause, answer: dict[str, Any]) -> None:
    try:
        await client.respond(pause.execution_id, answer)
    except AgentAPIError as error:
        if "No pending HUMAN task" in str(error):
            raise NotWaitingError(f"pause {pause.id!r} was just answered") from error
        raise
