"""Scripts: what a stand-in model does at each turn, and where each conversation stands."""

import inspect
import uuid
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, TypeAlias

import msgspec

from agentkit_client import _codec
from agentkit_client.errors import DefinitionError
from agentkit_client.testing._model_request import ModelRequest

_USUAL_TOKENS = (10, 5)

Pace: TypeAlias = float | Callable[[int], Awaitable[object]]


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
class Fail:
    message: str
    status: int
    retry_after: float | None = None

    is_broken: ClassVar[bool] = True


@dataclass(frozen=True)
class Reply:
    text: str = ""
    calls: Sequence[Call] = ()
    finish: str | None = None
    tokens: tuple[int, int] = _USUAL_TOKENS
    pace: Pace = 0
    hang_up_after: int | None = None
    thinking: str = ""
    cached_tokens: int = 0

    @property
    def is_broken(self) -> bool:
        """Whether the caller will ask again, or give up, without having run any call."""
        return self.hang_up_after is not None or self.finish in ("length", "failed", "refusal")


Turn: TypeAlias = Reply | Fail
Step: TypeAlias = "Turn | Call | Sequence[Call] | Callable[[ModelRequest], Step | Awaitable[Step]]"


def say(answer: object, *, cut_short: bool = False) -> Reply:
    """Answer with text, or with any other value as JSON. `cut_short` hits the token limit."""
    return Reply(_codec.to_text(answer), finish="length" if cut_short else None)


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
    thinking: str = "",
    finish: str | None = None,
    tokens: tuple[int, int] = _USUAL_TOKENS,
    cached_tokens: int = 0,
    pace: Pace = 0,
    hang_up_after: int | None = None,
) -> Reply:
    """Any reply that a provider can give: text, calls or both, ended well or badly.

    Args:
        parts: The text and the calls.
        thinking: What the model thinks first. It must come back, signed, with the calls' results.
        finish: `"length"` hits the token limit, `"failed"` is the provider's own failure, and
            `"refusal"` makes the text a refusal, each as the provider's format spells it. Any
            other word is sent as the finish reason unchanged.
        tokens: The counts of input and output tokens.
        cached_tokens: How many of the input tokens came from the provider's cache.
        pace: The seconds to wait before each piece, or an async function that is awaited with
            the piece's number, from 0. A piece is one word of the thinking, of the text or of a
            call's arguments.
        hang_up_after: Drop the connection after this many pieces.
    """
    if not all(isinstance(part, str | Call) for part in parts):
        raise DefinitionError(f"reply() takes text and calls, not {parts!r}")
    text = "".join(part for part in parts if isinstance(part, str))
    calls = [part for part in parts if isinstance(part, Call)]
    return Reply(text, calls, finish, tokens, pace, hang_up_after, thinking, cached_tokens)


def fail(
    message: str = "the scripted model failed", *, status: int = 400, retry_after: float | None = 0
) -> Fail:
    """Answer with an HTTP error. `retry_after` is its `Retry-After`, so by default nobody waits."""
    return Fail(message, status, retry_after)


class Script:
    """Plays steps to any number of conversations at once.

    A conversation is known by its thread, or else by the ids of its calls, so each goes on from
    its own last step. Where the script chose the ids, it is known by how many calls it has made.
    Any other request gets the next step that follows an answer, and after the last the first
    again. A thread that repeats a request, as after a crash, gets the step that it got before.
    """

    def __init__(self, steps: Iterable[Step]) -> None:
        self._steps = list(steps)
        written = {i: _as_turn(step) for i, step in enumerate(self._steps) if not callable(step)}
        self._openings = {index + 1 for index, turn in written.items() if not _calls_to_run(turn)}
        self._last = -1
        self._conversations: dict[str, str] = {}  # by thread
        self._played: dict[tuple[str, int], int] = {}
        self._next_step: dict[str, int] = {}
        self._step_after_calls: dict[int, int] = {}
        self._step_on_retry: dict[tuple[str, int], int] = {}

    def __bool__(self) -> bool:
        return bool(self._steps)

    async def play(self, request: ModelRequest, thread: str = "") -> Turn:
        shown = (request.instructions, *request.messages, *(each.id for each in request.calls))
        asked = (thread, hash(shown))
        if conversation := self._conversations.get(thread):
            index = self._played.get(asked, self._next_step[conversation])
        else:
            conversation, index = self._position(request)
        index = min(index, len(self._steps) - 1)
        if asked not in self._played:
            self._last = index
        if thread:
            self._conversations[thread], self._played[asked] = conversation, index
            self._next_step.setdefault(conversation, index)
        turn = await _turn_of(self._steps[index], request)
        self._advance(conversation, index + 1, request, turn)
        if isinstance(turn, Fail) or turn.is_broken or not (turn.text or turn.calls):
            self._played.pop(asked, None)
        if isinstance(turn, Fail):
            return turn
        calls = [_dispatched(each, conversation, request) for each in turn.calls]
        return replace(turn, calls=calls)

    def _advance(self, conversation: str, index: int, request: ModelRequest, turn: Turn) -> None:
        calls, made = _calls_to_run(turn), len(request.call_ids)
        if calls or conversation in self._next_step:
            self._next_step[conversation] = max(index, self._next_step.get(conversation, 0))
        if not calls:
            self._openings.add(index)
        elif all(each.id for each in calls):
            self._step_after_calls[made + len(calls)] = index
        if conversation not in self._next_step and made and turn.is_broken:
            self._step_on_retry[request.prompt, made] = index

    def _position(self, request: ModelRequest) -> tuple[str, int]:
        if conversation := self._known(request.call_ids):
            return conversation, self._next_step[conversation]
        new, made = uuid.uuid4().hex[:12], len(request.call_ids)
        if made in self._step_after_calls:
            usual = self._step_after_calls[made]
            return new, self._step_on_retry.pop((request.prompt, made), usual)
        conversation = self._known([each.id for each in request.calls])  # by its earlier turns
        if conversation and self._next_step[conversation] < len(self._steps):
            return conversation, self._next_step[conversation]
        ahead = (index for index in self._openings if self._last < index < len(self._steps))
        return new, 0 if self._last < 0 else min(ahead, default=0)

    def _known(self, call_ids: Sequence[str]) -> str | None:
        named = (each.removeprefix("call_").partition("x")[0] for each in reversed(call_ids))
        return next((each for each in named if each in self._next_step), None)


async def _turn_of(step: Any, request: ModelRequest) -> Turn:
    while callable(step):
        step = step(request)
        if inspect.isawaitable(step):
            step = await step
    return _as_turn(step)


def _as_turn(step: object) -> Turn:
    if isinstance(step, Reply | Fail):
        return step
    calls: Sequence[Any] = step if isinstance(step, list | tuple) else [step]
    if not calls or not all(isinstance(each, Call) for each in calls):
        raise DefinitionError(
            f"a step is say(), call(), a list of calls, reply(), fail() or a function, not {step!r}"
        )
    return Reply(calls=calls)


def _calls_to_run(turn: Turn) -> Sequence[Call]:
    return () if isinstance(turn, Fail) or turn.is_broken else turn.calls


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
