"""The tool calls in an execution's record."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from msgspec import structs

from agentkit_client import _codec
from agentkit_client._definition import names
from agentkit_client._definition.escaping import user_arguments
from agentkit_client._server_loop.record import plan_values
from agentkit_client._server_loop.record.execution import OPEN, Execution, once
from agentkit_client._server_loop.record.replies import replies_in
from agentkit_client._server_loop.record.rulings import RULINGS, rulings_of
from agentkit_client._server_loop.record.settlements import settled_calls
from agentkit_client.results import ToolCall
from agentkit_client.wire import TaskRecord

_OPERATIONS = ("s_", "t_", "val_", "ok_", "fail_")  # how the references of a plan's calls begin
_PLAN_CONTROL = frozenset({"INLINE", "SWITCH", "FORK", "JOIN", "SET_VARIABLE", "TERMINATE"})
_NOT_THE_RESULT = frozenset({"_state_updates", "_agent_tool_name", RULINGS})


class Invocation(NamedTuple):
    """A tool call, the last task that tried it, and whether its outcome is final.

    `place` is the call's position among those of its turn, and `model_id` the model's id for it.
    """

    call: ToolCall
    task: TaskRecord
    finished: bool
    place: int = 0
    model_id: str = ""


def call_id(execution_id: str, task_ref: str) -> str:
    return f"{execution_id}:{task_ref}"


@once
def invocations(execution: Execution) -> Mapping[str, Invocation]:
    """The calls of the user's tools that were dispatched, by task reference."""
    found = {}
    edits = {each.id: each.final_args for _, each in settled_calls(execution)}
    for task, call, place in _operations(execution) if execution.is_plan else _requests(execution):
        if not (names.is_added(call.name) or execution.transfer_target(call.name)):
            edited = edits.get(call_id(execution.id, task.reference_task_name))
            made = (
                call if edited is None else ToolCall(call.name, user_arguments(edited), id=call.id)
            )
            found[task.reference_task_name] = _invocation(execution, task, made, place)
    return found


def _requests(execution: Execution) -> Iterator[tuple[TaskRecord, ToolCall, int]]:
    """A record has no task inputs, so each task is matched with the model's request for it.

    Its reference is `<id>_<index>__<turn>`, without the index for some kinds of tool.
    """
    replies = {id(reply.task): reply for reply in replies_in(execution)}
    asked: dict[str, tuple[ToolCall, int]] = {}
    fixes: dict[int, Any] = {}
    for task in execution.tasks:
        if reply := replies.get(id(task)):
            calls = list(enumerate(zip(reply.call_references, reply.calls, strict=True)))
            asked = {start: (call, place) for place, (start, call) in calls}
            asked |= {f"{start}_{place}": (call, place) for place, (start, call) in calls}
            fixes = {}
        elif asked:
            reference = task.reference_task_name
            if match := asked.get(reference) or asked.get(reference.rpartition("__")[0]):
                call, place = match
                yield task, structs.replace(call, args=fixes.get(place, call.args)), place
            elif rulings := [each for each in rulings_of(task) if each.subject == "call"]:
                fixes = {place: r.fixed for place, r in enumerate(rulings) if r.fixed is not None}


def _operations(plan: Execution) -> Iterator[tuple[TaskRecord, ToolCall, int]]:
    for task in plan.tasks:
        if task.reference_task_name.startswith(_OPERATIONS) and task.task_type not in _PLAN_CONTROL:
            given = task.input_data or {}
            if task.task_type == "SUB_WORKFLOW":
                name = names.owner_of(given.get("subWorkflowName", ""))
                args = {"request": (given.get("workflowInput") or given).get("prompt")}
            elif "tool_calls" in given and "response_schema" in given:
                continue  # an approval
            else:
                name = given.get("_agent_tool_name") or task.task_type
                args = user_arguments(plan_values.arguments_of(given))
                args.pop("__humanTaskDefinition", None)
            yield task, ToolCall(name, args), 0


def _invocation(execution: Execution, task: TaskRecord, asked: ToolCall, place: int) -> Invocation:
    will_be_retried = task.status in ("FAILED", "TIMED_OUT") and not execution.status.ended
    finished = task.status not in OPEN and not will_be_retried
    result, error = _outcome(execution, task) if finished else (None, None)
    identity = call_id(execution.id, task.reference_task_name)
    call = ToolCall(asked.name, asked.args, result, error, identity)
    return Invocation(call, task, finished, place, asked.id)


def _outcome(execution: Execution, task: TaskRecord) -> tuple[Any, str | None]:
    output = {key: value for key, value in task.output_data.items() if key not in _NOT_THE_RESULT}
    callee = execution.child_of(task)
    if task.status != "COMPLETED":
        error = callee.cause if callee else output.get("error") or output.get("response")
        error = error or task.reason_for_incompletion
        return None, _codec.to_text(error or f"the call ended {task.status}")
    if task.task_type == "SUB_WORKFLOW" or output.keys() == {"result"}:
        result = output.get("result")
    else:
        result = plan_values.restored(output)
    if task.task_type == "INLINE" and isinstance(result, dict) and result.get("is_error"):
        return None, _codec.to_text(result.get("result"))  # the call was refused
    return result, None
