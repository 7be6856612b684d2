"""ADK's tool confirmations as pauses, and a pause's answer as ADK's verdicts. No I/O."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import Any, Literal, NamedTuple, Self

import msgspec

from agentkit_client.agentkit._protocol import (
    CONFIRMATION,
    AdkEvent,
    CallVerdict,
    ConductorApproval,
    ConfirmationRequest,
    FunctionCall,
    FunctionResponse,
    Metadata,
    Part,
)
from agentkit_client.errors import DefinitionError, UnsupportedError
from agentkit_client.results import Decision, Pause, ToolCall

_ANSWER_FIELDS = {"approved": {"type": "boolean"}, "reason": {"type": "string"}, "payload": {}}


class OpenConfirmation(NamedTuple):
    """A request for a person's verdict on one call.

    Attributes:
        id: Its own, not that of the call.
        on_conductor: Set if our host asks for a Conductor agent.
    """

    id: str
    author: str
    call: FunctionCall
    hint: str
    on_conductor: ConductorApproval | None

    @classmethod
    def read(cls, event: AdkEvent, request: FunctionCall) -> Self:
        """Raises `msgspec.ValidationError` if it does not say which call it is for."""
        args = msgspec.convert(request.args, ConfirmationRequest)
        return cls(
            id=request.id or "",
            author=event.author or "",
            call=args.original_function_call,
            hint=args.tool_confirmation.hint or "",
            on_conductor=(event.custom_metadata or Metadata()).approval,
        )

    @property
    def tool_call(self) -> ToolCall:
        return ToolCall(self.call.name, self.call.args or {}, id=self.call.id or self.id)


def next_to_answer(asked: Sequence[OpenConfirmation]) -> list[OpenConfirmation]:
    """ADK resumes one agent for each message, so a pause covers the requests of one."""
    return [each for each in asked if each.author == asked[0].author]


def as_pause(execution_id: str, asked: Sequence[OpenConfirmation]) -> Pause:
    details = asked[0].on_conductor or ConductorApproval()
    return Pause(
        id=asked[0].id,
        execution_id=execution_id,
        root_id=execution_id,
        agent_name=asked[0].author,
        kind="approval",
        tool_calls=[each.tool_call for each in asked],
        question="\n".join(dict.fromkeys(each.hint for each in asked if each.hint)) or None,
        response_schema={"type": "object", "properties": _ANSWER_FIELDS, "required": ["approved"]},
        argument_schemas=details.argument_schemas,
        expires_at=details.expires_at,
    )


def as_verdicts(asked: Sequence[OpenConfirmation], answer: dict[str, Any]) -> list[Part]:
    if unknown := answer.keys() - {*_ANSWER_FIELDS, "by", "verdicts"}:
        raise DefinitionError(f"a confirmation has no field {min(unknown)!r}: put it in 'payload'")
    responses = (FunctionResponse(CONFIRMATION, _verdict(each, answer), each.id) for each in asked)
    return [Part(function_response=response) for response in responses]


def as_decisions(asked: Sequence[OpenConfirmation], answer: dict[str, Any]) -> Iterator[Decision]:
    """ADK keeps no record of who answered, so these are the client's own."""
    for each in asked:
        own = _share_of(each, answer)
        refusal: Literal["denied", "rejected"] = "denied" if answer["approved"] else "rejected"
        yield Decision(
            pause_id=asked[0].id,
            agent_name=each.author,
            verdict="approved" if own["approved"] else refusal,
            tool_call=each.tool_call,
            edited_args=own.get("args"),
            by=answer.get("by"),
            at=datetime.now(UTC),
            comment=own.get("reason"),
        )


def _share_of(confirmation: OpenConfirmation, answer: dict[str, Any]) -> dict[str, Any]:
    return answer["verdicts"][confirmation.tool_call.id] if "verdicts" in answer else answer


def _verdict(confirmation: OpenConfirmation, answer: dict[str, Any]) -> dict[str, Any]:
    own = _share_of(confirmation, answer)
    verdict = {"confirmed": own["approved"]}
    if own.get("reason"):
        verdict["hint"] = str(own["reason"])  # the only text that ADK allows in a verdict
    if "payload" in answer:
        verdict["payload"] = answer["payload"]
    elif confirmation.on_conductor:
        verdict["payload"] = CallVerdict(own.get("args"), answer["approved"], answer.get("by"))
    elif "args" in own:
        raise UnsupportedError(
            f"an ADK agent would run {confirmation.call.name} with its own arguments: "
            "approve the call as it is, or deny it"
        )
    return verdict
