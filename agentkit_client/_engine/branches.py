"""Knowing when all of a run's parallel work waits, so that it needs no worker."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TypeVar

import anyio
import anyio.lowlevel

from agentkit_client._engine.endings import HaltedError
from agentkit_client.results import Pause

T = TypeVar("T")

_TURNS_TO_SETTLE = 16  # of the event loop; each level of `asyncio.gather` takes about three

_current: "ContextVar[Branch]" = ContextVar("agentkit_client.branch")


@dataclass(frozen=True, eq=False, kw_only=True)
class Wait:
    """What a branch waits for.

    Attributes:
        requeue_after: Set if mail and time cannot help, so that the run must go back to its queue.
    """

    pause: Pause | None = None
    until: float | None = None
    wants_messages: bool = False
    requeue_after: float | None = None


@dataclass(eq=False)
class Branch:
    """One line of work. A tool's own tasks, as under `asyncio.gather`, share the tool's branch."""

    on_change: Callable[[], None]
    _children: "list[Branch]" = field(default_factory=list)
    _waits: dict[asyncio.Future[None], Wait] = field(default_factory=dict)
    _steps: int = 0

    @staticmethod
    def current() -> "Branch":
        return _current.get()

    def enter(self) -> None:
        """Make it the branch of this task, and of those that the task starts."""
        _current.set(self)

    @property
    def is_idle(self) -> bool:
        if self._children:
            return all(child.is_idle for child in self._children)
        return bool(self._waits) and not self._steps

    def waits(self) -> Iterator[Wait]:
        yield from self._waits.values()
        for child in self._children:
            yield from child.waits()

    def wake_all(self) -> None:
        waits, self._waits = self._waits, {}
        for waiter in waits:
            if not waiter.done():
                waiter.set_result(None)
        for child in self._children:
            child.wake_all()

    async def wait(self, wait: Wait) -> None:
        """Returns at the next news, which may be for another."""
        waiter = asyncio.get_running_loop().create_future()
        self._waits[waiter] = wait
        self.on_change()
        try:
            await waiter
        finally:
            self._waits.pop(waiter, None)

    @contextmanager
    def busy(self) -> Iterator[None]:
        self._steps += 1
        try:
            yield
        finally:
            self._steps -= 1
            self.on_change()

    def linger(self, seconds: float) -> None:
        """Count as busy a little longer, while a tool's own tasks get to their next steps."""

        def end() -> None:
            self._steps -= 1
            self.on_change()

        self._steps += 1
        asyncio.get_running_loop().call_later(seconds, once_settled, end)

    async def fork(self, jobs: Sequence[Callable[[], Awaitable[T]]]) -> list[T]:
        """Run the jobs at once. A failure cancels the others, but a halt lets them reach theirs."""
        if len(jobs) == 1:
            return [await jobs[0]()]
        results: dict[int, T] = {}
        failures: list[Exception] = []

        async def run(index: int, child: Branch) -> None:
            child.enter()
            try:
                results[index] = await jobs[index]()
            except HaltedError as halted:
                failures.append(halted)
            except Exception as error:
                failures.insert(0, error)
                group.cancel_scope.cancel()
            finally:
                self._children.remove(child)
                self.on_change()

        async with anyio.create_task_group() as group:
            for index in range(len(jobs)):
                self._children.append(child := Branch(self.on_change))
                group.start_soon(run, index, child)
        if failures:
            raise failures[0]
        await anyio.lowlevel.checkpoint_if_cancelled()
        return [results[index] for index in range(len(jobs))]


def once_settled(callback: Callable[[], None], turns: int = _TURNS_TO_SETTLE) -> None:
    """Call it when the tasks that are ready now have had the time to reach their next wait."""
    if turns:
        asyncio.get_running_loop().call_soon(once_settled, callback, turns - 1)
    else:
        callback()


async def together(jobs: Sequence[Callable[[], Awaitable[T]]]) -> list[T]:
    return await Branch.current().fork(jobs)
