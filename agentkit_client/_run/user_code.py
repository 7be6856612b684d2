"""Calling the user's functions: `async def` on the event loop, anything else on a thread."""

import asyncio
import contextlib
import inspect
import logging
import math
import threading
import traceback
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import AbstractContextManager
from typing import Any, NoReturn, Protocol

import anyio
import anyio.to_thread

from agentkit_client._run.supervisor import BackgroundCall, Supervisor, as_exception
from agentkit_client.errors import RuntimeClosedError

logger = logging.getLogger("agentkit_client.workers")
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


class Caller(Protocol):
    """A run of the engine, or a task of the server's loop."""

    @property
    def threads(self) -> Threads: ...

    @property
    def is_closing(self) -> bool:
        """Then no function may begin, and what was cut short is no failure."""

    async def leave_to_another(self) -> NoReturn: ...

    def calling_user(self) -> AbstractContextManager[None]: ...


class UserCall:
    """One function, which may be tried several times.

    Attributes:
        clock: Bounds the attempt that is under way.
        on_abandoned: Is told when nobody waits for a thread any more.
    """

    def __init__(self, run: Caller, threads: Threads | None = None) -> None:
        self.clock = anyio.CancelScope()
        self.on_abandoned: Callable[[], None] = lambda: None
        self._run = run
        self._threads = threads or run.threads
        self._thread: BackgroundCall[Future[Any]] | None = None
        self._is_over = False
        self._was_told_to_stop = False

    @property
    def is_on_thread(self) -> bool:
        return self._thread is not None

    def should_stop(self) -> bool:
        """Asked from the function's thread. Once it is true, what that returns is dropped."""
        self._was_told_to_stop = self._is_over
        return self._was_told_to_stop

    def end(self) -> None:
        self._is_over = True
        self.on_abandoned()

    async def attempt(self, function: Callable[[], Any], timeout: float | None = None) -> Any:
        """Raises only an `Exception`. After a timeout, the next one waits for the same thread."""
        run, is_async = self._run, inspect.iscoroutinefunction(function)
        if run.is_closing:
            await run.leave_to_another()
        self.clock = anyio.CancelScope(deadline=anyio.current_time() + (timeout or math.inf))
        try:
            with run.calling_user(), self.clock:
                returned = function() if is_async else await self._on_thread(function)
                # A plain decorator or a lambda can hide an `async def`.
                return await returned if inspect.isawaitable(returned) else returned
        except BaseException as error:
            failure = await as_exception(error)
            if run.is_closing and is_from_closing(error):
                await run.leave_to_another()
            raise failure from failure.__cause__
        why = "" if is_async or self._thread else ": no thread was free"
        raise TimeoutError(f"no result after {timeout:g} s{why}")

    async def _on_thread(self, function: Callable[[], Any]) -> Any:
        self._thread = self._thread or await self._threads.start(function)
        try:
            outcome = await self._thread.result()
        except anyio.get_cancelled_exc_class():
            if self.clock.cancel_called:
                raise
            self.end()
            if not self._run.is_closing:
                raise
            with anyio.CancelScope(shield=True):  # closing must wait for it, so keep its work
                outcome = await self._thread.result()
            if self._was_told_to_stop or outcome.exception():
                raise
        self._thread = None
        return outcome.result()


async def call(run: Caller, function: Callable[[], Any]) -> Any:
    return await UserCall(run).attempt(function)


def log_failure(
    name: str, call_id: str, error: BaseException, level: int = logging.WARNING
) -> None:
    """The traceback without the messages, which may quote content. The run's record has those."""
    if logger.isEnabledFor(level):
        stacks = (
            "Traceback (most recent call last):\n"
            + "".join(traceback.format_tb(each.__traceback__))
            + type(each).__name__
            for each in reversed(_causes(error))
        )
        kind, text = type(error).__name__, "\nwhich led to:\n".join(stacks)
        logger.log(level, "%s raised %s in call %s\n%s", name, kind, call_id, text)


def _causes(error: BaseException) -> list[BaseException]:
    """`error`, then what it was raised from or while handling, and so on."""
    chain = [error]
    while (cause := chain[-1].__cause__ or chain[-1].__context__) and cause not in chain:
        chain.append(cause)
    return chain


def is_from_closing(error: BaseException) -> bool:
    """A tool that waits for a run of its own gets `RuntimeClosedError`, and may wrap it."""
    if isinstance(error, BaseExceptionGroup):
        return any(map(is_from_closing, error.exceptions))
    return any(isinstance(each, RuntimeClosedError) for each in _causes(error))
