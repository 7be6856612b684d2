"""How a command ends: with an exit code, or wound down in good order by Ctrl-C or SIGTERM."""

import asyncio
import contextlib
import enum
import functools
import signal
import sys
from collections.abc import Awaitable, Callable, Iterator
from typing import TypeAlias

import anyio

from agentkit_client import errors

_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_OUTLAST_BY = 2.0  # seconds

_outlasting: set[anyio.CancelScope] = set()


class Exit(enum.IntEnum):
    """Scripts depend on these numbers."""

    OK = 0
    RUN_FAILED = 1
    USAGE = 2
    WAITING = 3
    NOT_FOUND = 4
    SERVER = 5
    TIMEOUT = 124  # as timeout(1) has it


Command: TypeAlias = Callable[..., Awaitable[Exit | None]]


class CommandError(Exception):
    """A problem that one message explains."""

    def __init__(self, message: str, code: Exit = Exit.USAGE) -> None:
        super().__init__(message)
        self.code = code


def exit_code(error: CommandError | errors.AgentError) -> Exit:
    match error:
        case CommandError():
            return error.code
        case errors.DefinitionError() | errors.UnsupportedError():
            return Exit.USAGE
        case errors.AgentNotFoundError() | errors.NotWaitingError():
            return Exit.NOT_FOUND
        case errors.AgentRunError():
            return Exit.RUN_FAILED
        case _:
            return Exit.SERVER


def synchronous(command: Command, *, runs_until_stopped: bool) -> Callable[..., None]:
    """`command` as Typer calls it. A signal is the normal end of one that runs until stopped."""

    @functools.wraps(command)
    def run(**arguments: object) -> None:
        with contextlib.redirect_stdout(sys.stderr):  # a tool's print() is no part of a result
            ending = anyio.run(_until_signalled, functools.partial(command, **arguments))
        if isinstance(ending, signal.Signals):
            sys.exit(Exit.OK if runs_until_stopped else 128 + ending)
        sys.exit(ending or Exit.OK)

    return run


@contextlib.contextmanager
def briefly_outlasting_signals(deadline: float) -> Iterator[anyio.CancelScope]:
    """A block that is cancelled at `deadline`, or a few seconds after a signal."""
    deadline = min(deadline, anyio.current_effective_deadline())  # a signal may have come already
    with anyio.CancelScope(deadline=deadline, shield=True) as scope:
        _outlasting.add(scope)
        try:
            yield scope
        finally:
            _outlasting.remove(scope)


async def _until_signalled(command: Command) -> Exit | signal.Signals | None:
    loop = asyncio.get_running_loop()
    scope = anyio.CancelScope()
    received: list[signal.Signals] = []

    def cancel() -> None:
        scope.cancel()
        for each in _outlasting:
            each.deadline = min(each.deadline, loop.time() + _OUTLAST_BY)

    def on_signal(number: int, frame: object) -> None:
        received.append(signal.Signals(number))
        for each in _SIGNALS:
            signal.signal(each, signal.SIG_DFL)  # a second one waits for nothing
        if not loop.is_closed():
            loop.call_soon_threadsafe(cancel)

    for each in _SIGNALS:
        signal.signal(each, on_signal)
    with scope:
        return await command()
    return received[0]
