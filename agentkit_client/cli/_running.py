"""Running an async command, which Ctrl-C or SIGTERM winds down in good order."""

import asyncio
import contextlib
import functools
import signal
import sys
from collections.abc import Awaitable, Callable
from typing import TypeAlias

import anyio
import typer

from agentkit_client.cli._exits import Exit

Command: TypeAlias = Callable[..., Awaitable[Exit | None]]

_SIGNALS = (signal.SIGINT, signal.SIGTERM)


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


async def _until_signalled(command: Command) -> Exit | signal.Signals | None:
    loop = asyncio.get_running_loop()
    scope = anyio.CancelScope()
    received: list[signal.Signals] = []

    def on_signal(number: int, frame: object) -> None:
        received.append(signal.Signals(number))
        for each in _SIGNALS:
            signal.signal(each, signal.SIG_DFL)  # a second one waits for nothing
        if not loop.is_closed():
            loop.call_soon_threadsafe(scope.cancel)

    for each in _SIGNALS:
        signal.signal(each, on_signal)
    with scope:
        return await command()
    return received[0]
