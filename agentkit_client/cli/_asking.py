"""Putting a pause to the person at the terminal."""

import contextlib
import os
import sys
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, TypeAlias

import anyio

from agentkit_client._run.handle import AgentHandle
from agentkit_client.cli import _views
from agentkit_client.cli._output import line, tell
from agentkit_client.errors import AgentError, NotWaitingError
from agentkit_client.results import Pause

Answer: TypeAlias = Callable[[], Awaitable[None]]

_CHECK_EVERY = 1.0  # seconds between looks at whether somebody else has answered


def can_ask() -> bool:
    """An event loop cannot wait for a Windows console."""
    return os.name == "posix" and all(each and each.isatty() for each in (sys.stdin, sys.stderr))


async def ask(handle: AgentHandle[Any], pause: Pause) -> bool:
    """See `pause` answered, here or elsewhere. False if the person ends the input instead."""
    answer: Answer | None = None
    ended_input = False
    async with anyio.create_task_group() as group:
        group.start_soon(_cancel_once_closed, handle, pause, group.cancel_scope)
        try:
            answer = await _compose(handle, pause)
        except EOFError:
            ended_input = True
        group.cancel_scope.cancel()
    if ended_input:
        return False
    with contextlib.suppress(NotWaitingError):
        if answer:
            await answer()
            return True
    tell(line(("· this pause was closed elsewhere", "dim")))
    return True


async def _cancel_once_closed(
    handle: AgentHandle[Any], pause: Pause, scope: anyio.CancelScope
) -> None:
    while True:
        await anyio.sleep(_CHECK_EVERY)
        with contextlib.suppress(AgentError):  # a lasting outage is reported by the answer
            if all(each.id != pause.id for each in (await handle.status()).pauses):
                return scope.cancel()


async def _compose(handle: AgentHandle[Any], pause: Pause) -> Answer:
    if not _views.takes_verdict(pause):
        members = _views.choices(pause)
        while not (reply := await _read("Answer:")) or (members and reply not in members):
            pass
        return partial(handle.respond, reply, pause=pause)
    # No default: a stray Enter must neither allow a call nor end a run.
    while (reply := (await _read("Approve? [y/n]")).lower()) not in ("y", "yes", "n", "no"):
        pass
    if reply.startswith("y"):
        return partial(handle.approve, pause=pause)
    return partial(handle.reject, await _read("Reason (optional):") or None, pause=pause)


async def _read(question: str) -> str:
    """One line, read without holding up the tools that this process serves."""
    import termios  # noqa: PLC0415 (Windows has no such module)

    terminal = sys.stdin.fileno()
    termios.tcflush(terminal, termios.TCIFLUSH)  # keys pressed before a question do not answer it
    tell(line("  ", (question, "bold yellow")), end=" ")
    typed = b""
    try:
        while not typed.endswith(b"\n"):
            await anyio.wait_readable(terminal)
            if not (more := os.read(terminal, 4096)):
                raise EOFError
            typed += more
    finally:
        if not typed.endswith(b"\n"):
            tell(line())
    return typed.decode(errors="replace").strip()
