"""An event loop on a thread of its own, and waiting for it from other threads."""

import asyncio
import atexit
import concurrent.futures
import contextlib
import inspect
import os
import queue
import sys
import threading
from collections.abc import AsyncIterator, Callable, Generator
from functools import partial
from typing import Any

from anyio.from_thread import BlockingPortal, start_blocking_portal

from agentkit_client.errors import RuntimeClosedError

_END = object()
_GRACE_AFTER_CTRL_C = 1.0  # seconds for running tools, in place of `shutdown_grace`
_WAKE_EVERY = 0.25  # seconds; on Windows, Ctrl-C does not interrupt a wait


class Caller:
    """The thread that waits for a call. Meanwhile it runs the callbacks that it gave the call.

    So they may block, they see its database connection, and Ctrl-C interrupts them.
    """

    def __init__(self) -> None:
        self._requests: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()

    async def run(self, function: Callable[..., Any], *args: Any) -> Any:
        """From the loop, have the caller call `function`."""
        outcome: concurrent.futures.Future[Any] = concurrent.futures.Future()

        def call() -> None:
            if outcome.set_running_or_notify_cancel():
                try:
                    outcome.set_result(function(*args))
                except Exception as error:
                    outcome.set_exception(error)

        self._requests.put(call)
        return await asyncio.wrap_future(outcome)

    async def each(self, items: Any) -> AsyncIterator[Any]:
        """From the loop, have the caller read `items`."""
        iterator = await self.run(iter, items)
        while (item := await self.run(next, iterator, _END)) is not _END:
            yield item

    def wait_for(self, future: concurrent.futures.Future[Any]) -> Any:
        future.add_done_callback(lambda _: self._requests.put(lambda: None))
        try:
            while not future.done():
                try:
                    request = self._requests.get(timeout=_WAKE_EVERY)
                except queue.Empty:
                    continue
                request()
        except BaseException:
            with contextlib.suppress(RuntimeError):  # the loop has stopped
                future.cancel()
            raise
        if future.cancelled():
            raise RuntimeClosedError("the runtime closed during this call")
        return future.result()


class Portal:
    """Keeps one async context manager open, from `with` or from its first use."""

    def __init__(self, resource: contextlib.AbstractAsyncContextManager[Any]) -> None:
        self._resource = resource
        self._lock = threading.Lock()
        self._thread = contextlib.ExitStack()
        self._loop: BlockingPortal | None = None
        self._opened_in: int | None = None  # a process id
        self._entered: Any = None

    def __enter__(self) -> Any:
        with self._lock:
            if self._loop is None:
                self._open()
        return self._entered

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.close(error)

    def call(self, function: Callable[[], Any], caller: Caller) -> Any:
        """Call `function` on the loop, await what it returns if need be, and wait for that."""
        return caller.wait_for(self._open_loop().start_task_soon(_outcome_of, function))

    def iterate(self, items: AsyncIterator[Any], caller: Caller) -> Generator[Any, None, None]:
        while (item := self.call(partial(anext, items, _END), caller)) is not _END:
            try:
                yield item
            except GeneratorExit:
                # Not waited for: the garbage collector may get here on any thread.
                if inspect.isasyncgen(items) and (loop := self._loop):
                    with contextlib.suppress(RuntimeError):
                        loop.start_task_soon(items.aclose)
                raise

    def close(self, cause: BaseException | None = None) -> None:
        if self._opened_in != os.getpid():
            return
        with self._lock:
            loop, self._loop = self._loop, None
            if loop is not None:
                atexit.unregister(self._close_at_exit)
                grace = _GRACE_AFTER_CTRL_C if isinstance(cause, KeyboardInterrupt) else None
                # A second Ctrl-C leaves the thread, which is a daemon, to finish alone.
                Caller().wait_for(loop.start_task_soon(self._leave, grace))
                loop.call(loop.stop, True)  # ends the calls that other threads still wait for
                self._thread.close()

    def _open(self) -> None:
        with contextlib.ExitStack() as thread:
            loop = thread.enter_context(start_blocking_portal())
            self._entered = Caller().wait_for(loop.start_task_soon(self._resource.__aenter__))
            self._thread = thread.pop_all()
        self._loop, self._opened_in = loop, os.getpid()
        atexit.register(self._close_at_exit)

    def _open_loop(self) -> BlockingPortal:
        if self._opened_in is None:
            self.__enter__()
        if (loop := self._loop) is None:
            raise RuntimeClosedError("the runtime is closed")
        if self._opened_in != os.getpid():
            raise RuntimeClosedError(
                "the runtime was opened before this process was forked, and its thread stayed "
                "with the parent: first use it after the fork"
            )
        return loop

    async def _leave(self, grace: float | None) -> None:
        leaving = asyncio.ensure_future(self._resource.__aexit__(None, None, None))
        try:
            await asyncio.wait([leaving], timeout=grace)
        finally:
            leaving.cancel()  # a runtime then stops waiting for its tools, and still cleans up
        await asyncio.wait([leaving])
        if not leaving.cancelled():
            leaving.result()

    def _close_at_exit(self) -> None:
        self.close(getattr(sys, "last_value", None))


async def _outcome_of(function: Callable[[], Any]) -> Any:
    result = function()
    return await result if inspect.isawaitable(result) else result
