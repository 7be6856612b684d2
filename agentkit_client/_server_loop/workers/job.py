"""One claimed task, as its worker sees it."""

import contextlib
from collections.abc import Callable, Mapping
from typing import Any, NoReturn

import anyio

from agentkit_client._run.user_code import Threads, UserCall
from agentkit_client._server_loop.record.calls import call_id
from agentkit_client.wire._tasks import Task


class Job:
    """Gives a worker its input, and runs the user's code where it belongs.

    Attributes:
        input: A model's arguments are as the model wrote them.
        metadata: What a workflow of release 0.2.0 says about a tool call, beside its arguments.
        is_closing: Whether the run was cancelled, or the runtime can wait no longer.
    """

    def __init__(self, task: Task, threads: Threads) -> None:
        self.execution_id = task.workflow_instance_id
        self.call_id = call_id(self.execution_id, task.reference_task_name or task.task_id)
        self.credentials: Mapping[str, str] = task.runtime_metadata or {}
        self.input: Mapping[str, Any] = _literal_input(task)
        self.metadata: Mapping[str, Any] = getattr(task.workflow_task, "metadata", None) or {}
        self.scope = anyio.CancelScope()
        self.threads = threads
        self.is_closing = False
        self.user_error: Exception | None = None
        self._calls: dict[Callable[[], Any], UserCall] = {}

    async def call(self, function: Callable[[], Any], *, timeout: float | None = None) -> Any:
        try:
            return await self._calls.setdefault(function, UserCall(self)).attempt(function, timeout)
        except Exception as error:
            self.user_error = error
            raise

    def should_stop(self) -> bool:
        """Whether nobody waits for the output any more. Any thread may ask."""
        return any(each.should_stop() for each in reversed([*self._calls.values()]))

    def interrupt(self) -> None:
        self.is_closing = True
        self.scope.cancel()

    def end(self) -> None:
        for each in self._calls.values():
            each.end()

    async def leave_to_another(self) -> NoReturn:
        while True:
            await anyio.sleep_forever()  # until `interrupt` takes effect

    def calling_user(self) -> contextlib.AbstractContextManager[None]:
        return contextlib.nullcontext()


def _literal_input(task: Task) -> dict[str, Any]:
    """The server evaluates `${...}` in a model's arguments; the task's template has them intact."""
    written = task.workflow_task.input_parameters if task.workflow_task else {}
    return written if written.get("method") == task.task_type else task.input_data
