"""The steps of a script: what a stand-in model does at each turn."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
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
class Fail:
    message: str
    status: int
    retry_after: float | None = None


@dataclass(frozen=True)
class Reply:
    text: str = ""
    calls: Sequence[Call] = ()
    finish: str | None = None
    tokens: tuple[int, int] = (PROMPT_TOKENS, COMPLETION_TOKENS)
    pace: Pace = 0
    hang_up_after: int | None = None
    thinking: str = ""
    cached_tokens: int = 0

    @property
    def is_broken(self) -> bool:
        """Whether the caller will ask again, or give up, without having run any call."""
        return self.hang_up_after is not None or self.finish in ("length", "failed", "refusal")

    @property
    def is_empty(self) -> bool:
        return not (self.text or self.calls)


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
    thinking: str = "",
    finish: str | None = None,
    tokens: tuple[int, int] = (PROMPT_TOKENS, COMPLETION_TOKENS),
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


def as_reply(turn: Say | Reply | Sequence[Call]) -> Reply:
    if isinstance(turn, Say):
        return Reply(turn.text, finish="length" if turn.cut_short else None)
    return turn if isinstance(turn, Reply) else Reply(calls=turn)
