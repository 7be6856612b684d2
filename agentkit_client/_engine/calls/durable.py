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
from agentkit_client._engine.calls import messages, step_outcomes
from agentkit_client._engine.calls.step_keys import StepKeys
from agentkit_client._engine.calls.step_order import StepOrder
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
        self._order = StepOrder(run.ledger)
        self._branch = Branch.current()
        self._calls: dict[str, UserCall] = {}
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
        key = self._keys.next(f"step {name}", *args, *kwargs.values())
        unstorable, failure = f"{key}.unstorable", f"{key}.failure{self._keys.attempt}"
        stored = (self._run.journal.find(each, e.Noted) for each in (failure, unstorable, key))
        cause = None
        if not (outcome := next(filter(None, stored), None)):
            await self._turn_of(None)
            await self._run.before_step()
            self._keys.end_if_left_behind()
            with self._working(), self._keys.within(key):
                state = self._run.copy_of_state()
                try:
                    value = await self._call(key, partial(function, *args, **kwargs))
                    failure = unstorable  # it has acted, so no retry may repeat it
                    outcome = step_outcomes.value_entry(key, name, function, value)
                except Exception as error:
                    outcome, cause = step_outcomes.failure_entry(failure, error), error
                self._run.store_state(key, since=state)
                await self._store(outcome)
        await self._turn_of(outcome)
        if outcome.key == key:
            return step_outcomes.value_in(outcome, function)
        raise step_outcomes.failure_in(outcome, type(cause) if cause else Exception) from cause

    async def sleep(self, seconds: float) -> None:
        run, key = self._run, self._keys.next("sleep", seconds)
        if not (woken := run.journal.find(key, e.Woken)):
            await self._turn_of(None)
            until = run.now() + seconds
            what = f"it sleeps until {moment(until):%Y-%m-%d %H:%M:%S} UTC"
            until = run.journal.add(e.Waiting(f"{key}.wait", what=what, until=until)).until or 0.0
            with self._resting():
                await run.until(lambda: run.now() >= until or None, Wait(until=until))
                await self._store(woken := e.Woken(key))
        await self._turn_of(woken)

    async def wait_for(self, name: str, timeout: float | None) -> Any:
        run, key = self._run, self._keys.next(f"wait {name}")
        if not (woken := run.journal.find(key, e.Woken)):
            await self._turn_of(None)
            with self._resting():
                woken = await messages.wait(run, key, name, timeout)
        await self._turn_of(woken)
        if woken.letter_id is None:
            raise TimeoutError(f"no message {name!r} came within {timeout:g} s")
        return messages.data_in(run, woken.letter_id)

    async def progress(self, text: str) -> None:
        key = self._keys.next(f"progress {text}")
        self._run.journal.add(e.Reported(key, call=self._call_key, text=_codec.sendable(text)))

    def from_thread(self, work: Coroutine[Any, Any, T]) -> T:
        """For a `def` tool. If its run is given up, it is unwound as a task would be."""

        async def as_the_tool() -> T:
            self._branch.enter()
            self._keys.adopt_task(may_be_the_tools=self._user_call.is_on_thread)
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

    async def _call(self, key: str, function: Callable[[], Any]) -> Any:
        """A thread outlasts the tool's timeout, so the next attempt waits for the same one."""
        call = self._calls.pop(key, None) or UserCall(self._run, self._run.threads.spare())
        try:
            return await call.attempt(function)
        finally:
            if call.is_on_thread:
                self._calls[key] = call

    async def _turn_of(self, outcome: e.Entry | None) -> None:
        if not self._keys.is_in_own_task:
            await self._order.turn_of(outcome)
            self._keys.end_if_left_behind()
            self._linger()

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
        with self._branch.busy():
            await self._run.journal.flush(fence=True)

    @contextlib.contextmanager
    def _working(self) -> Iterator[None]:
        self._under_way[ended := self._loop.create_future()] = _this_task()
        try:
            with self._branch.busy():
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
            self._branch.linger(_BETWEEN_STEPS if self._keys.has_tasks else 0)


@contextlib.contextmanager
def _stopped(clock: anyio.CancelScope) -> Iterator[None]:
    left, clock.deadline = clock.deadline - anyio.current_time(), math.inf
    yield
    clock.deadline = anyio.current_time() + left


def _this_task() -> asyncio.Task[Any]:
    task = asyncio.current_task()
    assert task is not None
    return task
