"""The replies and tool calls in a record, whether the server's loop or 0.2.0's took the turns."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from msgspec import structs

from agentkit_client import _codec
from agentkit_client._definition import names
from agentkit_client._definition.escaping import user_arguments
from agentkit_client._server_loop.record import plan_values
from agentkit_client._server_loop.record.execution import MODEL_CALL, OPEN, Execution, once, step_of
from agentkit_client._server_loop.record.rulings import RULINGS, rulings_of
from agentkit_client._server_loop.record.settlements import settled_calls
from agentkit_client.results import TokenUsage, ToolCall
from agentkit_client.wire import TaskRecord

_OPERATIONS = ("s_", "t_", "val_", "ok_", "fail_")  # how the references of a plan's calls begin
_PLAN_CONTROL = frozenset({"INLINE", "SWITCH", "FORK", "JOIN", "SET_VARIABLE", "TERMINATE"})
_NOT_THE_RESULT = frozenset({"_state_updates", "_agent_tool_name", RULINGS})


class Reply(NamedTuple):
    """One answered model call.

    Attributes:
        task: The model call.
        checked: What the loop of release 0.2.0 made of its output, or else that output itself.
    """

    task: TaskRecord
    checked: dict[str, Any]

    @property
    def step(self) -> str:
        return step_of(self.task.reference_task_name)

    @property
    def finish_reason(self) -> str | None:
        return self.checked.get("finishReason")

    @property
    def model(self) -> str:
        """`provider/model`. For the server's loop, only a record with task inputs shows it."""
        asked = self.task.input_data or {}
        stock = f"{asked.get('llmProvider')}/{asked['model']}" if "model" in asked else ""
        return self.checked.get("model") or stock

    @property
    def usage(self) -> TokenUsage:
        output = self.task.output_data
        prompt, answer = output.get("promptTokens") or 0, output.get("completionTokens") or 0
        return TokenUsage(prompt, answer, output.get("tokenUsed") or prompt + answer)

    @property
    def calls(self) -> list[ToolCall]:
        """With the ids that the model is shown, and an `error` on those that will not run."""
        return [
            ToolCall(
                name=asked.get("name", ""),
                args=user_arguments(asked.get("inputParameters")),
                error=asked.get("error"),
                id=asked.get("id") or asked.get("taskReferenceName") or "",
            )
            for asked in self.checked.get("toolCalls") or ()
        ]

    @property
    def call_references(self) -> list[str]:
        """How the reference of each call's task begins."""
        return [
            asked.get("taskReferenceName") or "" for asked in self.checked.get("toolCalls") or ()
        ]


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
def replies_in(execution: Execution) -> Sequence[Reply]:
    """In order. One that the loop of release 0.2.0 has yet to check is left out."""
    replies = []
    ours: set[str] = set()
    unchecked: dict[str, TaskRecord] = {}
    for task in execution.tasks:
        step = step_of(task.reference_task_name)
        if task.status != "COMPLETED":
            continue
        if task.task_type == "INLINE" and step.endswith("_open"):
            ours.add(step.removesuffix("_open"))
        elif task.task_type == MODEL_CALL and step in ours:
            unchecked[f"{step}_reply"] = task
        elif task.task_type == MODEL_CALL:
            replies.append(Reply(task, task.output_data))
        elif call := unchecked.pop(step, None):
            replies.append(Reply(call, task.output_data["result"]))
    return replies


@once
def invocations(execution: Execution) -> Mapping[str, Invocation]:
    """The calls of the user's tools that were dispatched, by task reference."""
    found = {}
    edits = {each.id: each.final_args for _, each in settled_calls(execution)}
    for task, call, place in _operations(execution) if execution.is_plan else _requests(execution):
        if not (names.is_added(call.name) or execution.transfer_target(call.name)):
            edited = edits.get(call_id(execution.id, task.reference_task_name))
            made = call if edited is None else structs.replace(call, args=user_arguments(edited))
            found[task.reference_task_name] = _invocation(execution, task, made, place)
    return found


def uncalled_children(execution: Execution) -> list[Execution]:
    """All but the agents that it used as tools."""
    called = {each.task.sub_workflow_id for each in invocations(execution).values()}
    return [child for child in execution.children.values() if child.id not in called]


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
