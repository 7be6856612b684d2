"""Reads a reply of any kind as ADK events.

A simple app sends whatever its handler yields or returns, and each server reports a failure in a
shape of its own.
"""

import contextlib
import json
import re
from collections.abc import Callable
from typing import Any, TypeAlias

import msgspec

from agentkit_client._transport.failures import undecodable
from agentkit_client._transport.http import Reply
from agentkit_client.agentkit._protocol import AdkEvent, Content, Part

# The AgentKit server pastes an exception into this without escaping it.
_BROKEN_ERROR = re.compile(r'\{\s*"error"\s*:?\s*"?(.*?)(?:"\})?', re.DOTALL)

_NOT_JSON = (ValueError, RecursionError)
_NO_EVENTS = "the reply ended without any event"  # how Java's agent server can fail
NO_REASON = "no reason was given"

OnEvent: TypeAlias = Callable[[AdkEvent, int], None]
"""Takes an event, and roughly its bytes."""


class RunFailedError(Exception):
    """The reply says that the run has failed, or shows it."""


async def read_reply(reply: Reply, path: str, on_event: OnEvent) -> Any:
    """The server chooses between a stream and one JSON value. A basic runtime's is returned."""
    try:
        if reply.is_event_stream:
            await _read_stream(reply, path, on_event)
        elif path == "/run":
            if not (events := await _whole(reply, path, list[AdkEvent])):
                raise RunFailedError(_NO_EVENTS)
            for event in events:
                on_event(event, 0)
        elif (value := await _whole(reply, path, Any)) is not None:
            _raise_any_error(value)
            on_event(_plain_text(as_text(value)), 0)
            return value
    except msgspec.ValidationError as error:
        raise RunFailedError(f"the server sent a malformed tool confirmation: {error}") from None
    except RecursionError:  # or it would fail every run of the runtime
        raise RunFailedError("the reply is nested too deep to be read") from None
    return None


def as_text(value: object) -> str:
    if isinstance(value, str):
        return value
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


async def _read_stream(reply: Reply, path: str, on_event: OnEvent) -> None:
    stream = reply.events(pasted_text=path == "/invoke")
    if not (batch := await stream.read()):
        raise RunFailedError(_NO_EVENTS)
    while batch:
        for frame in batch:
            on_event(_read_frame(frame.event, frame.data), len(frame.data))
        batch = await stream.read()


async def _whole(reply: Reply, path: str, shape: Any) -> Any:
    body = await reply.read()
    try:
        return msgspec.convert(_read_body(body, reply.content_type, reply.charset), shape)
    except (*_NOT_JSON, LookupError, msgspec.ValidationError) as error:
        raise undecodable(f"POST {path}", body, error) from error


def _read_frame(name: str | None, data: str) -> AdkEvent:
    try:
        value = _parse_json(data)
    except _NOT_JSON:
        if broken := _BROKEN_ERROR.fullmatch(data):
            raise RunFailedError(broken[1]) from None
        value = data
    _raise_any_error(value)
    if name == "error":
        raise RunFailedError(_explain(value))
    return _as_event(value) or _plain_text(data)


def _parse_json(data: str | bytes) -> Any:
    """Python's servers write NaN and Infinity, which only the standard library's parser takes."""
    try:
        return msgspec.json.decode(data)
    except msgspec.DecodeError:
        return json.loads(data)


def _read_body(body: bytes, content_type: str, charset: str | None) -> Any:
    """What a basic app's handler returned, as data or in a `Response` of its own.

    A web page is not taken for text, since it is what a wrong URL gives.
    """
    is_text = not content_type or content_type.startswith("text/")
    if not is_text or content_type == "text/html":
        return _parse_json(body)
    text = body.decode(charset or "utf-8-sig")
    if text.lstrip().startswith(("{", "[")):
        with contextlib.suppress(*_NOT_JSON):
            return _parse_json(text)
    return text


def _raise_any_error(value: object) -> None:
    """An empty `error` beside an answer is none. Alone, it is an exception with no message."""
    if not isinstance(value, dict):
        return
    if error := value.get("error"):
        raise RunFailedError(_explain(error))
    if error == "" and (len(value) == 1 or value.get("error_type")):
        raise RunFailedError(value.get("error_type") or NO_REASON)


def _plain_text(text: str) -> AdkEvent:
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
