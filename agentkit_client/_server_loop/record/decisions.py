"""What people decided in a run."""

from collections.abc import Iterable, Iterator
from functools import partial

from agentkit_client._definition.escaping import user_arguments
from agentkit_client._server_loop.record.calls import call_id
from agentkit_client._server_loop.record.execution import HUMAN, Execution
from agentkit_client._server_loop.record.pauses import calls_of_stock_pause
from agentkit_client._server_loop.record.settlements import (
    Settlement,
    is_settled_by_script,
    moment,
    settlement_in,
)
from agentkit_client.results import Decision, ToolCall
from agentkit_client.wire import TaskRecord


def decisions_of(root: Execution) -> list[Decision]:
    """At any depth, in the order of the run."""
    return [each for execution, task in root.steps() for each in decisions_at(execution, task)]


def rejections(decisions: Iterable[Decision]) -> list[str]:
    """The reason, perhaps empty, of each rejection."""
    return [each.comment or "" for each in decisions if each.verdict == "rejected"]


def decisions_at(execution: Execution, task: TaskRecord) -> Iterator[Decision]:
    """Those that one task has made final."""
    if settlement := settlement_in(task):
        yield from _settled(execution, settlement)
    elif task.task_type == HUMAN and not is_settled_by_script(task.reference_task_name):
        yield from _answered(execution, task)


def _settled(execution: Execution, settlement: Settlement) -> Iterator[Decision]:
    for call in settlement.calls:
        if call.verdict not in ("free", "refused"):
            yield Decision(
                pause_id=call_id(execution.id, settlement.pause or ""),
                agent_name=execution.agent_name,
                verdict=call.verdict,
                tool_call=ToolCall(call.name, user_arguments(call.args), id=call.id),
                edited_args=None if call.edited is None else user_arguments(call.edited),
                by=settlement.by,
                at=moment(settlement.at),
                comment=call.comment,
            )


def _answered(execution: Execution, task: TaskRecord) -> Iterator[Decision]:
    """A review, or an approval in the server's own loop."""
    answer, reference = task.output_data, task.reference_task_name
    if not isinstance(answer.get("approved"), bool):
        return
    edit = None if answer["approved"] else answer.get("edited_output") or None
    decision = partial(
        Decision,
        pause_id=call_id(execution.id, reference),
        agent_name=execution.agent_name,
        verdict="approved" if answer["approved"] or edit else "rejected",
        by=str(answer["by"]) if answer.get("by") else None,
        comment=str(answer["reason"]) if answer.get("reason") else None,
    )
    if calls := calls_of_stock_pause(execution, task):
        yield from (decision(tool_call=call) for call in calls)
    elif "_guardrail_human" in reference or "_approval_human" in reference:
        yield decision(edited_output=edit and str(edit))
