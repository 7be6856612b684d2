"""The pauses in a run's record, and what people decided at them."""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import takewhile, zip_longest
from math import inf
from typing import Any

from msgspec.structs import replace

from agentkit_client._definition.choices import DONE
from agentkit_client._definition.escaping import user_arguments
from agentkit_client._server_loop.record import plan_values
from agentkit_client._server_loop.record.answers import members, model_turns, turn_of
from agentkit_client._server_loop.record.calls import call_id, invocations
from agentkit_client._server_loop.record.execution import HUMAN, Execution
from agentkit_client._server_loop.record.rulings import Ruling, rulings_before
from agentkit_client._server_loop.record.settlements import (
    Settlement,
    is_settled_by_script,
    moment,
    settlement_in,
    terms_of,
)
from agentkit_client.results import Decision, Pause, ToolCall
from agentkit_client.wire import PendingTool, TaskRecord


def open_pauses(root: Execution) -> list[Pause]:
    """Oldest first, and at most one for each execution: the server shows only its first."""
    if root.status.ended:
        return []
    pauses = filter(None, (pause_of(root.id, execution) for execution in root.walk()))
    return sorted(pauses, key=lambda each: each.created_at.timestamp() if each.created_at else inf)


def pause_of(root_id: str, execution: Execution) -> Pause | None:
    if (pending := execution.pending) is None:
        return None
    task = _task_of(execution, pending)
    # The status also calls it waiting when an agent listens for workflow messages. If the task is
    # newer than the record, what it is can be told once the record has it too.
    if not (task.task_type == HUMAN if task else pending.tool_calls):
        return None
    pause = Pause(
        id=call_id(execution.id, pending.task_ref_name or ""),
        execution_id=execution.id,
        root_id=root_id,
        agent_name=execution.agent_name,
        kind="question",
        response_schema=pending.response_schema,
        response_ui_schema=pending.response_ui_schema,
        created_at=moment(task.start_time) if task else None,
    )
    fields = (pending.response_schema or {}).get("properties", {})
    if "edited_output" in fields:
        return replace(pause, kind="review", **_review(execution, pending))
    if "selected" in fields:
        return replace(pause, kind="selection", **_selection(execution, pending))
    if "approved" in fields or (pending.tool_calls and not fields):
        return replace(pause, kind="approval", **_approval(execution, pending))
    asking = invocations(execution).get(pending.task_ref_name or "")
    return replace(pause, question=asking.call.args.get("question") if asking else None)


def reviewed_text(execution: Execution) -> str | None:
    """What its open review is about."""
    if ruling := execution.pending and _doubt(execution, execution.pending):
        return ruling.shown
    return next((turn.text for turn in reversed(model_turns(execution))), None)


def calls_of_stock_pause(execution: Execution, task: TaskRecord) -> list[ToolCall]:
    """What the server's own approval asks about: all the calls of a turn, or of a plan's step."""
    reference = task.reference_task_name
    if execution.is_plan:
        asked = plan_values.restored((task.input_data or {}).get("tool_calls") or [])
        calls = [ToolCall(call["name"], user_arguments(call["inputParameters"])) for call in asked]
    else:
        calls = _as_ruled(execution, reference) if "_approval_human" in reference else []
    pause_id = call_id(execution.id, reference)
    return [ToolCall(each.name, each.args, id=f"{pause_id}:{n}") for n, each in enumerate(calls)]


def _task_of(execution: Execution, pending: PendingTool) -> TaskRecord | None:
    """The last of its reference, since a retried run asks again."""
    tasks = reversed(execution.tasks)
    return next((task for task in tasks if task.reference_task_name == pending.task_ref_name), None)


def _approval(execution: Execution, pending: PendingTool) -> dict[str, Any]:
    asked = [
        ToolCall(call.name, user_arguments(plan_values.restored(call.args)))
        for call in pending.tool_calls or ()
    ]
    if (terms := terms_of(pending)) is None:
        task = _task_of(execution, pending)
        return {"tool_calls": (task and calls_of_stock_pause(execution, task)) or asked}
    named = zip(asked, terms.call_ids, strict=True)
    return {
        "tool_calls": [ToolCall(call.name, call.args, id=its_id) for call, its_id in named],
        "argument_schemas": {name: _in_users_terms(each) for name, each in terms.schemas.items()},
        "created_at": moment(terms.created_at),
        "expires_at": moment(terms.expires_at),
    }


def _in_users_terms(schema: dict[str, Any]) -> dict[str, Any]:
    return schema | {
        "properties": user_arguments(schema.get("properties")),
        "required": list(user_arguments(dict.fromkeys(schema.get("required", ())))),
    }


def _doubt(execution: Execution, pending: PendingTool) -> Ruling | None:
    """The ruling that asked for a review. `None` if the guardrail is not one of ours."""
    rulings = rulings_before(execution, pending.task_ref_name)
    return next((each for each in rulings if each.action == "human"), None)


def _review(execution: Execution, pending: PendingTool) -> dict[str, Any]:
    if (ruling := _doubt(execution, pending)) is None:
        return {"question": reviewed_text(execution)}
    details: dict[str, Any] = {"question": f"{ruling.message}\n\n{ruling.shown}"}
    if ruling.subject == "call":
        details["tool_calls"] = _as_ruled(execution, pending.task_ref_name or "")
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


def _as_ruled(execution: Execution, reference: str) -> list[ToolCall]:
    """What a pause's turn would set going: its calls as fixed, without those that were refused."""
    earlier = takewhile(lambda task: task.reference_task_name != reference, execution.tasks)
    turns = model_turns(replace(execution, tasks=list(earlier)))
    rulings = [each for each in rulings_before(execution, reference) if each.subject == "call"]
    shown = []
    # A guardrail rules on every call of the reply, so the two lists are in step.
    for call, ruling in zip_longest(turns[-1].tool_calls if turns else (), rulings):
        is_refused = call is None or call.error or (ruling and ruling.action == "retry")
        if not (is_refused or execution.transfer_target(call.name)):
            is_fixed = ruling and ruling.fixed is not None
            shown.append(ToolCall(call.name, ruling.fixed if is_fixed else call.args))
    return shown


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
