"""Earlier turns, as users give them."""

import contextlib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import msgspec

from agentkit_client import _codec
from agentkit_client.errors import DefinitionError
from agentkit_client.results import Message, ToolCall

_NO_RESULT = "The call has no result."


OPENING = "The conversation so far, as JSON:\n"
CLOSING = "\n\nThe user's new message:\n"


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


def in_prompt(messages: Sequence[Message], prompt: str) -> str:
    """For an agent that takes nothing but a prompt."""
    if not messages and not prompt.startswith(OPENING):  # else it would be read back as history
        return prompt
    return f"{OPENING}{msgspec.json.encode(messages).decode()}{CLOSING}{prompt}"


def _add(messages: list[Message], item: Message | dict[str, Any]) -> None:
    if isinstance(item, Message):
        messages.append(item)
    elif item.get("role") == "tool":
        add_result(messages, item["tool_call_id"], _text(item["content"]))
    elif item.get("type") == "function_call_output":
        add_result(messages, item["call_id"], _text(item["output"]))
    elif item.get("type") == "function_call":
        messages.append(Message("assistant", "", [_call(item | {"id": item["call_id"]})]))
    elif item.get("type") != "reasoning":  # which only its own provider can read
        calls = [_call(each) for each in item.get("tool_calls") or ()]
        role = "system" if item["role"] == "developer" else item["role"]
        content = _text((item.get("content") or "") if calls else item["content"])
        messages.append(
            msgspec.convert({"role": role, "content": content, "tool_calls": calls}, Message)
        )


def _call(written: dict[str, Any]) -> ToolCall:
    function = written.get("function", written)
    if "arguments" not in function:
        return msgspec.convert(written, ToolCall)
    arguments = function["arguments"] or {}
    if isinstance(arguments, str):
        with contextlib.suppress(ValueError):
            arguments = _codec.parse_json(arguments)
    call = {"name": function["name"], "args": arguments, "error": _NO_RESULT, "id": written["id"]}
    return msgspec.convert(call, ToolCall)


def add_result(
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
    return "\n".join(part["text"] for part in content)
