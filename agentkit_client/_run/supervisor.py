"""Background work that belongs to no caller, and whose failures end no other task."""

import asyncio
import contextvars
import logging
from collections.abc import Awaitable, Callable, Coroutine
from functools import partial
from typing import Any, Generic, TypeAlias, TypeVar

import anyio
import anyio.lowlevel
from anyio.abc import TaskGroup

from agentkit_client.errors import AgentError, RuntimeClosedError

T = TypeVar("T")
Work: TypeAlias = Callable[[], Awaitable[None]]

logger = logging.getLogger("agentkit_client")


class Supervisor:
    """Runs a runtime's background work inside a task of its own.

    So the runtime can be entered in one task and left in another, and no failure in the
    background ever cancels a caller: it goes to `on_crash`. Closing awaits `wind_down`, cancels
    whatever still runs, and awaits `clean_up`, even if the closing task is itself cancelled.

    Attributes:
        grace: For `wind_down` to put around what can be cut short. Cancelling the closing task
            cancels it.
    """

    def __init__(
        self, *, on_crash: Callable[[AgentError], None], wind_down: Work, clean_up: Work
    ) -> None:
        self.grace = anyio.CancelScope()
        self._on_crash = on_crash
        self._wind_down = wind_down
        self._clean_up = clean_up
        self._closing = anyio.Event()
        self._context = contextvars.Context()  # or a tool would see whoever opened the runtime
        self._group: TaskGroup | None = None
        self._task: asyncio.Task[None] | None = None
        self._bare_tasks: set[asyncio.Task[Any]] = set()

    @property
    def is_closing(self) -> bool:
        return self._closing.is_set()

    @property
    def takes_work(self) -> bool:
        """True from opening until the wind-down is over."""
        return self._group is not None

    async def open(self) -> None:
        ready = anyio.Event()
        self._task = asyncio.create_task(self._supervise(ready), name="agentkit_client")
        await ready.wait()

    async def close(self) -> None:
        self._closing.set()
        cancellation = None
        while self._task is not None and not self._task.done():
            try:
                with anyio.CancelScope(shield=True):
                    await asyncio.wait([self._task])
            except asyncio.CancelledError as error:  # asyncio's own, which no scope shields from
                cancellation = error
                self.grace.cancel()
        if cancellation:
            raise cancellation

    def spawn(self, work: Work, *, for_caller: bool = False) -> None:
        """Run `work` in the background. Any task or callback of the event loop may ask for that.

        It sees the caller's context variables only with `for_caller`: shared work must not
        carry one request's tenant or trace into another's.
        """
        if self._group is None:
            raise RuntimeClosedError("the runtime is closed")
        if asyncio.current_task() is None:  # anyio finds its event loop only from within a task
            self.spawn_bare(partial(self._spawn_from_task, work))
        elif for_caller:
            self._group.start_soon(self._guard, work)
        else:
            self._context.run(self._group.start_soon, self._guard, work)

    def spawn_bare(self, work: Callable[[], Coroutine[Any, Any, T]]) -> asyncio.Task[T]:
        """Like `spawn` at a fraction of its CPU, for the work that each run needs.

        `work` must handle its own exceptions and run no user code, since it is cancelled once only.
        """
        if self._group is None:
            raise RuntimeClosedError("the runtime is closed")
        task = asyncio.create_task(work(), name="agentkit_client", context=self._context.copy())
        self._bare_tasks.add(task)
        task.add_done_callback(self._bare_tasks.discard)
        return task

    async def _spawn_from_task(self, work: Work) -> None:
        if self.takes_work:
            self.spawn(work)

    async def _supervise(self, ready: anyio.Event) -> None:
        try:
            async with anyio.create_task_group() as group:
                self._group = group
                ready.set()
                await self._closing.wait()
                await self._guard(self._wind_down)
                self._group = None
                group.cancel_scope.cancel()
        finally:
            self._group = None
            if not self.is_closing:
                self._on_crash(RuntimeClosedError("the runtime's task was cancelled"))
            for task in self._bare_tasks:
                task.cancel()
            if self._bare_tasks:
                await asyncio.wait(self._bare_tasks)
            await self._clean_up()

    async def _guard(self, work: Work) -> None:
        try:
            await work()
        except BaseException as cause:
            await as_exception(cause)
            logger.exception("background work failed")
            error = AgentError(f"background work failed: {describe(cause)}")
            error.__cause__ = cause
            self._on_crash(error)


class BackgroundCall(Generic[T]):
    """Begins at once, and goes on if its caller stops waiting. Only closing cancels it."""

    def __init__(self, supervisor: Supervisor, work: Callable[[], Awaitable[T]]) -> None:
        self._done = anyio.Event()
        self._failure: Exception | None = RuntimeClosedError("the runtime closed during this call")
        supervisor.spawn(partial(self._run, work), for_caller=True)

    async def result(self) -> T:
        await self._done.wait()
        if self._failure:
            raise self._failure
        return self._result

    async def _run(self, work: Callable[[], Awaitable[T]]) -> None:
        try:
            self._result, self._failure = await work(), None
        except Exception as error:
            self._failure = error
        finally:
            self._done.set()


async def as_exception(error: BaseException) -> Exception:
    """`error` as an ordinary exception, unless it ends the program or is our own cancellation.

    User code can let out a `SystemExit`, a test's outcome, or the cancellation of some future.
    """
    if isinstance(error, Exception):
        return error
    if isinstance(error, KeyboardInterrupt | GeneratorExit):
        raise error
    await anyio.lowlevel.checkpoint()  # raises if this task really is cancelled
    ordinary = AgentError(describe(error))
    ordinary.__cause__ = error
    return ordinary


def describe(error: BaseException) -> str:
    if type(error) is AgentError and not isinstance(error.__cause__, Exception | None):
        error = error.__cause__  # which `as_exception` has wrapped
    text = f"{type(error).__name__}: {error}".removesuffix(": ")
    return text.encode(errors="replace").decode()  # JSON cannot carry a lone surrogate
