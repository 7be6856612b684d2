"""The contract between a definition, which says what a task means, and whoever runs it."""

from collections.abc import Callable
from functools import partial
from typing import Any, Protocol

from agentkit_client._definition.functions import context_parameter
from agentkit_client._server_loop.workers.job import Job
from agentkit_client._server_loop.workers.view import Record

__all__ = ["Job", "Record", "Worker", "call_with_text"]


class Worker(Protocol):
    """Serves the tasks of one name. Equal workers can stand in for each other."""

    @property
    def name(self) -> str: ...

    @property
    def portable(self) -> bool:
        """Whether any process with this code would serve a task alike, so that all may."""

    async def handle(self, job: Job, record: Record) -> dict[str, Any]:
        """The task's output. An exception fails the task, and the server does not retry it."""


async def call_with_text(function: Callable[..., Any], text: str, job: Job, record: Record) -> Any:
    """Call an instructions, router or guardrail function, with a context if it takes one."""
    if name := context_parameter(function):
        return await job.call(partial(function, text, **{name: await record.context()}))
    return await job.call(partial(function, text))
