"""The stub's replies, in the shapes of the real server's."""

from datetime import UTC, datetime, timedelta

from agentkit_client.testing._stub.state import Json, Run, Task

_EPOCH = datetime.fromtimestamp(0, UTC)


def pending_tool(pause: Task) -> Json:
    asked = pause.input
    calls = [
        {"name": call["name"], "args": call.get("inputParameters")}
        for call in asked.get("tool_calls") or ()
    ]
    forms = {key: asked.get(key) for key in ("response_schema", "response_ui_schema")}
    named = {key: asked.get(key) for key in ("tool_name", "parameters")}
    return {"taskRefName": pause.reference} | named | _given({"toolCalls": calls or None} | forms)


def status(run: Run) -> Json:
    pending = run.waiting_in("HUMAN", "PULL_WORKFLOW_MESSAGES")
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
    return _given(view)


def execution(run: Run) -> Json:
    view = {"executionId": run.id, "agentName": run.name, "version": run.workflow["version"]}
    return view | _common(run) | {"tokenUsage": usage(run), "tasks": [*map(_outcome, run.tasks)]}


def workflow(run: Run, *, tasks: bool) -> Json:
    view = {
        "workflowId": run.id,
        "workflowName": run.name,
        "workflowVersion": run.workflow["version"],
        "correlationId": run.correlation_id,
        "createTime": run.started,
        "lastRetriedTime": run.retried,
        "variables": run.variables,
        "reasonForIncompletion": run.reason,
        "taskToDomain": run.domains,
        "workflowDefinition": run.workflow,
        "tasks": [*map(task, run.tasks)] if tasks else [],
    }
    return _given(view | _common(run))


def task(step: Task) -> Json:
    view = {
        "taskId": step.id,
        "taskDefName": step.name,
        "workflowInstanceId": step.run.id,
        "workflowType": step.run.name,
        "correlationId": step.run.correlation_id,
        "domain": step.run.domains.get(step.name),
        "iteration": step.iteration,
        "retryCount": step.retry_count,
        "retried": step.was_retried,
        "scheduledTime": step.started,
        "startTime": step.started,
        "updateTime": step.updated,
        "endTime": step.ended,
        "queueWaitTime": step.queue_wait,
        "pollCount": step.poll_count,
        "callbackAfterSeconds": step.delay,
        "workerId": step.worker_id,
        "reasonForIncompletion": step.reason,
        "inputData": step.input,
        "workflowTask": step.step,
    }
    return _outcome(step) | _given(view)


def summary(run: Run) -> Json:
    return {"executionId": run.id, "agentName": run.name} | _listed(run)


def run_hit(run: Run) -> Json:
    view = {"workflowId": run.id, "workflowType": run.name, "classifier": run.classifier}
    reason = {"reasonForIncompletion": run.reason}
    return _given(view | {"correlationId": run.correlation_id} | reason | _listed(run))


def task_hit(step: Task) -> Json:
    return {
        "taskId": step.id,
        "taskType": step.type,
        "taskDefName": step.name,
        "workflowId": step.run.id,
        "workflowType": step.run.name,
        "status": step.status,
        "input": _java_text(step.input),
        "scheduledTime": _time(step.started),
        "startTime": _time(step.started),
        "updateTime": _time(step.updated),
        "endTime": _time(step.ended),
    }


def usage(run: Run) -> Json:
    outputs = [step.output for step in run.tasks if "tokenUsed" in step.output]
    return {
        "promptTokens": sum(each["promptTokens"] for each in outputs),
        "completionTokens": sum(each["completionTokens"] for each in outputs),
        "totalTokens": sum(each["tokenUsed"] for each in outputs),
    }


def _common(run: Run) -> Json:
    times = {"startTime": run.started, "endTime": run.ended or 0}
    return times | {"status": run.status, "input": run.input, "output": run.output}


def _listed(run: Run) -> Json:
    times = {"startTime": _time(run.started), "endTime": run.ended and _time(run.ended)}
    return times | {"version": run.workflow["version"], "status": run.status}


def _outcome(step: Task) -> Json:
    named = {"taskType": step.type, "referenceTaskName": step.reference}
    return named | {"status": step.status, "outputData": step.output}


def _java_text(value: object) -> str:
    """The search index holds an input as Java prints it, which is not JSON."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}={_java_text(each)}" for key, each in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(_java_text, value))}]"
    return "null" if value is None else str(value)


def _time(milliseconds: int) -> datetime:
    return _EPOCH + timedelta(milliseconds=milliseconds)


def _given(fields: Json) -> Json:
    return {key: value for key, value in fields.items() if value is not None}
