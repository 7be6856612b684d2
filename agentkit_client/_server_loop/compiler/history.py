"""Earlier turns: as users give them, as the server is sent them, and as a record shows them."""

import contextlib
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import msgspec

from agentkit_client import _codec
from agentkit_client._definition import names
from agentkit_client._definition.escaping import user_arguments, wire_arguments
from agentkit_client._server_loop.compiler.workflow import Json
from agentkit_client.errors import DefinitionError
from agentkit_client.results import Message, ToolCall

_CALL_ID = re.compile(r"[A-Za-z0-9_-]{1,40}")  # what every provider takes
_NO_RESULT = "The call has no result."
# How release 0.1.0 sent every history. It is still the way to an agent whose turns are not ours.
_OPENING = "The conversation so far, as JSON:\n"
_CLOSING = "\n\nThe user's new message:\n"


def read_messages(history: Iterable[Message | Mapping[str, Any]]) -> list[Message]:
    """Ours, as objects or as their JSON, or those of either of OpenAI's formats."""
    messages: list[Message] = []
    try:
        for item in history:
            _add(messages, item if isinstance(item, Message) else _codec.to_json(item))
    except (msgspec.ValidationError, AttributeError, KeyError, TypeError) as error:
        problem = f"{error} is missing" if isinstance(error, KeyError) else error
        raise DefinitionError(f"history must be a list of role and content: {problem}") from error
    return messages


def to_wire(messages: Sequence[Message]) -> list[Json]:
    wire: list[Json] = []
    ids: set[str] = set()
    for message in messages:
        if message.content:
            wire.append({"role": message.role, "message": message.content})
        calls, results = [], []
        for call in message.tool_calls:
            usable = _CALL_ID.fullmatch(call.id) and call.id not in ids
            ids.add(
                call_id := call.id if usable else f"call_{names.digest(f'{len(ids)} {call.id}')}"
            )
            named = {"taskReferenceName": call_id, "name": call.name}
            arguments = wire_arguments(call.args)
            calls.append(named | {"inputParameters": arguments})
            output = {"result": call.result} if call.error is None else {"error": call.error}
            results.append({"role": "tool", "toolCalls": [named | {"output": output}]})
        wire += [{"role": "tool_call", "toolCalls": calls}, *results] if calls else []
    return wire


def from_wire(wire: Sequence[Json]) -> list[Message]:
    messages: list[Message] = []
    for each in wire:
        if each["role"] == "tool_call":
            calls = [
                ToolCall(c["name"], user_arguments(c["inputParameters"]), id=c["taskReferenceName"])
                for c in each["toolCalls"]
            ]
            messages.append(Message("assistant", "", calls))
        elif each["role"] == "tool":
            (answered,) = each["toolCalls"]
            _answer(messages, answered["taskReferenceName"], **answered["output"])
        else:
            messages.append(Message(each["role"], each["message"]))
    return messages


def in_prompt(messages: Sequence[Message], prompt: str) -> str:
    if not messages and not prompt.startswith(_OPENING):  # else it would be read back as history
        return prompt
    return f"{_OPENING}{msgspec.json.encode(messages).decode()}{_CLOSING}{prompt}"


def out_of_prompt(text: str) -> tuple[list[Message], str]:
    """The history and the prompt that `in_prompt` made `text` from."""
    if not text.startswith(_OPENING):
        return [], text
    encoded, _, prompt = text.removeprefix(_OPENING).partition(_CLOSING)
    try:
        return msgspec.json.decode(encoded, type=list[Message]), prompt
    except msgspec.MsgspecError:
        return [], text


def _add(messages: list[Message], item: Message | Json) -> None:
    if isinstance(item, Message):
        messages.append(item)
    elif item.get("role") == "tool":
        _answer(messages, item["tool_call_id"], _text(item["content"]))
    elif item.get("type") == "function_call_output":
        _answer(messages, item["call_id"], _text(item["output"]))
    elif item.get("type") == "function_call":
        messages.append(Message("assistant", "", [_call(item | {"id": item["call_id"]})]))
    elif item.get("type") != "reasoning":  # which only its own provider can read
        calls = [_call(each) for each in item.get("tool_calls") or ()]
        role = "system" if item["role"] == "developer" else item["role"]
        content = _text((item.get("content") or "") if calls else item["content"])
        messages.append(
            msgspec.convert({"role": role, "content": content, "tool_calls": calls}, Message)
        )


def _call(written: Json) -> ToolCall:
    function = written.get("function", written)
    if "arguments" not in function:
        return msgspec.convert(written, ToolCall)
    arguments = function["arguments"] or {}
    if isinstance(arguments, str):
        with contextlib.suppress(msgspec.DecodeError):
            arguments = msgspec.json.decode(arguments)
    call = {"name": function["name"], "args": arguments, "error": _NO_RESULT, "id": written["id"]}
    return msgspec.convert(call, ToolCall)


def _answer(
    messages: list[Message], call_id: str, result: Any = None, error: str | None = None
) -> None:
    for position in reversed(range(len(messages))):
        calls = list(messages[position].tool_calls)
        for index, call in enumerate(calls):
            if call.id == call_id:
                calls[index] = msgspec.structs.replace(call, result=result, error=error)
                messages[position] = msgspec.structs.replace(messages[position], tool_calls=calls)
                return
    raise DefinitionError(f"history has a result for {call_id!r}, but no call with that id")


def _text(content: Any) -> Any:
    if not isinstance(content, list):
        return content
    if other := next((part for part in content if "text" not in part), None):
        kind = other.get("type")
        raise DefinitionError(f"history holds only text, not {kind!r}: send that as media=")
    return "".join(part["text"] for part in content)
