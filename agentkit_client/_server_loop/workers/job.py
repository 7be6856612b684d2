"""One claimed task, as its worker sees it."""

import inspect
from collections.abc import Awaitable, Callable, Mapping
from concurrent.futures import Future
from typing import Any

import anyio
import anyio.to_thread

from agentkit_client._run.supervisor import BackgroundCall, Supervisor
from agentkit_client._server_loop.record.calls import call_id
from agentkit_client.wire._tasks import Task


class Threads:
    """The runtime's own threads, so that slow tools cannot use up the application's."""

    def __init__(self, count: int, supervisor: Supervisor) -> None:
        self._free = anyio.Semaphore(count, fast_acquire=True)
        self._limiter = anyio.CapacityLimiter(count)
        self._supervisor = supervisor

    async def start(self, function: Callable[[], Any]) -> BackgroundCall[Future[Any]]:
        """Wait for a free thread, and call `function` on it. Closing the runtime waits for it."""
        outcome: Future[Any] = Future()

        def call() -> None:
            try:
                outcome.set_result(function())
            except BaseException as error:
                outcome.set_exception(error)

        async def host() -> Future[Any]:
            await anyio.to_thread.run_sync(call, limiter=self._limiter)
            self._free.release()
            return outcome

        await self._free.acquire()
        return BackgroundCall(self._supervisor, host)


class TaskJob:
    """Gives a worker its input, and runs the user's code where it belongs."""

    def __init__(self, task: Task, threads: Threads) -> None:
        self.execution_id = task.workflow_instance_id
        self.call_id = call_id(self.execution_id, task.reference_task_name or task.task_id)
        self.credentials: Mapping[str, str] = task.runtime_metadata or {}
        self.input: Mapping[str, Any] = _literal_input(task)
        self.metadata: Mapping[str, Any] = getattr(task.workflow_task, "metadata", None) or {}
        self.scope = anyio.CancelScope()
        self._threads = threads
        self._unfinished: dict[Callable[[], Any], BackgroundCall[Future[Any]]] = {}
        self._on_thread = False
        self._interrupted = False
        self._is_over = False
        self.was_told_to_stop = False
        self.user_error: BaseException | None = None

    async def call(self, function: Callable[[], Any], *, timeout: float | None = None) -> Any:
        if self._interrupted:
            self.scope.cancel()
            await anyio.sleep_forever()
        is_async = inspect.iscoroutinefunction(function)
        try:
            with anyio.move_on_after(timeout):
                return await (function() if is_async else self._call_on_thread(function))
            why = "" if is_async or function in self._unfinished else ": no thread was free"
            raise TimeoutError(f"no result after {timeout:g} s{why}")
        except BaseException as error:
            self.user_error = error
            raise

    def should_stop(self) -> bool:
        """Called from the tool's thread.

        A timeout alone is no reason yet: a retry waits on for the same thread.
        """
        self.was_told_to_stop = self._interrupted or self._is_over
        return self.was_told_to_stop

    def interrupt(self) -> None:
        """Cancel the job. A thread cannot be cancelled, and is asked to stop."""
        self._interrupted = True
        if not self._on_thread:
            self.scope.cancel()

    def end(self) -> None:
        """Nobody waits any more for a thread that is still at it."""
        self._is_over = True

    async def _call_on_thread(self, function: Callable[[], Any]) -> Any:
        if function not in self._unfinished:
            self._unfinished[function] = await self._threads.start(function)
        self._on_thread = True
        try:
            outcome = await self._unfinished[function].result()
        finally:
            self._on_thread = False
        del self._unfinished[function]
        result = outcome.result()
        # A plain decorator or a lambda can hide an `async def`.
        return await self.call(_awaiting(result)) if inspect.isawaitable(result) else result


def _awaiting(pending: Awaitable[Any]) -> Callable[[], Any]:
    async def wait() -> Any:
        return await pending

    return wait


def _literal_input(task: Task) -> dict[str, Any]:
    """The server evaluates `${...}` in a model's arguments; the task's template has them intact."""
    written = task.workflow_task.input_parameters if task.workflow_task else {}
    return written if written.get("method") == task.task_type else task.input_data
