"""Getting one answer to one pause, exactly once."""

import contextlib
from typing import Any

import anyio

from agentkit_client._conductor.client import AgentClient
from agentkit_client._conductor.record.calls import call_id
from agentkit_client._conductor.record.execution import HUMAN, OPEN
from agentkit_client.errors import AgentAPIError, AgentError, NotWaitingError
from agentkit_client.results import Pause

_LOOKS_AFTER = (0.0, 0.02, 0.05, 0.1, 0.3, 0.5)  # seconds between looks at the record


async def deliver(client: AgentClient, pause: Pause, answer: dict[str, Any], steps: int) -> None:
    """Answer a pause whose execution has `steps` tasks so far.

    The server says 200 to an answer that comes in a pause's first milliseconds, and may then
    overwrite it. The proof is that very pause being open a second later, with no step taken
    since. Only then is the answer sent again, and only once.
    """
    await _send(client, pause, answer)
    if not await _was_dropped(client, pause, steps):
        return
    with contextlib.suppress(NotWaitingError):  # it has taken effect after all
        await _send(client, pause, answer)
        if await _was_dropped(client, pause, steps):
            message = f"the server accepted the answer, but pause {pause.id!r} is still open"
            raise AgentAPIError(message, status=200)


async def _send(client: AgentClient, pause: Pause, answer: dict[str, Any]) -> None:
    """The route names no pause, so nothing may come between this look and the answer."""
    pending = (await client.get_agent_status(pause.execution_id)).pending_tool
    answered = NotWaitingError(f"pause {pause.id!r} was just answered")
    if pending is None or call_id(pause.execution_id, pending.task_ref_name or "") != pause.id:
        raise answered
    try:
        await client.respond(pause.execution_id, answer)
    except AgentAPIError as error:
        if "No pending HUMAN task" in str(error):
            raise answered from error
        raise


async def _was_dropped(client: AgentClient, pause: Pause, steps: int) -> bool:
    for delay in _LOOKS_AFTER:
        await anyio.sleep(delay)
        try:
            record = await client.get_execution(pause.execution_id)
        except AgentError:
            return False  # it was accepted, and nothing says otherwise
        if record.status.ended or len(record.tasks) > steps:
            return False
    return any(
        task.task_type == HUMAN
        and task.status in OPEN
        and call_id(pause.execution_id, task.reference_task_name) == pause.id
        for task in record.tasks
    )
