"""The stub's replies, in the shapes and at about the sizes of the real server's."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

from agentkit_client.testing._openai import COMPLETION_TOKENS, PROMPT_TOKENS
from agentkit_client.testing._script import Call, Delegate, Say
from agentkit_client.testing._stub import definitions
from agentkit_client.testing._stub.state import Json, Run, Task

# The real server compiles an agent to scripts, and runs steps of its own around each turn.
_SCRIPT_BYTES = {"plain": 2_000, "with tools": 25_000}
_STEPS_PER_TURN = 6
_TASK_BYTES = 2_000


def model_output(turn: Say | Sequence[Call]) -> Json:
    usage = {
        "tokenUsed": PROMPT_TOKENS + COMPLETION_TOKENS,
        "promptTokens": PROMPT_TOKENS,
        "completionTokens": COMPLETION_TOKENS,
        "media": [],
    }
    if isinstance(turn, Say):
        return usage | {"result": turn.text, "finishReason": "STOP"}
    calls = [
        {"taskReferenceName": each.id, "name": each.name, "inputParameters": _arguments(each)}
        for each in turn
        if not isinstance(each, Delegate)
    ]
    return usage | {"result": [], "finishReason": "TOOL_CALLS", "toolCalls": calls}


def approval_request(reference: str, calls: Sequence[Call]) -> Json:
    fields = {"approved": {"type": "boolean"}, "reason": {"type": "string"}}
    return {
        "taskRefName": reference,
        "tool_name": None,
        "parameters": None,
        "toolCalls": [{"name": each.name, "args": _arguments(each)} for each in calls],
        "response_schema": {"type": "object", "properties": fields, "required": ["approved"]},
        "response_ui_schema": {"ui:order": ["approved", "reason"]},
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
        "pendingTool": pending and pending.input,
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
    workers = definitions.required_workers(run.config)
    padding = {"workflowTask": {"script": " " * _TASK_BYTES}} if padded else {}
    steps = _with_engine_steps(run) if padded else run.tasks
    return {
        "workflowId": run.id,
        "workflowName": run.name,
        **_common(run),
        "variables": run.variables,
        "reasonForIncompletion": run.reason,
        "taskToDomain": dict.fromkeys(workers, run.domain) if run.domain else {},
        "workflowDefinition": workflow_definition(run.config, padded=padded),
        "aggregateTokenUsage": _usage(list(_tree(run))),
        "tasks": [task(each) | padding for each in steps] if tasks else [],
    }


def workflow_definition(config: Json, *, padded: bool) -> Json:
    script = " " * _SCRIPT_BYTES["with tools" if config.get("tools") else "plain"] if padded else ""
    if config.get("tools"):
        script += "variables._stop_requested variables._signal_injection"
    return {"name": config["name"], "version": 1, "tasks": [{"type": "INLINE", "script": script}]}


def task(step: Task) -> Json:
    return _task_record(step) | {
        "taskId": step.id,
        "taskDefName": step.type,
        "workflowInstanceId": step.run.id,
        "workerId": step.worker_id,
        "inputData": step.input,
        "workflowTask": {"inputParameters": step.input},
    }


def summary(run: Run) -> Json:
    return {
        "executionId": run.id,
        "agentName": run.name,
        "version": 1,
        "status": run.status,
        "startTime": datetime.fromtimestamp(run.started / 1000, UTC),
        "endTime": run.ended and datetime.fromtimestamp(run.ended / 1000, UTC),
    }


def _arguments(call: Call) -> Json:
    return call.args | {"method": call.name}


def _common(run: Run) -> Json:
    return {
        "version": 1,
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


def _tree(run: Run) -> Iterator[Run]:
    yield run
    for step in run.tasks:
        if step.child:
            yield from _tree(step.child)


def _usage(runs: Sequence[Run]) -> Json:
    turns = sum("tokenUsed" in step.output for run in runs for step in run.tasks)
    return {
        "promptTokens": turns * PROMPT_TOKENS,
        "completionTokens": turns * COMPLETION_TOKENS,
        "totalTokens": turns * (PROMPT_TOKENS + COMPLETION_TOKENS),
    }
