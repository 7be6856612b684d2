"""What one frame of a stream, or one whole reply, turns out to be. No I/O.

A simple app sends whatever its handler yields or returns, and each server reports a failure in a
shape of its own.
"""

import re
from typing import Any, NamedTuple

import msgspec

from agentkit_client import _codec
from agentkit_client.agentkit._protocol import AdkEvent, Content, Part

# The AgentKit server pastes an exception into this without escaping it.
_BROKEN_ERROR = re.compile(r'\{\s*"error"\s*:?\s*"?(.*?)(?:"\})?', re.DOTALL)


class Failure(NamedTuple):
    """The server's word that the run has failed."""

    reason: str


def read_frame(name: str | None, data: str) -> AdkEvent | Failure:
    try:
        value = msgspec.json.decode(data)
    except msgspec.DecodeError:
        if broken := _BROKEN_ERROR.fullmatch(data):
            return Failure(broken[1])
        value = data
    if failure := failure_in(value):
        return failure
    if name == "error":
        return Failure(_explain(value))
    return _as_event(value) or plain_text(data)


def failure_in(value: object) -> Failure | None:
    """An exception with no message is sent as an empty `error`, so only null or false is none."""
    if not isinstance(value, dict) or value.get("error") in (None, False):
        return None
    return Failure(_explain(value["error"] or value.get("error_type") or "no reason was given"))


def plain_text(text: str) -> AdkEvent:
    return AdkEvent(content=Content(parts=[Part(text=text)]))


def _as_event(value: object) -> AdkEvent | None:
    try:
        event = msgspec.convert(value, AdkEvent)
    except msgspec.ValidationError:
        return None
    marks = (event.invocation_id, event.actions, event.usage_metadata, event.finish_reason)
    return event if event.content or event.error_code or any(marks) else None


def _explain(error: Any) -> str:
    if isinstance(error, dict) and "message" in error:
        return ": ".join(str(error[key]) for key in ("type", "message") if error.get(key))
    return _codec.to_text(error)
