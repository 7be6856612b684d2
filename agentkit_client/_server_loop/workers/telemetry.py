"""What a tool's call leaves in traces, metrics and the log."""

import logging
import time
import traceback
from typing import Any

from agentkit_client import _tracing
from agentkit_client._definition import names
from agentkit_client._definition.escaping import user_arguments
from agentkit_client._run import metrics
from agentkit_client._server_loop.compiler.worker import Job, Record, Worker
from agentkit_client.wire._tasks import Task

logger = logging.getLogger("agentkit_client.workers")


async def handle_observed(
    worker: Worker, task: Task, job: Job, record: Record, root_id: str
) -> dict[str, Any]:
    if names.is_added(worker.name):
        return await worker.handle(job, record)
    metrics.on_tool_begun(worker.name, task.queue_wait_time)
    began = time.monotonic()
    try:
        output = await _handle_traced(worker, job, record, root_id)
    except BaseException as error:
        metrics.on_tool_ended(worker.name, time.monotonic() - began, error)
        raise
    metrics.on_tool_ended(worker.name, time.monotonic() - began, None)
    return output


def log_failure(name: str, call_id: str, error: BaseException, *, in_user_code: bool) -> None:
    """The traceback without the messages, which may quote content. The run's record has those.

    Our own refusals, such as of a model's bad arguments, are no fault of the application.
    """
    level = logging.WARNING if in_user_code else logging.INFO
    if logger.isEnabledFor(level):
        stacks = (
            "Traceback (most recent call last):\n"
            + "".join(traceback.format_tb(each.__traceback__))
            + type(each).__name__
            for each in reversed(causes(error))
        )
        kind, text = type(error).__name__, "\nwhich led to:\n".join(stacks)
        logger.log(level, "%r raised %s in call %s\n%s", name, kind, call_id, text)


def causes(error: BaseException) -> list[BaseException]:
    """`error`, then what it was raised from or while handling, and so on."""
    chain = [error]
    while (cause := chain[-1].__cause__ or chain[-1].__context__) and cause not in chain:
        chain.append(cause)
    return chain


async def _handle_traced(worker: Worker, job: Job, record: Record, root_id: str) -> dict[str, Any]:
    if not _tracing.is_on():
        return await worker.handle(job, record)
    run = _tracing.open_runs.get(root_id)
    with _tracing.tool_span(worker.name, job.call_id, user_arguments(job.input), run) as output:
        output.update(await worker.handle(job, record))
    return output
