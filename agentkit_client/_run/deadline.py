"""Timeouts in real time, whatever the network is doing."""

from collections.abc import AsyncIterator, Awaitable, Callable
from typing import TypeVar

import anyio

from agentkit_client._run.backend import Run
from agentkit_client.errors import AgentTimeoutError

T = TypeVar("T")


class Deadline:
    """One time limit over several steps, such as a start and then its result."""

    def __init__(self, timeout: float | None) -> None:
        self._timeout = timeout
        self._at = None if timeout is None else anyio.current_time() + timeout

    def wait(self, step: Awaitable[T], run: Run | None = None) -> Awaitable[T]:
        """Await `step`, or raise `AgentTimeoutError` with what is known of `run`."""
        return step if self._at is None else self._wait_until(self._at, step, run)

    def each(self, steps: AsyncIterator[T], run: Run) -> AsyncIterator[T]:
        """The items of `steps`, each awaited as by `wait`."""
        return steps if self._at is None else _Limited(lambda: self.wait(anext(steps), run))

    async def _wait_until(self, deadline: float, step: Awaitable[T], run: Run | None) -> T:
        with anyio.CancelScope(deadline=deadline):
            return await step
        if run is None:
            raise AgentTimeoutError(
                f"the start was not confirmed within {self._timeout:g} s; a run may have begun",
                execution_id=None,
            )
        execution_id = run.feed.execution_id
        holdup = run.holdup()
        if run.feed.pauses:
            holdup = f"it is paused for {run.feed.pauses[0].kind}"
        raise AgentTimeoutError(
            f"gave up on run {execution_id} after {self._timeout:g} s: {holdup or 'it goes on'}",
            execution_id=execution_id,
        )


class _Limited(AsyncIterator[T]):
    """Not a generator, so that there is nothing more to close."""

    def __init__(self, step: Callable[[], Awaitable[T]]) -> None:
        self._step = step

    def __anext__(self) -> Awaitable[T]:
        return self._step()
