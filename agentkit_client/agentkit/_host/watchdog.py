"""Ends a turn that falls silent, loses its caller or is no longer wanted."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable

from agentkit_client.agentkit._host.replies import RefusalError, logger

_LOOK_EVERY = 0.1  # seconds


class Watchdog:
    """Cancels a turn once, so that the agent's own clean-up can still await.

    aiohttp tells a handler of a disconnect only if whoever runs the application asked for that,
    so the connection is looked at now and then.
    """

    def __init__(self, idle_timeout: float, is_connected: Callable[[], bool]) -> None:
        self.ended = asyncio.Event()
        self._idle_timeout = idle_timeout
        self._is_connected = is_connected
        self._loop = asyncio.get_running_loop()
        self._last_event = self._loop.time()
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

    def on_event(self) -> None:
        self._last_event = self._loop.time()

    def abort(self, why: str) -> None:
        if not (self._why or self.ended.is_set() or (self._task and self._task.cancelling())):
            self._why = why
            self._timeout.reschedule(self._loop.time())

    def _look(self) -> None:
        if not self._is_connected():
            self.abort("the caller has gone")
        elif self._loop.time() - self._last_event >= self._idle_timeout:
            logger.warning("an invocation had no event for %g s", self._idle_timeout)
            self.abort(f"it had no event for {self._idle_timeout:g} s")
        if self._why is None:
            self._next_look = self._loop.call_later(_LOOK_EVERY, self._look)
