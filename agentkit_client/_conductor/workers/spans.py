"""A tool's span, under its run's if this process has that."""

import contextlib
from typing import Any

from agentkit_client import _tracing
from agentkit_client._compiler.worker import Job, Record, Worker
from agentkit_client._conductor.engine_api import EngineApi
from agentkit_client._definition import names
from agentkit_client._definition.escaping import user_arguments
from agentkit_client.errors import AgentError


async def handle_traced(
    worker: Worker, job: Job, record: Record, engine: EngineApi
) -> dict[str, Any]:
    if not _tracing.is_on() or names.is_added(worker.name):
        return await worker.handle(job, record)
    run = await _run_of(job.execution_id, engine)
    with _tracing.tool_span(worker.name, job.call_id, user_arguments(job.input), run) as output:
        output.update(await worker.handle(job, record))
    return output


async def _run_of(execution_id: str | None, engine: EngineApi) -> _tracing.RunTrace | None:
    """A task names only its own execution, which may be that of a team's member."""
    with contextlib.suppress(AgentError):
        while execution_id and _tracing.open_runs and execution_id not in _tracing.open_runs:
            execution_id = (await engine.workflow(execution_id, tasks=False)).parent_workflow_id
    return _tracing.open_runs.get(execution_id or "")
