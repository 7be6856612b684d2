"""The steps, waits and reports of a tool that may outlive its process."""

import asyncio
import contextlib
import math
from collections import Counter
from collections.abc import Callable, Coroutine, Iterator
from concurrent.futures import CancelledError, Future
from functools import partial
from typing import Any, TypeVar

import anyio

from agentkit_client import _codec
from agentkit_client._definition import names
from agentkit_client._engine.branches import Branch, Wait
from agentkit_client._engine.calls import step_outcomes
from agentkit_client._engine.journal import entries as e
from agentkit_client._engine.pauses import moment
from agentkit_client._engine.run import Run
from agentkit_client._engine.store import Letter
from agentkit_client._run.user_code import UserCall

T = TypeVar("T")


class Steps:
    """What a `ToolContext` acts through. After a wait or a crash, the tool runs from its start.

    The tool's own steps are known by their names and their order. Tasks that it starts keep no
    order, so their steps are known by their arguments too.
    """

    def __init__(self, run: Run, call_key: str, user_call: UserCall) -> None:
        self._run = run
        self._call_key = call_key
        self._user_call = user_call
        self._loop = asyncio.get_running_loop()
        self._own_tasks = {asyncio.current_task()}
        self._seen: Counter[str] = Counter()
        self._attempt = 0
        self._waits = 0
        self._time_left = math.inf
        self._from_thread: set[Future[Any]] = set()
        self._is_abandoned = False
        user_call.on_abandoned = self._abandon

    def begin_again(self) -> None:
        """A retry gets the values of the steps that succeeded, and repeats those that failed."""
        self._seen.clear()
        self._attempt += 1

    async def step(self, name: str, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        run, key = self._run, self._key(f"step {name}", [args, kwargs])
        failure_key = f"{key}.failure{self._attempt}"
        if failed := run.journal.find(failure_key, e.Noted):
            raise step_outcomes.failure_in(failed)
        if not (noted := run.journal.find(key, e.Noted)):
            with Branch.current().busy():
                try:
                    call = UserCall(run, run.threads.spare())
                    value = await call.attempt(partial(function, *args, **kwargs))
                    noted = step_outcomes.value_entry(key, name, function, value)
                except Exception as error:
                    await self._store(step_outcomes.failure_entry(failure_key, error))
                    raise
                await self._store(noted)
        return step_outcomes.value_in(noted, function)

    async def sleep(self, seconds: float) -> None:
        run, key = self._run, self._key("sleep", None)
        if not run.journal.find(key, e.Woken):
            until = run.now() + seconds
            what = f"it sleeps until {moment(until):%Y-%m-%d %H:%M:%S} UTC"
            until = run.journal.add(e.Waiting(f"{key}.wait", what=what, until=until)).until or 0.0
            with self._off_the_clock():
                await run.until(lambda: run.now() >= until or None, Wait(until=until))
            await self._store(e.Woken(key))

    async def wait_for(self, name: str, timeout: float | None) -> Any:
        with self._off_the_clock():
            return await next_message(self._run, self._key(f"wait {name}", None), name, timeout)

    async def progress(self, text: str) -> None:
        key = self._key(f"progress {text}", None)
        self._run.journal.add(e.Reported(key, call=self._call_key, text=_codec.sendable(text)))

    def from_thread(self, work: Coroutine[Any, Any, T]) -> T:
        """For a `def` tool. If its run is given up, it is unwound as a task would be."""

        async def as_the_tool() -> T:
            self._own_tasks.add(asyncio.current_task())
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

    def _abandon(self) -> None:
        self._is_abandoned = True
        for future in list(self._from_thread):
            future.cancel()

    def _key(self, what: str, arguments: object) -> str:
        if asyncio.current_task() not in self._own_tasks:
            what += f" {step_outcomes.fingerprint(arguments)}"
        self._seen[what] += 1
        return f"{self._call_key}.s{names.digest(ascii(what))}-{self._seen[what]}"

    async def _store(self, entry: e.Entry) -> None:
        self._run.journal.add(entry)
        with Branch.current().busy():
            await self._run.journal.flush(fence=True)

    @contextlib.contextmanager
    def _off_the_clock(self) -> Iterator[None]:
        """The tool's `timeout` is for its work."""
        clock = self._user_call.clock
        if not self._waits:
            self._time_left, clock.deadline = clock.deadline - anyio.current_time(), math.inf
        self._waits += 1
        try:
            yield
        finally:
            self._waits -= 1
            if not self._waits:
                clock.deadline = anyio.current_time() + self._time_left


async def next_message(run: Run, key: str, name: str | None, timeout: float | None) -> Any:
    """The oldest message of that name, or of any, that no step has taken. Raises `TimeoutError`."""
    if not (woken := run.journal.find(key, e.Woken)):
        what = f"it waits for the message {name!r}" if name else "it waits for a message"
        until = None if timeout is None else run.now() + timeout
        until = run.journal.add(e.Waiting(f"{key}.wait", what=what, until=until)).until

        def is_wanted(letter: Letter) -> bool:
            if letter.kind != "message" or letter.id in run.ledger.taken_letters:
                return False
            is_in_time = until is None or letter.at <= until
            return is_in_time and name in (None, _codec.parse_json(letter.body)["name"])

        def first_wanted() -> str | None:
            return next((each.id for each in run.mail if is_wanted(each)), None)

        def is_over() -> bool | None:
            return bool(first_wanted() or (until is not None and run.now() >= until)) or None

        await run.until(is_over, Wait(until=until, wants_messages=name is None))
        if not first_wanted():  # one may have come in time, since the last look
            await run.look()
        woken = run.journal.add(e.Woken(key, letter_id=first_wanted()))
        with Branch.current().busy():
            await run.journal.flush(fence=True)
    if woken.letter_id is None:
        raise TimeoutError(f"no message {name!r} came within {timeout:g} s")
    letter = next(each for each in run.mail if each.id == woken.letter_id)
    return _codec.parse_json(letter.body)["data"]
