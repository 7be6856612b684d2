"""An event loop on a thread of its own, which lasts while one async context manager is open."""

import asyncio
import concurrent.futures
import contextlib
import contextvars
import functools
import os
import threading
from typing import Any


class LoopThread(threading.Thread):
    """A daemon, so that a second Ctrl-C can end the program while it still closes.

    Nothing here waits for the loop, which stands still once the interpreter is being torn down.
    """

    def __init__(self, resource: contextlib.AbstractAsyncContextManager[Any]) -> None:
        super().__init__(name="agentkit_client loop", daemon=True)
        self.process = os.getpid()
        self.entered: concurrent.futures.Future[Any] = concurrent.futures.Future()
        self.left: concurrent.futures.Future[None] = concurrent.futures.Future()
        self.loop = asyncio.new_event_loop()
        self._closing = asyncio.Event()
        # An empty context keeps the first caller's variables out of the work that all share.
        self._task = self.loop.create_task(self._hold(resource), context=contextvars.Context())

    def run(self) -> None:
        try:
            with asyncio.Runner(loop_factory=lambda: self.loop) as runner:
                runner.run(asyncio.wait([self._task]))
            if not self._task.cancelled():
                self._task.result()
        except BaseException as error:
            (self.left if self.entered.done() else self.entered).set_exception(error)
        if not self.left.done():
            self.left.set_result(None)

    def stop(self, grace: float | None = None) -> None:
        """Have it close. After `grace` seconds a runtime stops waiting for its tools."""
        if self.process == os.getpid():
            with contextlib.suppress(RuntimeError):  # it has ended
                self.loop.call_soon_threadsafe(self._closing.set)
                if grace is not None:
                    cut = functools.partial(self.loop.call_later, grace, self._task.cancel)
                    self.loop.call_soon_threadsafe(cut)

    async def _hold(self, resource: contextlib.AbstractAsyncContextManager[Any]) -> None:
        async with resource as entered:
            self.entered.set_result(entered)
            await self._closing.wait()
