"""The pauses in a run's record."""

from typing import Any, Literal, TypeAlias

from agentkit_client._compiler.answers import members, model_turns, turn_of
from agentkit_client._compiler.calls import call_id, invocations
from agentkit_client._compiler.execution import HUMAN, Execution
from agentkit_client._compiler.plans import values as plan_values
from agentkit_client._compiler.rulings import rulings_before
from agentkit_client._compiler.teams.router import DONE
from agentkit_client._definition.escaping import user_arguments
from agentkit_client.results import Pause, ToolCall
from agentkit_client.wire import PendingTool

_Kind: TypeAlias = Literal["approval", "question", "selection", "review"]


def open_pauses(root: Execution) -> list[Pause]:
    """At most one for each execution: the server takes an answer only for its first."""
    if root.status.ended:
        return []
    return [
        _pause(root.id, execution, execution.pending)
        for execution in root.walk()
        if execution.pending and _waits_for_a_person(execution, execution.pending)
    ]


def rejections(root: Execution) -> list[str]:
    """The reason, perhaps empty, of each approval or review that was refused."""
    answers = (task.output_data for _, task in root.steps() if task.task_type == HUMAN)
    return [
        answer.get("reason") or ""
        for answer in answers
        if answer.get("approved") is False and not answer.get("edited_output")
    ]


def _waits_for_a_person(execution: Execution, pending: PendingTool) -> bool:
    """The status also calls it waiting when an agent listens for workflow messages."""
    for task in execution.tasks:
        if task.reference_task_name == pending.task_ref_name:
            return task.task_type == HUMAN
    # The task is newer than the record. What it is can be told once the record has it too.
    return bool(pending.tool_calls)


def _pause(root_id: str, execution: Execution, pending: PendingTool) -> Pause:
    kind = _kind(pending)
    details = {"approval": _approval, "question": _question, "review": _review}.get(
        kind, _selection
    )
    fields: dict[str, Any] = {"response_schema": pending.response_schema}
    return Pause(
        id=call_id(execution.id, pending.task_ref_name or ""),
        execution_id=execution.id,
        root_id=root_id,
        agent_name=execution.agent_name,
        kind=kind,
        response_ui_schema=pending.response_ui_schema,
        **(fields | details(execution, pending)),
    )


def _kind(pending: PendingTool) -> _Kind:
    fields = (pending.response_schema or {}).get("properties", {})
    if "edited_output" in fields:
        return "review"
    if "selected" in fields:
        return "selection"
    if "approved" in fields or (pending.tool_calls and not fields):
        return "approval"
    return "question"


def _approval(execution: Execution, pending: PendingTool) -> dict[str, Any]:
    calls = [
        ToolCall(call.name, user_arguments(plan_values.restored(call.args)))
        for call in pending.tool_calls or ()
    ]
    return {"tool_calls": calls if execution.is_plan else _as_ruled(execution, pending, calls)}


def _question(execution: Execution, pending: PendingTool) -> dict[str, Any]:
    asking = invocations(execution).get(pending.task_ref_name or "")
    return {"question": asking.call.args.get("question") if asking else None}


def _review(execution: Execution, pending: PendingTool) -> dict[str, Any]:
    rulings = rulings_before(execution, pending.task_ref_name)
    ruling = next((each for each in rulings if each.action == "human"), None)
    replies = model_turns(execution)
    if ruling is None:  # the guardrail is not one of ours
        return {"question": replies[-1].text if replies else None}
    details: dict[str, Any] = {"question": f"{ruling.message}\n\n{ruling.shown}"}
    if ruling.subject == "call":
        details["tool_calls"] = _as_ruled(execution, pending, list(replies[-1].tool_calls))
    if ruling.subject != "answer":  # the server would take an edit for an approval, and drop it
        schema = pending.response_schema or {}
        fields = {k: v for k, v in schema["properties"].items() if k != "edited_output"}
        details["response_schema"] = schema | {"properties": fields}
    return details


def _selection(execution: Execution, pending: PendingTool) -> dict[str, Any]:
    schema = pending.response_schema or {}
    field = schema["properties"]["selected"]
    options = [*field.get("enum", ()), DONE]
    said = [f"[{turn.agent_name}]: {turn.text}" for turn in map(turn_of, members(execution))]
    return {
        "question": "\n\n".join([*said[-1:], f"Who speaks next? One of: {', '.join(options)}"]),
        "response_schema": schema | {"properties": {"selected": field | {"enum": options}}},
    }


def _as_ruled(execution: Execution, pending: PendingTool, calls: list[ToolCall]) -> list[ToolCall]:
    """What an approval would set going: the calls as fixed, without those that were refused."""
    rulings = [r for r in rulings_before(execution, pending.task_ref_name) if r.subject == "call"]
    shown = []
    for place, call in enumerate(calls):
        ruling = rulings[place] if place < len(rulings) else None
        if not execution.transfer_target(call.name) and not (ruling and ruling.action == "retry"):
            is_fixed = ruling and ruling.fixed is not None
            shown.append(ToolCall(call.name, ruling.fixed if ruling and is_fixed else call.args))
    return shown
