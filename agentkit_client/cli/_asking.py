"""Putting a pause to the person at the terminal."""

import contextlib
import enum
import os
import sys
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

import anyio

from agentkit_client import _codec
from agentkit_client._run.handle import AgentHandle
from agentkit_client._run.schema_check import mismatches
from agentkit_client.cli import _views
from agentkit_client.cli._output import as_json, line, note, tell, tell_error
from agentkit_client.errors import AgentError, DefinitionError, NotWaitingError, UnsupportedError
from agentkit_client.results import Approve, Deny, Pause, ToolCall

Answer: TypeAlias = Callable[[], Awaitable[None]]

_CHECK_EVERY = 1.0  # seconds between looks at whether somebody else has answered


class Outcome(enum.Enum):
    ANSWERED = enum.auto()
    CLOSED_ELSEWHERE = enum.auto()
    SKIPPED = enum.auto()
    INPUT_ENDED = enum.auto()


def can_ask() -> bool:
    """An event loop cannot wait for a Windows console."""
    return os.name == "posix" and all(each and each.isatty() for each in (sys.stdin, sys.stderr))


async def ask(
    handle: AgentHandle[Any], pause: Pause, *, by: str | None, in_inbox: bool = False
) -> Outcome:
    """See `pause` answered, here or elsewhere. In the inbox, it may also be skipped."""
    questions = _Questions(handle, pause, by, in_inbox)
    with contextlib.suppress(NotWaitingError):
        while (answer := await questions.put()) is not Outcome.CLOSED_ELSEWHERE:
            if isinstance(answer, Outcome):
                return answer
            try:
                await answer()
                return Outcome.ANSWERED
            except (DefinitionError, UnsupportedError) as error:  # nothing was sent
                tell_error(str(error))
    note("· this pause was closed elsewhere")
    return Outcome.CLOSED_ELSEWHERE


@dataclass(frozen=True)
class _Questions:
    """What is asked about one pause. A question gives `None` if the person skips it."""

    handle: AgentHandle[Any]
    pause: Pause
    by: str | None
    in_inbox: bool

    async def put(self) -> Answer | Outcome:
        """Ask, for as long as the pause is open. Nothing is sent yet."""
        answer: Answer | Outcome = Outcome.CLOSED_ELSEWHERE
        async with anyio.create_task_group() as group:
            group.start_soon(self._cancel_once_closed, group.cancel_scope)
            try:
                answer = await self._answer() or Outcome.SKIPPED
            except EOFError:
                answer = Outcome.INPUT_ENDED
            group.cancel_scope.cancel()
        return answer

    async def _cancel_once_closed(self, scope: anyio.CancelScope) -> None:
        while True:
            await anyio.sleep(_CHECK_EVERY)
            with contextlib.suppress(AgentError):  # a lasting outage is reported by the answer
                if all(each.id != self.pause.id for each in (await self.handle.status()).pauses):
                    return scope.cancel()

    async def _answer(self) -> Answer | None:
        if not _views.takes_verdict(self.pause):
            return await self._text()
        if self.in_inbox and self.pause.kind == "approval" and self.pause.tool_calls:
            return await self._call_by_call()
        return await self._yes_or_no()

    async def _text(self) -> Answer | None:
        members = _views.choices(self.pause)
        while True:
            reply = await _read("Answer (Enter skips):" if self.in_inbox else "Answer:")
            if reply and (not members or reply in members):
                return partial(self.handle.respond, reply, pause=self.pause)
            if not reply and self.in_inbox:
                return None

    async def _yes_or_no(self) -> Answer | None:
        options = ["yes", "no"]
        if self.in_inbox:
            options.append("skip")
        elif self.pause.kind == "approval" and self.pause.tool_calls:
            options.append("each")
        choice = await _choose(f"Approve? [y/n{'/s' if self.in_inbox else ''}]", options)
        if choice == "yes":
            return partial(self.handle.approve, pause=self.pause, by=self.by)
        if choice == "no":
            reason = await _read("Reason (optional):") or None
            return partial(self.handle.reject, reason, pause=self.pause, by=self.by)
        return await self._call_by_call() if choice == "each" else None

    async def _call_by_call(self) -> Answer | None:
        verdicts: dict[str, Approve | Deny] = {}
        for number, call in enumerate(self.pause.tool_calls, 1):
            which = f"Call {number}: " if len(self.pause.tool_calls) > 1 else ""
            if (verdict := await self._verdict(call, which)) is None:
                return None
            verdicts[call.id] = verdict
        return partial(self.handle.decide, verdicts, pause=self.pause, by=self.by)

    async def _verdict(self, call: ToolCall, which: str) -> Approve | Deny | None:
        options = ["approve", "edit", "deny", *(["skip"] if self.in_inbox else [])]
        question = f"{which}{', '.join(options)}? [{'/'.join(each[0] for each in options)}]"
        schema, args = self.pause.argument_schemas.get(call.name, {}), call.args
        while (choice := await _choose(question, options)) == "edit":
            edited = await _edited(args, schema)
            if problems := mismatches(edited, schema):
                tell_error(f"the edit is dropped: {'; '.join(problems)}")
            else:
                args = edited
            tell(line("    ", *_views.call(call.name, args)))
        if choice == "deny":
            return Deny(await _read("Reason, for the model (optional):") or None)
        return Approve(args=None if args == call.args else args) if choice == "approve" else None


async def _choose(question: str, options: Sequence[str]) -> str:
    """There is no default: a stray Enter must neither allow a call nor end a run."""
    while True:
        reply = (await _read(question)).lower()
        for option in options:
            if reply in (option, option[0]):
                return option
        note(f"  Type one of: {', '.join(options)}")


async def _edited(args: dict[str, Any], schema: dict[str, Any]) -> dict[str, Any]:
    """Asks for each argument in turn; Enter keeps it as it is."""
    edited, fields = dict(args), schema.get("properties", {})
    for name in {**args, **fields}:
        now = as_json(args[name]) if name in args else "not given"
        if typed := await _read(f"  {name} [{now}]:"):
            is_string = fields.get(name, {}).get("type") == "string"
            edited[name] = _value(typed, is_text=is_string or isinstance(args.get(name), str))
    return edited


def _value(typed: str, *, is_text: bool) -> Any:
    """JSON if it reads as JSON, except that 42 stays text where text is wanted."""
    try:
        value = _codec.parse_json(typed)
    except ValueError:
        return typed
    return typed if is_text and not isinstance(value, str) else value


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
