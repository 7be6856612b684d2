"""Having a person decide on the calls of a turn that need approval."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from agentkit_client import _codec
from agentkit_client._engine import pauses
from agentkit_client._engine.calls.call import PendingCall
from agentkit_client._engine.scope import Scope
from agentkit_client.results import Decision, ToolCall

_FORM = pauses.form("approved", approved="boolean", reason="string", by="string")
_OUR_FIELDS = ("approved", "reason", "by", "verdicts")


@dataclass
class Verdicts:
    """`notes` tell the model what the person said or changed."""

    is_rejected: bool = False
    reason: str | None = None
    notes: list[str] = field(default_factory=list)


async def approve(scope: Scope, key: str, calls: Sequence[PendingCall]) -> Verdicts:
    """Refuses, edits or approves each of `calls`."""
    timeouts = [each.tool.approval_timeout for each in calls if each.tool.approval_timeout]
    answer = await pauses.ask_person(
        scope,
        key,
        "approval",
        calls=[each.key for each in calls],
        timeout=min(timeouts, default=None),
        response_schema=_FORM,
        argument_schemas={each.tool.name: each.tool.schema for each in calls},
    )
    shown = zip(calls, answer.pause.tool_calls, strict=True)
    decided = [(asked, _decide(answer, call, asked)) for call, asked in shown]
    pauses.close(scope, key, (decision for _, decision in decided))
    is_rejected = any(decision.verdict == "rejected" for _, decision in decided)
    notes = dict.fromkeys(_notes(answer, decided))
    return Verdicts(is_rejected, answer.text("reason"), list(notes))


def _decide(answer: pauses.Answer, call: PendingCall, asked: ToolCall) -> Decision:
    if answer.has_expired:
        call.refuse("nobody approved it in time.")
        return answer.decision("expired", asked)
    body, each_call = answer.body, answer.body.get("verdicts")
    is_rejected = not pauses.is_yes(body.get("approved"))
    own = body if each_call is None or is_rejected else _verdict_on(asked, each_call)
    comment = pauses.text_in(own, "reason")
    if not pauses.is_yes(own.get("approved")):
        verdict = "rejected" if is_rejected else "denied"
        why = f"Their reason: {comment}" if comment else "They gave no reason."
        call.refuse(f"a person {verdict} it. {why}")
        return answer.decision(verdict, asked, comment=comment)
    edit = own["args"] if own is not body and isinstance(own.get("args"), dict) else None
    if edit is not None:
        call.arguments, call.is_edited = _codec.to_text(edit), True
    call.is_approved, call.approved_by = True, answer.text("by")
    return answer.decision("approved", asked, comment=comment, edited_args=edit)


def _verdict_on(call: ToolCall, each_call: Any) -> dict[str, Any]:
    """A call that the answer leaves out is denied."""
    own = each_call.get(call.id) if isinstance(each_call, dict) else None
    return own if isinstance(own, dict) else {}


def _notes(answer: pauses.Answer, decided: list[tuple[ToolCall, Decision]]) -> Iterator[str]:
    allowed = [(call, decision) for call, decision in decided if decision.verdict == "approved"]
    for call, decision in allowed:
        person = f"The person who approved your call of {call.name}"
        if decision.edited_args is not None:
            new, old = _codec.to_text(decision.edited_args), _codec.to_text(call.args)
            yield f"{person} changed its arguments. It was made with {new}, not with {old}."
        if decision.comment:
            yield f"{person} said: {decision.comment}"
    details = {key: value for key, value in answer.body.items() if key not in _OUR_FIELDS}
    if allowed and details:
        yield f"The approval came with: {_codec.to_text(details)}"
