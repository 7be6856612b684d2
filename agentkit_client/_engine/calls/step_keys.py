"""Keys for the steps of a tool, which come out the same each time that it runs."""

import asyncio
import contextlib
import dataclasses
from collections import Counter
from collections.abc import Iterable, Iterator
from contextvars import ContextVar

from agentkit_client import _codec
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

    Steps are known by their names and their order, as long as that order is sure. It is not among
    the tasks that a tool starts, nor after a failure that a retry may mend. There they are known
    by their arguments too.
    """

    def __init__(self, call_key: str) -> None:
        self.attempt = 0
        self._is_order_sure = True
        self._own_tasks = {asyncio.current_task()}
        self._call_key = call_key
        self._seen: Counter[str] = Counter()
        _position.set(_Position())

    @property
    def is_in_own_task(self) -> bool:
        return asyncio.current_task() in self._own_tasks

    @property
    def needs_arguments(self) -> bool:
        return not (self._is_order_sure and self.is_in_own_task)

    def doubt_order(self) -> None:
        """For the rest of this attempt."""
        self._is_order_sure = False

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

    def next(self, what: str, arguments: str = "") -> str:
        self.end_if_left_behind()
        what += f" {arguments}" * self.needs_arguments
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
        self._is_order_sure = True
        _position.set(_Position(self.attempt))


def described(arguments: Iterable[object]) -> str:
    """What has no JSON form, such as a client, counts only by its type."""

    def describe(argument: object) -> str:
        with contextlib.suppress(TypeError, ValueError, RecursionError):
            if isinstance(argument, set | frozenset):
                return str(sorted(map(describe, argument)))
            return _codec.to_text([argument])
        return type(argument).__name__

    return str(list(map(describe, arguments)))
