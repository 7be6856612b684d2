"""The tool calls in an execution's record."""

from typing import Any, NamedTuple

from agentkit_client import _codec
from agentkit_client._conductor.record.execution import MODEL_CALL, OPEN, Execution
from agentkit_client._definition import names
from agentkit_client._definition.escaping import user_arguments
from agentkit_client.results import ToolCall
from agentkit_client.wire import TaskRecord


class Invocation(NamedTuple):
    """A tool call, the last task that tried it, and whether its outcome is final."""

    call: ToolCall
    task: TaskRecord
    finished: bool


def call_id(execution_id: str, task_ref: str) -> str:
    return f"{execution_id}:{task_ref}"


def invocations(execution: Execution) -> dict[str, Invocation]:
    """The calls that were dispatched, by task reference.

    A record has no task inputs, so each task is matched with the model's request for it. Its
    reference is `<id>_<index>__<turn>`, without the index for some kinds of tool.
    """
    requested: dict[str, dict[str, Any]] = {}
    found: dict[str, Invocation] = {}
    for task in execution.tasks:
        if task.task_type == MODEL_CALL:
            requested = {}
            for index, asked in enumerate(task.output_data.get("toolCalls") or ()):
                reference = asked.get("taskReferenceName")
                requested[f"{reference}_{index}"] = requested[reference] = asked
        elif requested:
            reference = task.reference_task_name
            request = requested.get(reference) or requested.get(reference.rpartition("__")[0])
            if request and not names.is_helper(request.get("name", "")):
                found[reference] = _invocation(execution, task, request)
    return found


def _invocation(execution: Execution, task: TaskRecord, request: dict[str, Any]) -> Invocation:
    will_be_retried = task.status in ("FAILED", "TIMED_OUT") and not execution.status.ended
    finished = task.status not in OPEN and not will_be_retried
    result, error = _outcome(task) if finished else (None, None)
    call = ToolCall(
        name=request.get("name", task.task_type),
        args=user_arguments(request.get("inputParameters")),
        result=result,
        error=error,
        id=call_id(execution.id, task.reference_task_name),
    )
    return Invocation(call, task, finished)


def _outcome(task: TaskRecord) -> tuple[Any, str | None]:
    output = {key: value for key, value in task.output_data.items() if key != "_state_updates"}
    if task.status != "COMPLETED":
        return None, _codec.to_text(output.get("error") or f"the call ended {task.status}")
    result = output["result"] if output.keys() == {"result"} else output
    if task.task_type == "INLINE" and isinstance(result, dict) and result.get("is_error"):
        return None, _codec.to_text(result.get("result"))  # the server knew no such tool
    return result, None
