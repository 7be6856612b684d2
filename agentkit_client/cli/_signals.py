"""Running an async command, which Ctrl-C or SIGTERM winds down in good order."""

import asyncio
import contextlib
import functools
import signal
import sys
from collections.abc import Awaitable, Callable, Iterator
from typing import TypeAlias

import anyio
import typer

from agentkit_client.cli._exits import Exit

Command: TypeAlias = Callable[..., Awaitable[Exit | None]]

_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_OUTLAST_BY = 2.0  # seconds

_outlasting: set[anyio.CancelScope] = set()


def synchronous(command: Command, *, runs_until_stopped: bool) -> Callable[..., None]:
    """`command` as Typer calls it. A signal is the normal end of one that runs until stopped."""

    @functools.wraps(command)
    def run(**arguments: object) -> None:
        with contextlib.redirect_stdout(sys.stderr):  # a tool's print() is no part of a result
            ending = anyio.run(_until_signalled, functools.partial(command, **arguments))
        if isinstance(ending, signal.Signals):
            raise typer.Exit(Exit.OK if runs_until_stopped else 128 + ending)
        raise typer.Exit(ending or Exit.OK)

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
