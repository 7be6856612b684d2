"""Making room when a model says that its context is full. The journal keeps the whole text."""

import dataclasses
import hashlib
import itertools
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, get_args

import msgspec

from agentkit_client._engine.endings import RunFailedError
from agentkit_client._engine.journal import entries as e
from agentkit_client._engine.scope import Scope
from agentkit_client.models import ModelMessage, Reply, SystemMessage, ToolResult, UserMessage

MOST_SHORTENINGS = 12  # of one request

_KEPT_WHOLE = 2  # turns
_SHORTEST = 200
_FILE_SIZE, _MESSAGE_SIZE = 6000, 50  # in characters of text
_SAME = "same"
_CUT = "\n[The rest of this result was left out, because the context was full.]"
_DROPPED = "[Earlier messages were left out here, because the context was full.]"
_KINDS: dict[str, Any] = {kind.__name__: kind for kind in get_args(ModelMessage)}

Messages = list[ModelMessage]


async def make_room(
    scope: Scope, key: str, messages: Messages, prompt: UserMessage
) -> e.Shortened | None:
    """Decide how to shorten them, and put that on record. `None` if nothing would help."""
    if function := scope.agent.on_full_context:
        left = await scope.call(key, function, list(messages))
        if not (isinstance(left, list) and all(type(each).__name__ in _KINDS for each in left)):
            raise RunFailedError("its on_full_context must return a list of a model's messages")
        # What it left as it was is only named, so that deleting an earlier turn leaves no copy.
        given = set(map(_digest, messages))
        chosen = [
            (_SAME, digest) if (digest := _digest(each)) in given else (type(each).__name__, each)
            for each in left
        ]
        stored = msgspec.Raw(msgspec.json.encode(chosen))
        entry = e.Shortened(key, what="what on_full_context chose", messages=stored)
        return scope.run.journal.add(entry) if left != messages else None
    size = _size(messages)
    saved = {what: size - _size(shorten(messages)) for what, shorten in _ways(prompt).items()}
    worthwhile = [what for what in saved if saved[what] > size / 10]
    if what := next(iter(worthwhile or [each for each in saved if saved[each] > 0]), None):
        return scope.run.journal.add(e.Shortened(key, what=what))
    return None


def after(shortened: e.Shortened, messages: Messages, prompt: UserMessage) -> Messages:
    if shorten := _ways(prompt).get(shortened.what):
        return shorten(messages)
    stored = msgspec.json.decode(shortened.messages, type=list[tuple[str, Any]])
    given = {_digest(each): each for each in messages}
    return [
        given[each] if kind == _SAME else msgspec.convert(each, _KINDS[kind])
        for kind, each in stored
        if kind != _SAME or each in given
    ]


def _cut_older_results(messages: Messages) -> Messages:
    turns = _turns_with_calls(messages)
    recent = turns[-_KEPT_WHOLE] if len(turns) >= _KEPT_WHOLE else 0
    return [_cut(each, _SHORTEST) for each in messages[:recent]] + messages[recent:]


def _drop_earlier_turns(prompt: UserMessage, messages: Messages) -> Messages:
    """The older half of a conversation, by size. A turn that failed may have no reply."""
    last = next(n for n, each in enumerate(messages) if each is prompt)
    if not (begins := [n for n in range(1, last + 1) if isinstance(messages[n], UserMessage)]):
        return messages
    sizes = list(itertools.accumulate(_size([each]) for each in messages[:last]))
    end = next(each for each in begins if 2 * sizes[each - 1] >= sizes[-1])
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


def _ways(prompt: UserMessage) -> dict[str, Callable[[Messages], Messages]]:
    return {  # the mildest first; journals hold the keys
        "older tool results": _cut_older_results,
        "earlier turns of the conversation": partial(_drop_earlier_turns, prompt),
        "long tool results": _halve_long_results,
        "older tool calls": _drop_older_calls,
    }


def _turns_with_calls(messages: Messages) -> list[int]:
    return [n for n, each in enumerate(messages) if isinstance(each, Reply) and each.calls]


def _cut(message: ModelMessage, length: int) -> ModelMessage:
    if isinstance(message, ToolResult) and (
        message.files or len(message.text) > length + len(_CUT)
    ):
        return dataclasses.replace(message, text=message.text[:length] + _CUT, files=())
    return message


def _size(messages: Sequence[ModelMessage]) -> int:
    """A model counts a file by its pixels or pages, which its bytes say little about."""
    size = 0
    for each in messages:
        calls = each.calls if isinstance(each, Reply) else ()
        files = getattr(each, "files", ()) or getattr(each, "media", ())
        size += len(each.text) + sum(len(call.arguments) for call in calls)
        size += _FILE_SIZE * len(files) + _MESSAGE_SIZE
    return size


def _digest(message: ModelMessage) -> str:
    return hashlib.sha256(msgspec.json.encode([type(message).__name__, message])).hexdigest()[:24]
