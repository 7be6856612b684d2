"""Keys for the steps of a tool, which come out the same each time that it runs."""

import asyncio
import contextlib
import dataclasses
from collections import Counter
from collections.abc import Iterator
from contextvars import ContextVar

import msgspec

from agentkit_client._definition import names


@dataclasses.dataclass(frozen=True)
class _Position:
    """Where a task is in a tool. The tasks that it starts begin there.

    Attributes:
        within: The key of the step whose function it is running.
    """

    attempt: int = 0
    within: str = ""


_position: ContextVar[_Position] = ContextVar("agentkit_client.step")


class StepKeys:
    """Make it in the task that calls the tool.

    Steps are known by their names and their order. The tasks that a tool starts may begin in any
    order, as from a set, so their steps are known by their fixed arguments too.

    Attributes:
        has_tasks: Whether the tool is known to have started any.
    """

    def __init__(self, call_key: str) -> None:
        self.attempt = 0
        self.has_tasks = False
        self._own_tasks = {asyncio.current_task()}
        self._call_key = call_key
        self._seen: Counter[str] = Counter()
        _position.set(_Position())

    @property
    def is_in_own_task(self) -> bool:
        return asyncio.current_task() in self._own_tasks

    def adopt_task(self, *, may_be_the_tools: bool) -> None:
        """For a task that acts for a thread. A pool's thread knows nothing of the tool."""
        if _position.get(None) is None:
            _position.set(_Position(self.attempt))
        elif may_be_the_tools:
            self._own_tasks.add(asyncio.current_task())

    def end_if_left_behind(self) -> None:
        """Cancels a task of an attempt that has ended, unless it is in the middle of a step."""
        here = _position.get()
        if here.attempt != self.attempt and not here.within:
            raise asyncio.CancelledError

    def next(self, what: str, *arguments: object) -> str:
        self.end_if_left_behind()
        if not self.is_in_own_task:
            self.has_tasks = True
            what += f" {[_fixed(each) for each in arguments]}"
        self._seen[what := _position.get().within + what] += 1
        return f"{self._call_key}.s{names.digest(ascii(what))}-{self._seen[what]}"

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


def _fixed(argument: object) -> str:
    """What a step could change, or has no JSON form, counts only by its type."""
    try:
        hash(argument)
        return msgspec.json.encode(argument, order="deterministic").decode()
    except (TypeError, ValueError):
        return type(argument).__name__
