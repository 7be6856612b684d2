"""An event loop on a thread of its own, and calls into it that wait for their result."""

import asyncio
import atexit
import concurrent.futures
import contextlib
import contextvars
import inspect
import os
import queue
import sys
import threading
import weakref
from collections.abc import AsyncIterator, Callable, Generator
from functools import partial
from typing import Any

from agentkit_client._run.user_code import thread_lent
from agentkit_client.errors import RuntimeClosedError

_END = object()
_GRACE_AFTER_CTRL_C = 1.0  # seconds for running tools, in place of `shutdown_grace`
_WAKE_EVERY = 0.25  # seconds; on Windows, Ctrl-C does not interrupt a wait
_AWAITED_AT_EXIT: weakref.WeakSet["LoopThread"] = weakref.WeakSet()


class LoopThread(threading.Thread):
    """Runs a loop for as long as one async context manager is open.

    It is a daemon, so that a second Ctrl-C can end the program while it still closes.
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
                    cut = partial(self.loop.call_later, grace, self._task.cancel)
                    self.loop.call_soon_threadsafe(cut)

    async def _hold(self, resource: contextlib.AbstractAsyncContextManager[Any]) -> None:
        async with resource as entered:
            self.entered.set_result(entered)
            await self._closing.wait()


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
                except StopIteration as error:  # which no future of asyncio can hold
                    failure = RuntimeError("a callback raised StopIteration")
                    failure.__cause__ = error
                    outcome.set_exception(failure)
                except Exception as error:
                    outcome.set_exception(error)

        self._requests.put(call)
        return await asyncio.wrap_future(outcome)

    async def each(self, items: Any) -> AsyncIterator[Any]:
        """From the loop, have the caller read `items`."""
        iterator = await self.run(iter, items)
        while (item := await self.run(next, iterator, _END)) is not _END:
            yield item

    def wait_for(self, future: concurrent.futures.Future[Any], thread: LoopThread) -> Any:
        future.add_done_callback(lambda _: self._requests.put(lambda: None))
        while not future.done() and thread.is_alive():
            try:
                request = self._requests.get(timeout=_WAKE_EVERY)
            except queue.Empty:
                continue
            request()
        if future.cancelled() or not future.done():
            raise RuntimeClosedError("the runtime closed during this call")
        return future.result()


class Portal:
    """Keeps one async context manager open, from `with` or from its first use.

    It is closed at the latest when nothing refers to the portal, or when the program ends.
    """

    def __init__(self, resource: contextlib.AbstractAsyncContextManager[Any]) -> None:
        self._resource = resource
        self._lock = threading.Lock()
        self._thread: LoopThread | None = None
        self._is_closed = False

    def __enter__(self) -> Any:
        return self._open_thread().entered.result()

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.close(error)

    def call(self, function: Callable[[], Any], caller: Caller) -> Any:
        """Call `function` on the loop, await what it returns if need be, and wait for that."""
        thread = self._open_thread()
        future = _submit(function, thread)
        try:
            with thread_lent():
                return caller.wait_for(future, thread)
        finally:
            future.cancel()

    def iterate(self, items: AsyncIterator[Any], caller: Caller) -> Generator[Any, None, None]:
        while (item := self.call(partial(anext, items, _END), caller)) is not _END:
            try:
                yield item
            except GeneratorExit:
                # Not waited for: the garbage collector may get here on any thread.
                if inspect.isasyncgen(items) and self._thread and not self._is_closed:
                    _submit(items.aclose, self._thread)
                raise

    def close(self, cause: BaseException | None = None) -> None:
        if self._thread and not self._is_closed:
            self._is_closed = True
            _close(self._thread, cause)

    def _open_thread(self) -> LoopThread:
        if self._thread is None:
            with self._lock:
                self._thread = self._thread or self._start()
        if self._is_closed:
            raise RuntimeClosedError("the runtime is closed")
        if self._thread.process != os.getpid():
            raise RuntimeClosedError(
                "the runtime was opened before this process was forked, and its thread stayed "
                "with the parent: first use it after the fork"
            )
        if self._thread is threading.current_thread():
            raise RuntimeError("an async tool cannot block on its own runtime: make it a plain def")
        return self._thread

    def _start(self) -> LoopThread:
        thread = LoopThread(self._resource)
        try:
            thread.start()
            Caller().wait_for(thread.entered, thread)
        except BaseException:
            thread.stop(grace=0)
            raise
        _AWAITED_AT_EXIT.add(thread)
        weakref.finalize(self, thread.stop).atexit = False
        return thread


def _submit(function: Callable[[], Any], thread: LoopThread) -> concurrent.futures.Future[Any]:
    outcome = _outcome_of(function)
    try:
        return asyncio.run_coroutine_threadsafe(outcome, thread.loop)
    except RuntimeError:  # the loop is closed, which is what a waiting caller then finds
        outcome.close()
        return concurrent.futures.Future()


def _close(thread: LoopThread, cause: BaseException | None) -> None:
    _AWAITED_AT_EXIT.discard(thread)  # a second Ctrl-C leaves it to finish alone
    thread.stop(_GRACE_AFTER_CTRL_C if isinstance(cause, KeyboardInterrupt) else None)
    if thread.process == os.getpid() and thread is not threading.current_thread():
        Caller().wait_for(thread.left, thread)
        thread.join()


@atexit.register
def _close_all() -> None:
    for thread in list(_AWAITED_AT_EXIT):
        _close(thread, getattr(sys, "last_value", None))


async def _outcome_of(function: Callable[[], Any]) -> Any:
    result = function()
    return await result if inspect.isawaitable(result) else result
