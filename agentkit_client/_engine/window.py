"""Making room when a model says that its context is full. The journal keeps the whole text."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, get_args

import msgspec

from agentkit_client._engine.endings import RunFailedError
from agentkit_client._engine.journal import entries as e
from agentkit_client._engine.scope import Scope
from agentkit_client.models import ModelMessage, Reply, SystemMessage, ToolResult, UserMessage

MOST_SHORTENINGS = 12  # of one request

_KEPT_WHOLE = 2  # turns
_SHORTEST = 200
_CUT = "\n[The rest of this result was left out, because the context was full.]"
_DROPPED = "[Earlier messages were left out here, because the context was full.]"
_KINDS: dict[str, Any] = {kind.__name__: kind for kind in get_args(ModelMessage)}

Messages = list[ModelMessage]


async def make_room(scope: Scope, key: str, messages: Messages) -> e.Shortened | None:
    """Decide how to shorten them, and put that on record. `None` if nothing would help."""
    if function := scope.agent.on_full_context:
        left = await scope.call(key, function, list(messages))
        if not (isinstance(left, list) and all(type(each).__name__ in _KINDS for each in left)):
            raise RunFailedError("its on_full_context must return a list of a model's messages")
        stored = msgspec.Raw(msgspec.json.encode([(type(each).__name__, each) for each in left]))
        entry = e.Shortened(key, what="what on_full_context chose", messages=stored)
        return scope.run.journal.add(entry) if left != messages else None
    for what, shorten in _WAYS.items():
        if _size(shorten(messages)) < 0.9 * _size(messages):
            return scope.run.journal.add(e.Shortened(key, what=what))
    return None


def after(shortened: e.Shortened, messages: Messages) -> Messages:
    if shortened.what in _WAYS:
        return _WAYS[shortened.what](messages)
    stored = msgspec.json.decode(shortened.messages, type=list[tuple[str, msgspec.Raw]])
    return [msgspec.json.decode(each, type=_KINDS[kind]) for kind, each in stored]


def _cut_older_results(messages: Messages) -> Messages:
    turns = _turns_with_calls(messages)
    recent = turns[-_KEPT_WHOLE] if len(turns) >= _KEPT_WHOLE else 0
    return [_cut(each, _SHORTEST) for each in messages[:recent]] + messages[recent:]


def _drop_earlier_turns(messages: Messages) -> Messages:
    """The older half of a conversation. A turn begins where the user speaks after an answer."""
    begins = [
        _next_from_user(messages, index)
        for index, each in enumerate(messages)
        if isinstance(each, Reply) and not each.model  # which only a history's replies lack
    ]
    if not begins:
        return messages
    end = begins[len(begins) // 2]
    kept = [each for each in messages[:end] if isinstance(each, SystemMessage)]
    return [*kept, UserMessage(_DROPPED), *messages[end:]]


def _halve_long_results(messages: Messages) -> Messages:
    longest = max((len(each.text) for each in messages if isinstance(each, ToolResult)), default=0)
    return [_cut(each, max(longest // 2, _SHORTEST)) for each in messages]


def _drop_older_calls(messages: Messages) -> Messages:
    turns = _turns_with_calls(messages)
    if len(turns) < 2:
        return messages
    first, end = turns[0], turns[len(turns) // 2]
    said = [each for each in messages[first:end] if isinstance(each, UserMessage | SystemMessage)]
    return [*messages[:first], *said, UserMessage(_DROPPED), *messages[end:]]


_WAYS: dict[str, Callable[[Messages], Messages]] = {  # the mildest first; journals hold the keys
    "older tool results": _cut_older_results,
    "earlier turns of the conversation": _drop_earlier_turns,
    "long tool results": _halve_long_results,
    "older tool calls": _drop_older_calls,
}


def _turns_with_calls(messages: Messages) -> list[int]:
    return [n for n, each in enumerate(messages) if isinstance(each, Reply) and each.calls]


def _next_from_user(messages: Messages, index: int) -> int:
    return next(n for n in range(index, len(messages)) if isinstance(messages[n], UserMessage))


def _cut(message: ModelMessage, length: int) -> ModelMessage:
    if isinstance(message, ToolResult) and (
        message.files or len(message.text) > length + len(_CUT)
    ):
        return dataclasses.replace(message, text=message.text[:length] + _CUT, files=())
    return message


def _size(messages: Sequence[ModelMessage]) -> int:
    return len(msgspec.json.encode(messages))
