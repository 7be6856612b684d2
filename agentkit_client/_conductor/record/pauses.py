"""The pauses in a run's record."""

from typing import Literal

from agentkit_client._conductor.record.calls import call_id, invocations
from agentkit_client._conductor.record.execution import HUMAN, Execution
from agentkit_client._definition.escaping import user_arguments
from agentkit_client.results import Pause, ToolCall
from agentkit_client.wire import PendingTool, TaskRecord


def open_pauses(root: Execution) -> list[Pause]:
    """At most one for each execution: the server takes an answer only for its first."""
    if root.status.ended:
        return []
    return [
        _pause(root.id, execution, execution.pending)
        for execution in root.walk()
        if execution.pending and _waits_for_a_person(execution, execution.pending)
    ]


def rejection(task: TaskRecord) -> str | None:
    """The reason, perhaps empty, if `task` is an approval that was refused."""
    output = task.output_data
    if task.task_type == HUMAN and output.get("approved") is False:
        return None if output.get("edited_output") else output.get("reason") or ""
    return None


def _waits_for_a_person(execution: Execution, pending: PendingTool) -> bool:
    """The status also calls it waiting when an agent listens for workflow messages."""
    for task in execution.tasks:
        if task.reference_task_name == pending.task_ref_name:
            return task.task_type == HUMAN
    # The task is newer than the record. What it is can be told once the record has it too.
    return bool(pending.tool_calls)


def _pause(root_id: str, execution: Execution, pending: PendingTool) -> Pause:
    reference = pending.task_ref_name or ""
    kind = _kind(pending)
    asking = invocations(execution).get(reference)
    calls = pending.tool_calls if kind == "approval" else None
    return Pause(
        id=call_id(execution.id, reference),
        execution_id=execution.id,
        root_id=root_id,
        agent_name=execution.agent_name,
        kind=kind,
        tool_calls=[ToolCall(call.name, user_arguments(call.args)) for call in calls or ()],
        question=asking.call.args.get("question") if asking else None,
        response_schema=pending.response_schema,
        response_ui_schema=pending.response_ui_schema,
    )


def _kind(pending: PendingTool) -> Literal["approval", "question", "selection", "review"]:
    fields = (pending.response_schema or {}).get("properties", {})
    if "edited_output" in fields:
        return "review"
    if "selected" in fields:
        return "selection"
    if "approved" in fields or (pending.tool_calls and not fields):
        return "approval"
    return "question"
