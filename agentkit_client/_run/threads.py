"""Threads for users' plain functions."""

import asyncio
import contextlib
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from typing import Any

import anyio
import anyio.to_thread

from agentkit_client._run.supervisor import BackgroundCall, Supervisor

_this_thread = threading.local()


class Threads:
    """The runtime's own threads, so that slow tools cannot use up the application's."""

    def __init__(self, count: int, supervisor: Supervisor) -> None:
        self.slots = anyio.CapacityLimiter(count)
        self._supervisor = supervisor

    def spare(self) -> "Threads":
        """One more, for a function that may already hold one and must not wait for another."""
        return Threads(1, self._supervisor)

    async def start(self, function: Callable[[], Any]) -> BackgroundCall[Future[Any]]:
        """Wait for a free thread, and call `function` on it. Closing the runtime waits for it."""
        outcome: Future[Any] = Future()
        loop = asyncio.get_running_loop()

        def add_slots(count: int) -> None:
            def add() -> None:
                self.slots.total_tokens += count

            with contextlib.suppress(RuntimeError):  # the loop has closed
                loop.call_soon_threadsafe(add)

        def call() -> None:
            _this_thread.add_slots = add_slots
            try:
                outcome.set_result(function())
            except BaseException as error:
                outcome.set_exception(error)
            finally:
                del _this_thread.add_slots

        async def host() -> Future[Any]:
            await anyio.to_thread.run_sync(call, limiter=anyio.CapacityLimiter(1))
            self.slots.release_on_behalf_of(outcome)
            return outcome

        await self.slots.acquire_on_behalf_of(outcome)
        return BackgroundCall(self._supervisor, host)


@contextlib.contextmanager
def lent(slots: anyio.CapacityLimiter) -> Iterator[None]:
    """For the holder of a slot, while it only waits."""
    slots.total_tokens += 1
    try:
        yield
    finally:
        slots.total_tokens -= 1


@contextlib.contextmanager
def thread_lent() -> Iterator[None]:
    """The same, from a function's own thread: the run that it waits for may need a thread too."""
    add_slots = getattr(_this_thread, "add_slots", lambda count: None)
    add_slots(1)
    try:
        yield
    finally:
        add_slots(-1)
