"""Earlier turns, as a run's input holds them."""

from collections.abc import Sequence
from typing import Any

import msgspec

from agentkit_client._definition.escaping import user_arguments
from agentkit_client._run.history import add_result
from agentkit_client.results import Message, ToolCall

_OPENING = "The conversation so far, as JSON:\n"
_CLOSING = "\n\nThe user's new message:\n"


def from_wire(wire: Sequence[dict[str, Any]]) -> list[Message]:
    """Those that release 0.2.0 sent as messages."""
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
