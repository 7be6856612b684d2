"""Keys for the steps of a tool, which come out the same each time that it runs."""

import asyncio
import contextlib
import dataclasses
from collections import Counter
from collections.abc import Iterator
from contextvars import ContextVar

from agentkit_client._definition import names
from agentkit_client._engine.calls.step_outcomes import fingerprint


@dataclasses.dataclass(frozen=True)
class _Position:
    """Where a task is in a tool. The tasks that it starts begin there.

    Attributes:
        within: The key of the step whose function it is running.
        after: The key of its last step or wait.
    """

    attempt: int = 0
    within: str = ""
    after: str = ""


_position: ContextVar[_Position] = ContextVar("agentkit_client.step")


class StepKeys:
    """Make it in the task that calls the tool.

    That task's steps are known by their names and their order. The tasks that it starts keep no
    order, so their steps are known by their arguments too, and their waits by what came before.

    Attributes:
        has_tasks: Whether the tool is known to have started any.
    """

    def __init__(self, call_key: str) -> None:
        self.attempt = 0
        self.has_tasks = False
        self.own_tasks = {asyncio.current_task()}
        self._call_key = call_key
        self._seen: Counter[str] = Counter()
        _position.set(_Position())

    def next(self, what: str, arguments: object, *, is_wait: bool = False) -> str:
        """Cancels a task that an earlier attempt has left behind."""
        here = _position.get()
        if here.attempt != self.attempt and not here.within:
            raise asyncio.CancelledError
        is_own = asyncio.current_task() in self.own_tasks
        if not is_own:
            self.has_tasks = True
            what += f" {fingerprint(arguments)} {here.after if is_wait else ''}"
        self._seen[what := here.within + what] += 1
        key = f"{self._call_key}.s{names.digest(ascii(what))}-{self._seen[what]}"
        if not is_own:
            _position.set(dataclasses.replace(here, after=key))
        return key

    @contextlib.contextmanager
    def within(self, key: str) -> Iterator[None]:
        """A replay skips a step's function, so the steps in that are counted apart."""
        token = _position.set(_Position(self.attempt, within=key))
        try:
            yield
        finally:
            _position.reset(token)

    def end_attempt(self) -> None:
        self.attempt += 1

    def begin_again(self) -> None:
        self._seen.clear()
        _position.set(_Position(self.attempt))
