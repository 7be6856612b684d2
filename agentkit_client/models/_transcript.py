"""Stored replies on their way back to a provider."""

import itertools
import re
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import msgspec

from agentkit_client._codec.writing import well_formed
from agentkit_client.models._messages import Call, ModelMessage, Reply, ToolResult

PARAGRAPH = "\n\n"  # between the parts of a model's thinking

_decode_object = msgspec.json.Decoder(dict[str, Any]).decode


def as_sent_to(
    own: str, call_id: re.Pattern[str], messages: Sequence[ModelMessage], origin: str = ""
) -> Iterator[ModelMessage]:
    """The messages without what is native to other models, and with usable call ids.

    `own` is how the names of the models begin whose replies go back as they came, if they came
    from `origin`: one account cannot read what another has signed or encrypted.
    A model may repeat an id or give none. Its replacement is the same in every request, so that
    the provider's cache still holds.
    """
    used: set[str] = set()
    spare = (f"call{number:05}" for number in itertools.count())
    unanswered: deque[Call] = deque()

    def usable(call: Call, is_own: bool) -> Call:
        if call.id in used or not (call.id if is_own else call_id.fullmatch(call.id)):
            call = Call(next(each for each in spare if each not in used), call.name, call.arguments)
        used.add(call.id)
        return call

    for message in messages:
        if isinstance(message, Reply):
            is_own = message.model.startswith(own) and message.origin == origin
            calls = [usable(call, is_own) for call in message.calls]
            unanswered = deque(calls)
            native = message.native if is_own else None
            yield msgspec.structs.replace(message, calls=calls, native=native)
        elif isinstance(message, ToolResult) and unanswered:
            call = unanswered.popleft()
            yield message if call.id == message.call.id else replace(message, call=call)
        else:
            yield message


def native_of(reply: Reply, wire_format: str) -> Any:
    return reply.native.get(wire_format) if isinstance(reply.native, dict) else None


def object_text(call: Call) -> str:
    """The arguments, for a provider that refuses any but a JSON object in an earlier call."""
    text: str = well_formed(call.arguments)
    if is_object(text):
        return text
    return msgspec.json.encode({"INVALID_JSON": text} if text.strip() else {}).decode()


def is_object(text: str) -> bool:
    try:
        _decode_object(text)
    except (ValueError, RecursionError):
        return False
    return True


class Parts:
    """Gives back the parts of a text. A native form holds their lengths, and not a second copy."""

    def __init__(self, text: str, separator: str = "") -> None:
        self._text = text
        self._gap = len(separator)

    def take(self, length: int) -> str:
        part = self._text[:length]
        self._text = self._text[length + self._gap :] if length else self._text
        return part

    def rest(self) -> str:
        """What no part has claimed, which is all of the text where there is no native form."""
        return self.take(len(self._text))
