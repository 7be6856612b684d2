"""What one frame of a stream, or one whole reply, turns out to be. No I/O.

A simple app sends whatever its handler yields or returns, and each server reports a failure in a
shape of its own.
"""

import contextlib
import json
import re
from typing import Any, NamedTuple

import msgspec

from agentkit_client.agentkit._protocol import AdkEvent, Content, Part

# The AgentKit server pastes an exception into this without escaping it.
_BROKEN_ERROR = re.compile(r'\{\s*"error"\s*:?\s*"?(.*?)(?:"\})?', re.DOTALL)

NOT_JSON = (ValueError, RecursionError)


class Failure(NamedTuple):
    """The server's word that the run has failed."""

    reason: str


def read_frame(name: str | None, data: str) -> AdkEvent | Failure:
    try:
        value = parse_json(data)
    except NOT_JSON:
        if broken := _BROKEN_ERROR.fullmatch(data):
            return Failure(broken[1])
        value = data
    if failure := failure_in(value):
        return failure
    if name == "error":
        return Failure(_explain(value))
    return _as_event(value) or plain_text(data)


def parse_json(data: str | bytes) -> Any:
    """Python's servers write NaN and Infinity, which only the standard library's parser takes."""
    try:
        return msgspec.json.decode(data)
    except msgspec.DecodeError:
        return json.loads(data)


def read_body(body: bytes, content_type: str, charset: str | None) -> Any:
    """What a basic app's handler returned, as data or in a `Response` of its own.

    A web page is not taken for text, since it is what a wrong URL gives.
    """
    is_text = not content_type or content_type.startswith("text/")
    if not is_text or content_type == "text/html":
        return parse_json(body)
    text = body.decode(charset or "utf-8-sig")
    if text.lstrip().startswith(("{", "[")):
        with contextlib.suppress(*NOT_JSON):
            return parse_json(text)
    return text


def as_text(value: object) -> str:
    if isinstance(value, str):
        return value
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def failure_in(value: object) -> Failure | None:
    """An empty `error` beside an answer is none. Alone, it is an exception with no message."""
    if not isinstance(value, dict):
        return None
    if error := value.get("error"):
        return Failure(_explain(error))
    if error == "" and (len(value) == 1 or value.get("error_type")):
        return Failure(str(value.get("error_type") or "no reason was given"))
    return None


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
    return as_text(error)
