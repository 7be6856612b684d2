"""Our workflows, and what they show of pauses. Servers keep them, so no name here may change."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import msgspec

from agentkit_client._conductor.store.packing import harmless, pack, shown
from agentkit_client._definition import names
from agentkit_client._engine.store import Definition
from agentkit_client.results import Pause

Json: TypeAlias = dict[str, Any]

LEASE_SECONDS = 10
STEP, ASK, LISTEN, ALARM = "step", "ask", "listen", "alarm"
ASK_NAME = "agentkit_ask"
NOTICE, SERVER_TASK = "agentkit_notice", "agentkit_task"
OURS = "_agentkit_engine"  # the key of our data in a definition's metadata and a run's context

_KEPT_LAPS = 10  # the server loads all of a workflow's tasks for each of its steps
_FOR_EVER = 2**31 - 1
_MOST_BYTES_ASKED = 200_000


class PauseSummary(NamedTuple):
    """What the search index is told of a pause."""

    created_at: float
    id: str
    agent_name: str
    workflow_name: str
    run_id: str


def task_type(workflow_name: str) -> str:
    """Each agent has its own, so no run reaches a process that serves another."""
    return names.added(workflow_name, "engine")


def run(name: str, definition: Definition) -> Json:
    """Goes round once for each time that the run rests: a worker's step, and then the wait.

    A loop with a condition would need a script. This one goes through a list, which each step
    makes one longer. The server falls back on `_items` before the first step.
    """
    step = _worker_task(task_type(name), STEP)
    step["taskDefinition"]["runtimeMetadata"] = sorted(definition.secrets)
    shown_keys = ("tool_calls", "parameters", "response_schema", "response_ui_schema", "pauses")
    ask = _task("HUMAN", ASK, {key: _from_step(f"ask.{key}") for key in shown_keys})
    then = _task("SWITCH", "then", {"next": _from_step("next")}) | {
        "evaluatorType": "value-param",
        "expression": "next",
        "decisionCases": {
            ASK: [ask],
            LISTEN: [_task("PULL_WORKFLOW_MESSAGES", LISTEN, {"batchSize": 100})],
        },
    }
    loop = _task("DO_WHILE", "loop", {"_items": [0], "keepLastN": _KEPT_LAPS}) | {
        "items": _from_step("laps"),
        "loopCondition": "",
        "loopOver": [step, then],
    }
    return _workflow(name, loop) | {
        "outputParameters": {key: _from_step(key) for key in ("result", "finishReason")},
        "timeoutPolicy": "TIME_OUT_WF",
        # As an external agent it cannot be compiled, so no start can run it in the server's loop.
        "metadata": {
            "classifier": "agent",
            "agent_sdk": "conductor",
            "agentDef": {"name": name, "external": True},
            OURS: "",
        },
    }


def deployed_run(name: str, definition: Definition, packed: str) -> Json:
    workflow, description = run(name, definition), shown(definition.description)
    workflow["metadata"][OURS] = packed
    workflow["metadata"]["agentDef"] |= {"description": description, "model": definition.model}
    return workflow | {"description": description, "timeoutSeconds": seconds(definition.timeout)}


def asking(pauses: Sequence[Pause], workflow_name: str) -> Json:
    """The input of the task at which a run waits. Other clients see the first pause."""
    if not pauses:
        return {}
    first = pauses[0]
    calls = [{"name": call.name, "inputParameters": call.args} for call in first.tool_calls]
    asked = {
        "tool_calls": calls,
        "parameters": {"question": first.question} if first.question else None,
        "response_schema": first.response_schema,
        "response_ui_schema": first.response_ui_schema,
    }
    if len(msgspec.json.encode(asked)) > _MOST_BYTES_ASKED:
        asked = {"tool_calls": [{"name": call.name} for call in first.tool_calls]}
    return {**harmless(asked), "pauses": _summaries(pauses, workflow_name)}


def record() -> Json:
    return _keyed("agentkit_record", _task("NOOP", "record", {}))


def server_task(kind: str, parameters: list[str]) -> Json:
    inputs = {name: f"${{workflow.input.context.{name}}}" for name in parameters}
    return _keyed(SERVER_TASK, _task(kind, "task", inputs))


def alarm(queue_type: str, delay: float, message: str) -> Json:
    """A task that comes up in a queue of runs after `delay`, for a worker to act on."""
    task = _worker_task(queue_type, ALARM)
    task |= {"inputParameters": {"message": message}, "startDelay": seconds(delay)}
    # Without a timeout, the server would look at it twice a minute.
    return _workflow("agentkit_alarm", task) | {"version": 1, "timeoutSeconds": _FOR_EVER}


def notice(pauses: Sequence[Pause], workflow_name: str) -> Json:
    """Stands in the search index for the pauses of a run that does not rest."""
    inputs = {"pauses": _summaries(pauses, workflow_name)}
    return _workflow(NOTICE, _task("HUMAN", ASK, inputs)) | {"version": 1}


def placeholder(name: str) -> Json:
    """Version 0. It is no agent, so the versions below it are neither listed nor the latest."""
    return _workflow(name, _task("NOOP", "nothing", {})) | {"version": 0}


def seconds(duration: float | None) -> int:
    return math.ceil(min(max(duration or 0, 0), _FOR_EVER))


def _summaries(pauses: Sequence[Pause], workflow_name: str) -> str:
    times = [each.created_at.timestamp() if each.created_at else 0.0 for each in pauses]
    return pack(
        [
            PauseSummary(time, each.id, each.agent_name, workflow_name, each.root_id)
            for time, each in zip(times, pauses, strict=True)
        ]
    )


def _keyed(name: str, task: Json) -> Json:
    """Only an agent can be started with a key. In capitals, searches for agents pass it by."""
    metadata = {"classifier": "AGENT", "agentDef": {"name": name}}
    return _workflow(name, task) | {"metadata": metadata}


def _workflow(name: str, task: Json) -> Json:
    return {"name": name, "schemaVersion": 2, "ownerEmail": "agentkit@example.com", "tasks": [task]}


def _task(kind: str, reference: str, inputs: Json) -> Json:
    name = f"agentkit_{reference}"
    return {"name": name, "taskReferenceName": reference, "type": kind, "inputParameters": inputs}


def _worker_task(name: str, reference: str) -> Json:
    """If the reply to a poll is lost, the claim times out and the server offers the task anew."""
    settings = {
        "name": name,
        "responseTimeoutSeconds": LEASE_SECONDS,
        "timeoutPolicy": "RETRY",
        "retryCount": 1000,
        "retryDelaySeconds": 0,
    }
    return _task("SIMPLE", reference, {}) | {"name": name, "taskDefinition": settings}


def _from_step(path: str) -> str:
    return f"${{{STEP}.output.{path}}}"
