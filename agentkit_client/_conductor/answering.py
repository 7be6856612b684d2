"""Getting one answer to one pause, exactly once."""

import contextlib
from functools import partial
from typing import Any

import anyio

from agentkit_client._compiler.calls import call_id
from agentkit_client._compiler.execution import HUMAN, OPEN, is_idle
from agentkit_client._conductor.client import AgentClient
from agentkit_client._conductor.engine_api import EngineApi
from agentkit_client._conductor.nudging import nudge
from agentkit_client.errors import AgentAPIError, AgentError, NotWaitingError
from agentkit_client.results import Pause
from agentkit_client.wire import ExecutionRecord

_LOOKS_AFTER = (0.0, 0.02, 0.05, 0.1, 0.3, 0.5)  # seconds between looks at the record
_NUDGES = 3  # one is lost if the run is still locked


async def deliver(
    client: AgentClient, engine: EngineApi, pause: Pause, answer: dict[str, Any], steps: int
) -> None:
    """Answer a pause whose execution has `steps` tasks so far.

    The server says 200 to an answer that comes in a pause's first milliseconds, and may then
    overwrite it. The proof is that very pause being open a second later, with no step taken
    since. Only then is the answer sent again, and only once.

    Or it keeps the answer and never takes the next step. The caller may be about to exit, so
    that cannot be left to a watcher.
    """
    standstill = partial(_standstill, client, pause.execution_id, steps)
    await _send(client, pause, answer)
    record = await standstill()
    if record and _is_open(pause, record):
        with contextlib.suppress(NotWaitingError):  # it has taken effect after all
            await _send(client, pause, answer)
            record = await standstill()
            if record and _is_open(pause, record):
                message = f"the server accepted the answer, but pause {pause.id!r} is still open"
                raise AgentAPIError(message, status=200)
    for _ in range(_NUDGES):
        if record and is_idle(record):
            await nudge(engine, pause.execution_id)
            record = await standstill()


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


async def _standstill(client: AgentClient, execution_id: str, steps: int) -> ExecutionRecord | None:
    """The record, if it takes no further step within a second."""
    for delay in _LOOKS_AFTER:
        await anyio.sleep(delay)
        try:
            record = await client.get_execution(execution_id)
        except AgentError:
            return None  # the answer was accepted, and nothing says otherwise
        if record.status.ended or len(record.tasks) > steps:
            return None
    return record


def _is_open(pause: Pause, record: ExecutionRecord) -> bool:
    return any(
        task.task_type == HUMAN
        and task.status in OPEN
        and call_id(pause.execution_id, task.reference_task_name) == pause.id
        for task in record.tasks
    )
