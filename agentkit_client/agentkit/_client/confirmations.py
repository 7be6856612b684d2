"""ADK's tool confirmations as pauses, and a pause's answer as ADK's verdicts. No I/O."""

from collections.abc import Sequence
from typing import Any

from agentkit_client.agentkit._adk_wire import CONFIRMATION, FunctionResponse, Part
from agentkit_client.agentkit._client.calls import Asked
from agentkit_client.errors import DefinitionError
from agentkit_client.results import Pause, ToolCall

_ANSWER_FIELDS = {"approved": {"type": "boolean"}, "reason": {"type": "string"}, "payload": {}}


def next_to_answer(asked: Sequence[Asked]) -> list[Asked]:
    """ADK resumes one agent for each message, so a pause covers the requests of one."""
    return [each for each in asked if each.author == asked[0].author]


def as_pause(execution_id: str, asked: Sequence[Asked]) -> Pause:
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


def as_verdicts(asked: Sequence[Asked], answer: dict[str, Any]) -> list[Part]:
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
