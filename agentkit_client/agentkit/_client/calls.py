"""The tool calls in a run's ADK events, their confirmations as pauses, and the answers. No I/O."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec

from agentkit_client import _codec
from agentkit_client.agentkit._protocol import (
    CONFIRMATION,
    ConfirmationRequest,
    FunctionCall,
    FunctionResponse,
    Part,
)
from agentkit_client.errors import DefinitionError
from agentkit_client.results import Pause, ToolCall

_ANSWER_FIELDS = {"approved": {"type": "boolean"}, "reason": {"type": "string"}, "payload": {}}


class OpenConfirmation(NamedTuple):
    """An open confirmation. `id` is its own, not that of the call."""

    id: str
    author: str
    call: FunctionCall
    hint: str


class Calls:
    """Matches each response with its call."""

    def __init__(self) -> None:
        self.all: list[ToolCall] = []
        self.asked: list[OpenConfirmation] = []
        self._open: list[int] = []

    @property
    def any_open(self) -> bool:
        return bool(self._open)

    @property
    def finished(self) -> list[ToolCall]:
        return [call for index, call in enumerate(self.all) if index not in self._open]

    def on_call(self, call: FunctionCall) -> ToolCall:
        self._open.append(len(self.all))
        self.all.append(ToolCall(call.name, call.args or {}, id=call.id or ""))
        return self.all[-1]

    def on_confirmation(self, author: str, request: FunctionCall) -> None:
        """Raises `msgspec.ValidationError` if it does not say which call it is for."""
        args = msgspec.convert(request.args, ConfirmationRequest)
        hint = args.tool_confirmation.hint or ""
        self.asked.append(
            OpenConfirmation(request.id or "", author, args.original_function_call, hint)
        )

    def on_response(self, response: FunctionResponse) -> ToolCall | None:
        """The finished call, or `None` for the placeholder of one that awaits confirmation."""
        if any(asked.call.id == response.id for asked in self.asked):
            return None
        result, error = _outcome(response.response or {})
        bare = ToolCall(response.name, result=result, error=error, id=response.id or "")
        for index in self._open:
            call = self.all[index]
            if (call.id, call.name) == (bare.id, bare.name):
                self._open.remove(index)
                self.all[index] = msgspec.structs.replace(bare, args=call.args)
                return self.all[index]
        self.all.append(bare)
        return bare


def _outcome(response: dict[str, Any]) -> tuple[Any, str | None]:
    """ADK wraps whatever is not an object as `result`."""
    if response.keys() == {"error"} and response["error"]:
        return None, _codec.to_text(response["error"])
    return response["result"] if response.keys() == {"result"} else response, None


def next_to_answer(asked: Sequence[OpenConfirmation]) -> list[OpenConfirmation]:
    """ADK resumes one agent for each message, so a pause covers the requests of one."""
    return [each for each in asked if each.author == asked[0].author]


def as_pause(execution_id: str, asked: Sequence[OpenConfirmation]) -> Pause:
    calls = (each.call for each in asked)
    return Pause(
        id=asked[0].id,
        execution_id=execution_id,
        root_id=execution_id,
        agent_name=asked[0].author,
        kind="approval",
        tool_calls=[ToolCall(call.name, call.args or {}, id=call.id or "") for call in calls],
        question="\n".join(dict.fromkeys(each.hint for each in asked if each.hint)) or None,
        response_schema={"type": "object", "properties": _ANSWER_FIELDS, "required": ["approved"]},
    )


def as_verdicts(asked: Sequence[OpenConfirmation], answer: dict[str, Any]) -> list[Part]:
    if unknown := answer.keys() - _ANSWER_FIELDS.keys():
        raise DefinitionError(f"a confirmation has no field {min(unknown)!r}: put it in 'payload'")
    verdict = {"confirmed": answer["approved"]}
    if answer.get("reason"):
        verdict["hint"] = str(answer["reason"])  # the only text that ADK allows in a verdict
    if "payload" in answer:
        verdict["payload"] = answer["payload"]
    return [
        Part(function_response=FunctionResponse(CONFIRMATION, verdict, each.id)) for each in asked
    ]
