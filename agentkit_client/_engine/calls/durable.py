"""The steps, waits and reports of a tool that may outlive its process."""

from collections.abc import Callable, Coroutine
from functools import partial
from typing import Any, TypeVar

from agentkit_client import _codec
from agentkit_client._definition.context import ToolContext
from agentkit_client._engine.branches import Wait
from agentkit_client._engine.calls import messages, step_outcomes
from agentkit_client._engine.calls.step_keys import described
from agentkit_client._engine.calls.tool_tasks import ToolTasks
from agentkit_client._engine.journal import entries as e
from agentkit_client._engine.pauses import moment
from agentkit_client._engine.run import Run
from agentkit_client._run.user_code import UserCall
from agentkit_client.errors import DefinitionError

T = TypeVar("T")


class Steps:
    """What a `ToolContext` acts through. After a wait or a crash, the tool runs from its start."""

    def __init__(
        self, run: Run, call_key: str, user_call: UserCall, *, may_retry: bool = False
    ) -> None:
        self._run = run
        self._call_key = call_key
        self._user_call = user_call
        self._may_retry = may_retry
        self._tasks = ToolTasks(run, call_key, user_call)
        self._keys = self._tasks.keys
        self._on_threads: dict[str, UserCall] = {}

    async def attempt(self, function: Callable[[], Any], timeout: float | None) -> Any:
        """A retry gets the values of the steps that succeeded, and repeats those that failed."""
        try:
            returned = await self._user_call.attempt(function, timeout)
        except Exception:
            if not self._user_call.is_on_thread:  # else the next attempt waits for the same one
                await self._tasks.end_attempt(timeout)
            raise
        await self._tasks.end_attempt(timeout)
        return returned

    async def step(self, name: str, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        call, find = partial(function, *args, **kwargs), self._run.journal.find
        key = self._tasks.next_key(f"step {name}", self._arguments_of(call))
        failures = [f"{key}.failure{attempt}" for attempt in range(self._keys.attempt + 1)]
        stored = (find(each, e.Noted) for each in (failures[-1], f"{key}.unstorable", key))
        outcome, cause = next(filter(None, stored), None), None
        if outcome is None:
            await self._tasks.turn_of(None)
            await self._run.before_step()
            self._keys.end_if_left_behind()
            with self._tasks.working(key):
                outcome, cause = await self._take(key, name, call, function)
        await self._tasks.turn_of(outcome)
        if self._may_retry and any(find(each, e.Noted) for each in failures):
            self._keys.doubt_order()
        if outcome.key == key:
            return step_outcomes.value_in(outcome, function)
        raise step_outcomes.failure_in(outcome, type(cause) if cause else Exception) from cause

    async def sleep(self, seconds: float) -> None:
        run, key = self._run, self._tasks.next_key("sleep", str(seconds))
        await self._tasks.turn_of(woken := run.journal.find(key, e.Woken))
        if woken is None:
            until = run.now() + seconds
            what = f"it sleeps until {moment(until):%Y-%m-%d %H:%M:%S} UTC"
            until = run.journal.add(e.Waiting(f"{key}.wait", what=what, until=until)).until or 0.0
            with self._tasks.waiting():
                await run.until(lambda: run.now() >= until or None, Wait(until=until))
                await self._tasks.turn_to_wake(until)
                run.journal.add(e.Woken(key))

    async def wait_for(self, name: str, timeout: float | None) -> Any:
        run, key = self._run, self._tasks.next_key(f"wait {name}")
        await self._tasks.turn_of(woken := run.journal.find(key, e.Woken))
        while woken is None:
            wait = messages.MessageWait(run, key, name, timeout)
            with self._tasks.waiting():
                await self._tasks.turn_to_wake(await wait.until_over())
                woken = wait.end()  # only now, since the loser of a race must take no message
        if woken.letter_id is None:
            raise TimeoutError(f"no message {name!r} came within {timeout:g} s")
        return messages.data_in(run, woken.letter_id)

    async def progress(self, text: str) -> None:
        key = self._tasks.next_key(f"progress {text}")
        self._run.journal.add(e.Reported(key, call=self._call_key, text=_codec.sendable(text)))

    def from_thread(self, work: Coroutine[Any, Any, T]) -> T:
        return self._tasks.from_thread(work)

    async def _take(
        self, key: str, name: str, call: partial[Any], function: Callable[..., Any]
    ) -> tuple[e.Noted, Exception | None]:
        run, failure, cause = self._run, f"{key}.failure{self._keys.attempt}", None
        await run.journal.flush()  # the end of a wait that has led here
        state, arguments = run.copy_of_state(), self._arguments_of(call)
        try:
            value = await self._call(key, call)
            failure = f"{key}.unstorable"  # it has acted, so no retry may repeat it
            if arguments and self._arguments_of(call) != arguments:
                raise DefinitionError(
                    f"step {name!r} has run, but has changed the arguments that it is known by. "
                    "A replay would lose that change, so return the new value instead"
                )
            outcome = step_outcomes.value_entry(key, name, function, value)
        except Exception as error:
            outcome, cause = step_outcomes.failure_entry(failure, error), error
        run.store_state(key, since=state)
        await self._tasks.store(outcome)
        return outcome, cause

    async def _call(self, key: str, function: Callable[[], Any]) -> Any:
        """A thread outlasts the tool's timeout, so the next attempt waits for the same one."""
        call = self._on_threads.pop(key, None) or UserCall(self._run, self._run.threads.spare())
        try:
            return await call.attempt(function)
        finally:
            if call.is_on_thread:
                self._on_threads[key] = call

    def _arguments_of(self, call: partial[Any]) -> str:
        """Without those that last for the whole run, and that steps are meant to change."""
        if not self._keys.needs_arguments:
            return ""
        lasting = (self._run.state, self._run.deps)
        return described(
            each
            for each in (*call.args, *call.keywords.values())
            if not (isinstance(each, ToolContext) or any(each is other for other in lasting))
        )
