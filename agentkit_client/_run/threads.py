"""Threads for users' plain functions."""

from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

import anyio
import anyio.to_thread

from agentkit_client._run.supervisor import BackgroundCall, Supervisor


class Threads:
    """The runtime's own threads, so that slow tools cannot use up the application's."""

    def __init__(self, count: int, supervisor: Supervisor) -> None:
        self._free = anyio.Semaphore(count, fast_acquire=True)
        self._limiter = anyio.CapacityLimiter(count)
        self._supervisor = supervisor

    def spare(self) -> "Threads":
        """One more, for a function that may already hold one and must not wait for another."""
        return Threads(1, self._supervisor)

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
