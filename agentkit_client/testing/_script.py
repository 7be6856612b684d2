"""Scripts: what a stand-in model does at each turn, and where each conversation stands."""

import inspect
import uuid
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import msgspec

from agentkit_client import _codec
from agentkit_client.errors import DefinitionError
from agentkit_client.testing._model_request import ModelRequest

PROMPT_TOKENS = 10
COMPLETION_TOKENS = 5

Pace: TypeAlias = float | Callable[[int], Awaitable[object]]


@dataclass(frozen=True)
class Say:
    text: str
    cut_short: bool = False


@dataclass(frozen=True)
class Call:
    name: str
    args: dict[str, Any]
    id: str = ""
    raw: str | None = None

    @property
    def arguments(self) -> str:
        """The text that the model writes."""
        return _codec.to_text(self.args) if self.raw is None else self.raw


@dataclass(frozen=True)
class Delegate(Call):
    script: "Sequence[Step]" = ()


@dataclass(frozen=True)
class Fail:
    message: str
    status: int


@dataclass(frozen=True)
class Reply:
    text: str = ""
    calls: Sequence[Call] = ()
    finish: str | None = None
    tokens: tuple[int, int] = (PROMPT_TOKENS, COMPLETION_TOKENS)
    pace: Pace = 0
    hang_up_after: int | None = None

    @property
    def is_broken(self) -> bool:
        """Whether the caller will ask again, or give up, without having run any call."""
        return self.hang_up_after is not None or self.finish in ("length", "failed", "refusal")


Turn: TypeAlias = Say | Fail | Reply | Sequence[Call]
Step: TypeAlias = "Turn | Call | Callable[[ModelRequest], Step | Awaitable[Step]]"


def say(answer: object, *, cut_short: bool = False) -> Say:
    """Answer with text, or with any other value as JSON. `cut_short` hits the token limit."""
    return Say(_codec.to_text(answer), cut_short)


def call(tool: str, /, **args: Any) -> Call:
    """Call a tool. A list of calls is one turn."""
    return Call(tool, _codec.to_json(args))


def raw_call(tool: str, arguments: str = "{}", *, id: str = "") -> Call:
    """Call a tool with exactly this argument text, readable or not, and this id if one is given."""
    try:
        args = msgspec.json.decode(arguments, type=dict[str, Any])
    except msgspec.DecodeError:
        args = {}
    return Call(tool, args, id, arguments)


def reply(
    *parts: str | Call,
    finish: str | None = None,
    tokens: tuple[int, int] = (PROMPT_TOKENS, COMPLETION_TOKENS),
    pace: Pace = 0,
    hang_up_after: int | None = None,
) -> Reply:
    """Any reply that a provider can give: text, calls or both, ended well or badly.

    Args:
        parts: The text and the calls.
        finish: `"length"` hits the token limit, `"failed"` is the provider's own failure, and
            `"refusal"` makes the text a refusal, each as the provider's format spells it. Any
            other word is sent as the finish reason unchanged.
        tokens: The counts of input and output tokens.
        pace: The seconds to wait before each piece, or an async function that is awaited with
            the piece's number, from 0. A piece is one word of the text or of a call's arguments.
        hang_up_after: Drop the connection after this many pieces.
    """
    if not all(isinstance(part, str | Call) for part in parts):
        raise DefinitionError(f"reply() takes text and calls, not {parts!r}")
    text = "".join(part for part in parts if isinstance(part, str))
    calls = [part for part in parts if isinstance(part, Call)]
    return Reply(text, calls, finish, tokens, pace, hang_up_after)


def delegate(member: str, script: Iterable[Step]) -> Delegate:
    """On `StubServer`, run a member of the team with its own script. A list runs in parallel."""
    return Delegate(member, {}, script=tuple(script))


def fail(message: str = "the scripted model failed", *, status: int = 400) -> Fail:
    """Answer with an HTTP error. Conductor then asks again, three times in 14 s."""
    return Fail(message, status)


def as_reply(turn: Say | Reply | Sequence[Call]) -> Reply:
    if isinstance(turn, Say):
        return Reply(turn.text, finish="length" if turn.cut_short else None)
    return turn if isinstance(turn, Reply) else Reply(calls=turn)


class Script:
    """Plays steps to any number of conversations at once.

    A conversation is known by the ids of its calls, so each goes on from its own last step. Where
    the script chose the ids, it is known by how many calls it has made. Any other request gets
    the next step that follows an answer, and after the last the first again.
    """

    def __init__(self, steps: Iterable[Step]) -> None:
        self._steps = list(steps)
        written = {i: _as_turn(step) for i, step in enumerate(self._steps) if not callable(step)}
        self._openings = {index + 1 for index, turn in written.items() if not _calls_to_run(turn)}
        turns = (turn for turn in written.values() if not isinstance(turn, Fail))
        calls = (each for turn in turns for each in as_reply(turn).calls)
        self.delegates = any(isinstance(each, Delegate) for each in calls)
        self._last = -1
        self._next_step: dict[str, int] = {}
        self._step_after_calls: dict[int, int] = {}
        self._step_on_retry: dict[tuple[str, int], int] = {}

    def __bool__(self) -> bool:
        return bool(self._steps)

    async def play(self, request: ModelRequest) -> Turn:
        conversation, index = self._position(request)
        index = self._last = min(index, len(self._steps) - 1)
        step: Any = self._steps[index]
        while callable(step):
            step = step(request)
            if inspect.isawaitable(step):
                step = await step
        turn = _as_turn(step)
        self._advance(conversation, index + 1, request, turn)
        if isinstance(turn, Say | Fail):
            return turn
        calls = [_dispatched(each, conversation, request) for each in as_reply(turn).calls]
        return replace(turn, calls=calls) if isinstance(turn, Reply) else calls

    def _advance(self, conversation: str, index: int, request: ModelRequest, turn: Turn) -> None:
        calls, made = _calls_to_run(turn), len(request.call_ids)
        if calls or conversation in self._next_step:
            self._next_step[conversation] = index
        if not calls:
            self._openings.add(index)
        elif all(each.id for each in calls):
            self._step_after_calls[made + len(calls)] = index
        if conversation not in self._next_step and made and _is_broken(turn):
            self._step_on_retry[request.prompt, made] = index

    def _position(self, request: ModelRequest) -> tuple[str, int]:
        if conversation := self._known(request.call_ids):
            return conversation, self._next_step[conversation]
        new, made = uuid.uuid4().hex[:12], len(request.call_ids)
        if made in self._step_after_calls:
            return new, self._step_on_retry.pop(
                (request.prompt, made), self._step_after_calls[made]
            )
        conversation = self._known([each.id for each in request.calls])  # by its earlier turns
        if conversation and self._next_step[conversation] < len(self._steps):
            return conversation, self._next_step[conversation]
        ahead = (index for index in self._openings if self._last < index < len(self._steps))
        return new, 0 if self._last < 0 else min(ahead, default=0)

    def _known(self, call_ids: Sequence[str]) -> str | None:
        named = (each.removeprefix("call_").partition("x")[0] for each in reversed(call_ids))
        return next((each for each in named if each in self._next_step), None)


def _as_turn(step: object) -> Turn:
    if isinstance(step, Say | Fail | Reply):
        return step
    calls: Sequence[Any] = step if isinstance(step, list | tuple) else [step]
    if not calls or not all(isinstance(each, Call) for each in calls):
        raise DefinitionError(
            f"a step is say(), call(), a list of calls, reply(), fail() or a function, not {step!r}"
        )
    return calls


def _is_broken(turn: Turn) -> bool:
    return isinstance(turn, Fail) or as_reply(turn).is_broken


def _calls_to_run(turn: Turn) -> Sequence[Call]:
    return () if isinstance(turn, Fail) or _is_broken(turn) else as_reply(turn).calls


def _dispatched(scripted: Call, conversation: str, request: ModelRequest) -> Call:
    """A model uses the names in the schema, where a parameter `method` is `method_`."""
    offered = request.tools.get(scripted.name, {}).get("parameters") or {}
    names = offered.get("properties", {})
    args = {
        f"{name}_" if name.rstrip("_") == "method" and f"{name}_" in names else name: value
        for name, value in scripted.args.items()
    }
    call_id = scripted.id or f"call_{conversation}x{uuid.uuid4().hex[:8]}"
    return replace(scripted, args=args, id=call_id)
