"""Earlier turns, as the server is sent them and as a record shows them."""

import re
from collections.abc import Sequence

import msgspec

from agentkit_client._definition import names
from agentkit_client._definition.escaping import user_arguments, wire_arguments
from agentkit_client._run.history import add_result
from agentkit_client._server_loop.compiler.workflow import Json
from agentkit_client.results import Message, ToolCall

_CALL_ID = re.compile(r"[A-Za-z0-9_-]{1,40}")  # what every provider takes
# How release 0.1.0 sent every history. It is still the way to an agent whose turns are not ours.
_OPENING = "The conversation so far, as JSON:\n"
_CLOSING = "\n\nThe user's new message:\n"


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
            add_result(messages, answered["taskReferenceName"], **answered["output"])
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
