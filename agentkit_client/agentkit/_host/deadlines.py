"""How long a turn may take, and how long the host may take to stop."""

import asyncio
import contextlib
import math
from collections.abc import AsyncIterator, Callable, Iterator

import anyio

from agentkit_client.agentkit._host.replies import RefusalError, logger

_LOOK_EVERY = 0.1  # seconds
_FOR_CLOSING = 5.0  # seconds of the grace, or half of a short one


class Watchdog:
    """Cancels a turn that falls silent, loses its caller or is no longer wanted.

    It cancels once, so that the agent's own clean-up can still await. aiohttp tells a handler of
    a disconnect only if whoever runs the application asked for that, so the connection is looked
    at now and then.
    """

    def __init__(self, idle_timeout: float, is_connected: Callable[[], bool]) -> None:
        self.ended = asyncio.Event()
        self._idle_timeout = idle_timeout
        self._is_connected = is_connected
        self._loop = asyncio.get_running_loop()
        self._silent_since = self._loop.time()
        self._timeout = asyncio.timeout(None)
        self._why: str | None = None

    @contextlib.asynccontextmanager
    async def watching(self) -> AsyncIterator[None]:
        self._task = asyncio.current_task()
        self._next_look = self._loop.call_later(_LOOK_EVERY, self._look)
        try:
            async with self._timeout:
                yield
        except TimeoutError:
            if not self._timeout.expired():
                raise
            raise RefusalError(500, f"the invocation was cancelled: {self._why}") from None
        finally:
            self._next_look.cancel()
            self.ended.set()

    def on_waiting_for_caller(self) -> None:
        """A slow reader is not the agent's silence."""
        self._silent_since = math.inf

    def on_waiting_for_agent(self) -> None:
        self._silent_since = self._loop.time()

    def abort(self, why: str) -> None:
        if not (self._why or self.ended.is_set() or (self._task and self._task.cancelling())):
            self._why = why
            self._timeout.reschedule(self._loop.time())

    def _look(self) -> None:
        if not self._is_connected():
            self.abort("the caller has gone")
        elif self._loop.time() - self._silent_since >= self._idle_timeout:
            logger.warning("an invocation had no event for %g s", self._idle_timeout)
            self.abort(f"it had no event for {self._idle_timeout:g} s")
        if self._why is None:
            self._next_look = self._loop.call_later(_LOOK_EVERY, self._look)


class Grace:
    """The time that a shutdown may take: most of it for turns, the rest for closing the agent.

    Attributes:
        ends: On the event loop's clock; infinite until the shutdown begins.
    """

    def __init__(self) -> None:
        self.ends = math.inf
        self._turns_end = math.inf
        self._scopes: dict[anyio.CancelScope, bool] = {}

    def limit_to(self, seconds: float) -> None:
        """Begin it, or shorten what is left."""
        ends = asyncio.get_running_loop().time() + seconds
        self.ends = min(self.ends, ends)
        self._turns_end = min(self._turns_end, ends - min(_FOR_CLOSING, seconds / 2))
        self._set_deadlines()

    @contextlib.contextmanager
    def bounding(self, *, turns: bool = False) -> Iterator[anyio.CancelScope]:
        """Cancels the block when the grace ends, or the turns' share of it."""
        with anyio.CancelScope() as scope:
            self._scopes[scope] = turns
            self._set_deadlines()
            try:
                yield scope
            finally:
                del self._scopes[scope]

    def _set_deadlines(self) -> None:
        for scope, turns in self._scopes.items():
            scope.deadline = self._turns_end if turns else self.ends
