"""A task group that belongs to no caller."""

import asyncio
import contextvars
import logging
from collections.abc import Awaitable, Callable
from typing import TypeAlias

import anyio
from anyio.abc import TaskGroup

from agentkit_client._run.escapes import contained, describe
from agentkit_client.errors import AgentError, RuntimeClosedError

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
        self._context = contextvars.copy_context()
        self._group: TaskGroup | None = None
        self._task: asyncio.Task[None] | None = None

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
        """Run `work` in the background.

        It sees the caller's context variables only with `for_caller`: shared work must not
        carry one request's tenant or trace into another's.
        """
        if self._group is None:
            raise RuntimeClosedError("the runtime is closed")
        if for_caller:
            self._group.start_soon(self._guard, work)
        else:
            self._context.run(self._group.start_soon, self._guard, work)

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
            if not self._closing.is_set():
                self._on_crash(RuntimeClosedError("the runtime's task was cancelled"))
            await self._clean_up()

    async def _guard(self, work: Work) -> None:
        try:
            await work()
        except BaseException as cause:
            await contained(cause)
            logger.exception("background work failed")
            error = AgentError(f"background work failed: {describe(cause)}")
            error.__cause__ = cause
            self._on_crash(error)
