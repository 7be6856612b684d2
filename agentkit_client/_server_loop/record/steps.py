"""A run as a tree of the steps that its user would recognise, read from the whole record.

Of a workflow's input, only the prompt is read: the rest holds the run's private data.
"""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from agentkit_client import _codec
from agentkit_client._definition.escaping import user_arguments
from agentkit_client._run.steps import Step
from agentkit_client._server_loop.record import answers
from agentkit_client._server_loop.record.calls import (
    Invocation,
    Reply,
    call_id,
    invocations,
    replies_in,
)
from agentkit_client._server_loop.record.execution import (
    HUMAN,
    MODEL_CALL,
    OPEN,
    Execution,
    step_of,
    unqualified,
)
from agentkit_client._server_loop.record.pauses import decisions_at
from agentkit_client._server_loop.record.rulings import verdicts_of
from agentkit_client._server_loop.record.settlements import moment
from agentkit_client._server_loop.watch.stalls import SERVER_TASKS
from agentkit_client._transport import retry
from agentkit_client._transport.http import Request, Transport
from agentkit_client._transport.urls import segment
from agentkit_client.errors import AgentNotFoundError
from agentkit_client.results import Status, ToolCall, is_finished
from agentkit_client.wire import FullExecution, TaskRecord

_TASK_STATUSES = {
    "SCHEDULED": "QUEUED",
    "IN_PROGRESS": "RUNNING",
    "CANCELED": "TERMINATED",
    "COMPLETED_WITH_ERRORS": "FAILED",
    "FAILED_WITH_TERMINAL_ERROR": "FAILED",
}


class _TimedTask(TaskRecord, kw_only=True):
    scheduled_time: int | None = None
    end_time: int | None = None


class _TimedWorkflow(FullExecution, kw_only=True):
    start_time: int | None = None
    end_time: int | None = None
    tasks: list[_TimedTask] = []  # type: ignore[assignment]


class _Detailed(Execution, kw_only=True):
    workflow: _TimedWorkflow


async def read_steps(transport: Transport, execution_id: str) -> Step:
    """One request for each execution of the run."""
    return _agent(await _read(transport, execution_id.strip(), None))


async def _read(transport: Transport, execution_id: str, parent: Execution | None) -> _Detailed:
    call = Request("GET", f"/workflow/{segment(execution_id)}", query={"includeTasks": "true"})
    workflow = await transport.fetch(call, _TimedWorkflow, retry=retry.if_transient)
    execution = _Detailed(
        id=execution_id,
        name=unqualified(workflow.workflow_name or ""),
        status=workflow.status,
        input={"prompt": (workflow.input or {}).get("prompt")},
        output=workflow.output or {},
        tasks=list(workflow.tasks),
        reason=workflow.reason_for_incompletion,
        parent_name=parent.name if parent else None,
        workflow=workflow,
    )
    for child_id in filter(None, (task.sub_workflow_id for task in workflow.tasks)):
        with suppress(AgentNotFoundError):  # a child's id can be on record before the child is
            execution.children[child_id] = await _read(transport, child_id, execution)
    return execution


def _agent(execution: Execution) -> Step:
    assert isinstance(execution, _Detailed)
    workflow, has_ended = execution.workflow, execution.status.ended
    return Step(
        kind="agent",
        name=execution.agent_name,
        status=execution.status,
        execution_id=execution.id,
        tokens=answers.usage_of(execution),
        input=execution.input["prompt"],
        output=answers.answer_of(execution),
        error=_why_cut(execution) if execution.status is Status.COMPLETED else execution.cause,
        steps=list(_steps_in(execution)),
        **_times(workflow.start_time, workflow.end_time if has_ended else None),
    )


def _steps_in(execution: Execution) -> Iterator[Step]:
    calls = invocations(execution)
    replies = {id(reply.task): reply for reply in replies_in(execution)}
    decisions = [each for task in execution.tasks for each in decisions_at(execution, task)]
    tries: Counter[str] = Counter()
    for task in execution.tasks:
        reference, child = task.reference_task_name, execution.child_of(task)
        verdicts = verdicts_of(task)
        if task.task_type == MODEL_CALL:
            tries[place := step_of(reference)] += 1  # 0.2.0 retried in a new turn
            yield _model_call(task, replies.get(id(task)), tries[place])
            if task.status == "COMPLETED":
                del tries[place]
        elif invocation := calls.get(reference):
            tries[reference] += 1
            yield _tool_call(task, invocation, child, tries[reference])
        elif child:
            yield from _steps_in(child) if child.is_part_of(execution) else [_agent(child)]
        elif task.task_type == HUMAN:
            made = [each for each in decisions if each.pause_id == call_id(execution.id, reference)]
            answer = None if made else task.output_data or None
            yield _step("pause", "a person", task, output=answer, decisions=made)
        elif task.task_type not in SERVER_TASKS and task.status != "COMPLETED" and not verdicts:
            yield _step("worker", task.task_type, task)
        for verdict in verdicts:
            status = "COMPLETED" if verdict.passed else "FAILED"
            yield Step(
                kind="guardrail", name=verdict.name, status=status, error=verdict.message or None
            )


def _model_call(task: TaskRecord, reply: Reply | None, attempt: int) -> Step:
    request = task.input_data or {}
    step = _step("model", f"{request.get('llmProvider')}/{request.get('model')}", task)
    step.attempt = attempt
    step.input = [part for message in request.get("messages") or () for part in _parts(message)]
    if step.error:  # the server wraps the provider's message in its own, and repeats it
        step.error = step.error.rpartition(" — caused by: ")[2]
    if reply:
        step.tool_calls = [ToolCall(call.name, call.args) for call in reply.calls]
        step.tokens, step.output = reply.usage, reply.checked.get("result") or None
        if reply.finish_reason != "TOOL_CALLS" and not is_finished(reply.finish_reason):
            step.error = f"it stopped with {reply.finish_reason}"
    return step


def _parts(message: dict[str, Any]) -> Iterator[dict[str, str]]:
    """A message as a role and a text, once for each call or result that it holds."""
    role = message.get("role", "")
    for call in message.get("toolCalls") or ():
        content = (
            call.get("output") if role == "tool" else user_arguments(call.get("inputParameters"))
        )
        yield {"role": role, "content": f"{call.get('name')} {_codec.to_text(content)}"}
    if not message.get("toolCalls"):
        media = f" [and {len(message['media'])} media]" if message.get("media") else ""
        yield {"role": role, "content": _codec.to_text(message.get("message") or "") + media}


def _tool_call(
    task: TaskRecord, invocation: Invocation, callee: Execution | None, attempt: int
) -> Step:
    call = invocation.call
    step = _step("tool", call.name, task, input=call.args, attempt=attempt)
    if invocation.task is task and invocation.finished:
        step.output, step.error = call.result, call.error
        if call.error is not None and step.status == "COMPLETED":
            step.status = "REFUSED"
    if callee:
        step.steps = [_agent(callee)]
    return step


def _step(kind: Any, name: str, task: TaskRecord, **fields: Any) -> Step:
    assert isinstance(task, _TimedTask)
    status = _TASK_STATUSES.get(task.status, task.status)
    if kind == "pause" and task.status in OPEN:
        status = "WAITING"
    elif task.status == "SCHEDULED" and task.output_data:  # a worker's lease puts its task back
        status = "RUNNING"
    error = None
    if status in ("FAILED", "TIMED_OUT"):
        error = _codec.to_text(task.output_data.get("error") or task.reason_for_incompletion or "")
    times = _times(
        task.scheduled_time or task.start_time, None if task.status in OPEN else task.end_time
    )
    return Step(kind=kind, name=name, status=status, error=error or None, **times, **fields)


def _times(start: int | None, end: int | None) -> dict[str, Any]:
    if not start:
        return {}
    seconds = max(end - start, 0) / 1000 if end else None
    return {"started_at": moment(start), "seconds": seconds}


def _why_cut(execution: Execution) -> str | None:
    """The server calls each of these completed, and gives three of them the same finish reason."""
    reason = answers.finish_reason(execution)
    if reason != "TOOL_CALLS":
        return None if is_finished(reason) else f"cut short ({reason})"
    speaker = [each for each in execution.walk() if each.output.get("finishReason") == reason][-1]
    assert isinstance(speaker, _Detailed)
    workflow, who = speaker.workflow, f"agent {speaker.agent_name!r}"
    definition = ((workflow.workflow_definition or {}).get("metadata") or {}).get("agentDef") or {}
    turns = len(answers.own_replies(speaker))
    if workflow.variables.get("_stop_requested"):
        return f"cut short: {who} was told to stop"
    if turns >= definition.get("maxTurns", turns + 1):
        return f"cut short by max_turns={turns}: {who} still wanted to call tools"
    if definition.get("termination"):
        return f"cut short: the termination rule of {who} was met"
    return f"cut short: {who} still wanted to call tools"
