"""Timeouts in real time, whatever the network is doing."""

from collections.abc import Awaitable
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
