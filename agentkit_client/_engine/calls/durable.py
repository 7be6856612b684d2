"""The steps, waits and reports of a tool that may outlive its process."""

import asyncio
import contextlib
import math
from collections.abc import Callable, Coroutine, Iterator
from concurrent.futures import CancelledError, Future
from functools import partial
from typing import Any, TypeVar

import anyio

from agentkit_client import _codec
from agentkit_client._engine.branches import Branch, Wait
from agentkit_client._engine.calls import step_outcomes
from agentkit_client._engine.calls.messages import next_message
from agentkit_client._engine.calls.step_keys import StepKeys
from agentkit_client._engine.journal import entries as e
from agentkit_client._engine.pauses import moment
from agentkit_client._engine.run import Run
from agentkit_client._run.threads import lent
from agentkit_client._run.user_code import UserCall

T = TypeVar("T")

_BETWEEN_STEPS = 0.25  # seconds that a tool's task has for getting to its next step


class Steps:
    """What a `ToolContext` acts through. After a wait or a crash, the tool runs from its start."""

    def __init__(self, run: Run, call_key: str, user_call: UserCall) -> None:
        self._run = run
        self._call_key = call_key
        self._user_call = user_call
        self._keys = StepKeys(call_key)
        self._loop = asyncio.get_running_loop()
        self._under_way: dict[asyncio.Future[None], asyncio.Task[Any]] = {}
        self._waiting: list[asyncio.Task[Any]] = []
        self._while_waiting = contextlib.ExitStack()
        self._from_thread: set[Future[Any]] = set()
        self._is_abandoned = False
        user_call.on_abandoned = self._abandon

    async def attempt(self, function: Callable[[], Any], timeout: float | None) -> Any:
        """A retry gets the values of the steps that succeeded, and repeats those that failed."""
        try:
            returned = await self._user_call.attempt(function, timeout)
        except Exception:
            if not self._user_call.is_on_thread:  # else the next attempt waits for the same one
                await self._end_attempt(timeout)
            raise
        await self._end_attempt(timeout)
        return returned

    async def step(self, name: str, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        find, key = self._run.journal.find, self._keys.next(f"step {name}", [args, kwargs])
        failure_key, unstorable_key = f"{key}.failure{self._keys.attempt}", f"{key}.unstorable"
        if failed := find(failure_key, e.Noted) or find(unstorable_key, e.Noted):
            raise step_outcomes.failure_in(failed)
        if noted := find(key, e.Noted):
            return step_outcomes.value_in(noted, function)

        await self._run.before_step()
        with self._working(), self._keys.within(key):
            state, call = self._run.copy_of_state(), UserCall(self._run, self._run.threads.spare())
            try:
                value = await call.attempt(partial(function, *args, **kwargs))
                failure_key = unstorable_key  # it has acted, so no retry may repeat it
                noted = step_outcomes.value_entry(key, name, function, value)
            except Exception as error:
                self._run.store_state(key, since=state)
                await self._store(failed := step_outcomes.failure_entry(failure_key, error))
                raise step_outcomes.failure_in(failed, type(error)) from error
            self._run.store_state(key, since=state)
            await self._store(noted)
        return step_outcomes.value_in(noted, function)

    async def sleep(self, seconds: float) -> None:
        run, key = self._run, self._keys.next("sleep", seconds, is_wait=True)
        if not run.journal.find(key, e.Woken):
            until = run.now() + seconds
            what = f"it sleeps until {moment(until):%Y-%m-%d %H:%M:%S} UTC"
            until = run.journal.add(e.Waiting(f"{key}.wait", what=what, until=until)).until or 0.0
            with self._resting():
                await run.until(lambda: run.now() >= until or None, Wait(until=until))
                await self._store(e.Woken(key))

    async def wait_for(self, name: str, timeout: float | None) -> Any:
        key = self._keys.next(f"wait {name}", None, is_wait=True)
        with self._resting():
            return await next_message(self._run, key, name, timeout)

    async def progress(self, text: str) -> None:
        key = self._keys.next(f"progress {text}", None)
        self._run.journal.add(e.Reported(key, call=self._call_key, text=_codec.sendable(text)))

    def from_thread(self, work: Coroutine[Any, Any, T]) -> T:
        """For a `def` tool. If its run is given up, it is unwound as a task would be."""

        async def as_the_tool() -> T:
            self._keys.own_tasks.add(asyncio.current_task())
            if self._is_abandoned:
                work.close()
                raise asyncio.CancelledError
            return await work

        future = asyncio.run_coroutine_threadsafe(as_the_tool(), self._loop)
        self._from_thread.add(future)
        try:
            return future.result()
        except CancelledError:  # which, unlike asyncio's, an `except Exception` would catch
            raise asyncio.CancelledError from None
        finally:
            self._from_thread.discard(future)

    async def _end_attempt(self, patience: float | None) -> None:
        """`asyncio.gather` leaves tasks behind if one fails. Their steps must not begin twice."""
        self._keys.end_attempt()
        for task in self._waiting:
            task.cancel()
        if self._under_way:
            await asyncio.wait(self._under_way, timeout=patience)
        for task in self._under_way.values():
            task.cancel()
        self._keys.begin_again()

    def _abandon(self) -> None:
        self._is_abandoned = True
        self._keys.end_attempt()
        for future in list(self._from_thread):
            future.cancel()
        for task in (*self._waiting, *self._under_way.values()):
            task.cancel()

    async def _store(self, entry: e.Entry) -> None:
        self._run.journal.add(entry)
        with Branch.current().busy():
            await self._run.journal.flush(fence=True)

    @contextlib.contextmanager
    def _working(self) -> Iterator[None]:
        self._under_way[ended := self._loop.create_future()] = _this_task()
        try:
            with Branch.current().busy():
                yield
        finally:
            self._linger()
            del self._under_way[ended]
            ended.set_result(None)

    @contextlib.contextmanager
    def _resting(self) -> Iterator[None]:
        """A tool that waits is off its `timeout`, and leaves its slot and its thread to others."""
        if not self._waiting:
            self._while_waiting.enter_context(_stopped(self._user_call.clock))
            self._while_waiting.enter_context(lent(self._run.services.tool_slots))
            if self._user_call.is_on_thread:
                self._while_waiting.enter_context(lent(self._run.threads.slots))
        self._waiting.append(task := _this_task())
        self._linger()
        try:
            yield
        finally:
            self._waiting.remove(task)
            self._linger()
            if not self._waiting:
                self._while_waiting.close()

    def _linger(self) -> None:
        """While one task waits, another may be on its way from one step to the next."""
        if self._waiting:
            Branch.current().linger(_BETWEEN_STEPS if self._keys.has_tasks else 0)


@contextlib.contextmanager
def _stopped(clock: anyio.CancelScope) -> Iterator[None]:
    left, clock.deadline = clock.deadline - anyio.current_time(), math.inf
    yield
    clock.deadline = anyio.current_time() + left


def _this_task() -> asyncio.Task[Any]:
    task = asyncio.current_task()
    assert task is not None
    return task
