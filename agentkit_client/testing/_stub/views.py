"""The stub's replies, in the shapes and at about the sizes of the real server's."""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta

from agentkit_client.testing._stub import definitions, skeleton
from agentkit_client.testing._stub.state import Json, Run, Task

# The real server runs steps of its own around each turn.
_STEPS_PER_TURN = 6
_TASK_BYTES = 2_000
_EPOCH = datetime.fromtimestamp(0, UTC)


def pending_tool(pause: Task) -> Json:
    calls = [
        {"name": call["name"], "args": call["inputParameters"]}
        for call in pause.input.get("tool_calls") or ()
    ]
    return {
        "taskRefName": pause.reference,
        "tool_name": None,
        "parameters": pause.input.get("parameters"),
        **({"toolCalls": calls} if calls else {}),
        **{key: value for key, value in pause.input.items() if key.startswith("response_")},
    }


def status(run: Run) -> Json:
    pending = run.pending
    view = {
        "executionId": run.id,
        "status": run.status,
        "startTime": run.started,
        "endTime": run.ended,
        "isComplete": bool(run.ended),
        "isRunning": run.status == "RUNNING",
        "isWaiting": pending is not None,
        "pendingTool": pending and pending_tool(pending),
        "output": run.output if run.ended else None,
        "reasonForIncompletion": run.reason,
    }
    return {key: value for key, value in view.items() if value is not None}


def execution(run: Run, *, padded: bool) -> Json:
    return {
        "executionId": run.id,
        "agentName": run.name,
        **_common(run),
        "tokenUsage": _usage([run]),
        "tasks": [
            _task_record(task) for task in (_with_engine_steps(run) if padded else run.tasks)
        ],
    }


def workflow(run: Run, *, tasks: bool, padded: bool) -> Json:
    workers = definitions.required_workers(run.root.config)
    padding = {"padding": " " * _TASK_BYTES} if padded else {}
    steps = _with_engine_steps(run) if padded else run.tasks
    return {
        "workflowId": run.id,
        "workflowName": run.name,
        **_common(run),
        "parentWorkflowId": run.caller and run.caller.run.id,
        "parentWorkflowTaskId": run.caller and run.caller.id,
        "variables": run.variables,
        "reasonForIncompletion": run.reason,
        "taskToDomain": dict.fromkeys(workers, run.domain) if run.domain else {},
        "workflowDefinition": run.workflow or skeleton.workflow(run.config, padded=padded),
        "aggregateTokenUsage": _usage(run.walk()),
        "tasks": [task(each) | padding for each in steps] if tasks else [],
    }


def task(step: Task) -> Json:
    return _task_record(step) | {
        "taskId": step.id,
        "taskDefName": step.type,
        "workflowInstanceId": step.run.id,
        "startTime": step.started,
        "endTime": step.ended,
        "queueWaitTime": step.queue_wait,
        "pollCount": step.poll_count,
        "workerId": step.worker_id,
        "reasonForIncompletion": step.reason,
        "inputData": step.input,
        "retried": step.was_retried,
        "workflowTask": _template(step),
    }


def summary(run: Run) -> Json:
    return {
        "executionId": run.id,
        "agentName": run.name,
        "version": run.version,
        "status": run.status,
        "startTime": _time(run.started),
        "endTime": run.ended and _time(run.ended),
    }


def run_hit(run: Run) -> Json:
    return {
        "workflowId": run.id,
        "workflowType": run.name,
        "status": run.status,
        "classifier": "workflow" if run.config.get("strategy") == "plan" else "agent",
        "correlationId": run.correlation_id,
        "parentWorkflowId": run.caller.run.id if run.caller else "",
        "startTime": _time(run.started),
        "endTime": run.ended and _time(run.ended),
    }


def task_hit(step: Task) -> Json:
    return {
        "taskId": step.id,
        "taskType": step.type,
        "workflowId": step.run.id,
        "workflowType": step.run.name,
        "status": step.status,
        "startTime": _time(step.started),
        "updateTime": _time(step.updated),
        "endTime": _time(step.ended),
    }


def _template(step: Task) -> Json:
    kind = "SIMPLE" if step.is_workers else step.type
    fields = {"optional": step.is_optional, "metadata": step.metadata}
    return {"type": kind, "inputParameters": step.input, **fields}


def _time(milliseconds: int) -> datetime:
    return _EPOCH + timedelta(milliseconds=milliseconds)


def _common(run: Run) -> Json:
    return {
        "version": run.version,
        "status": run.status,
        "startTime": run.started,
        "endTime": run.ended,
        "input": run.input,
        "output": run.output,
    }


def _task_record(step: Task) -> Json:
    record = {
        "taskType": step.type,
        "referenceTaskName": step.reference,
        "status": step.status,
        "outputData": step.output,
    }
    return record | {"subWorkflowId": step.child.id} if step.child else record


def _with_engine_steps(run: Run) -> Iterator[Task]:
    for step in run.tasks:
        if step.type == "LLM_CHAT_COMPLETE" and run.config.get("tools"):
            for index in range(_STEPS_PER_TURN):
                output = {"result": " " * 150}
                yield Task(run, "INLINE", f"step{index}_{step.reference}", output=output, id="")
        yield step


def _usage(runs: Iterable[Run]) -> Json:
    outputs = [step.output for run in runs for step in run.tasks if "tokenUsed" in step.output]
    return {
        "promptTokens": sum(each["promptTokens"] for each in outputs),
        "completionTokens": sum(each["completionTokens"] for each in outputs),
        "totalTokens": sum(each["tokenUsed"] for each in outputs),
    }
