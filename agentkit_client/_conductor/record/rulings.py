"""What the guardrails decided, as an execution's record has it."""

import msgspec

from agentkit_client._conductor.record.execution import HUMAN, Execution
from agentkit_client._definition.helpers.screening import verdict_in
from agentkit_client._definition.record import RULINGS, Ruling, Verdict
from agentkit_client.wire import TaskRecord


def rulings_of(task: TaskRecord) -> list[Ruling]:
    stored = task.output_data.get(RULINGS)
    return msgspec.convert(stored, list[Ruling]) if stored else []


def verdicts_of(task: TaskRecord) -> list[Verdict]:
    if task.status != "COMPLETED":
        refusal = verdict_in(str(task.output_data.get("error")))
        return [refusal] if refusal else []
    return [verdict for ruling in rulings_of(task) for verdict in ruling.verdicts]


def rulings_before(execution: Execution, reference: str | None) -> list[Ruling]:
    """The latest that were made ahead of a task, with the outcome of any review."""
    latest: list[Ruling] = []
    for task in execution.tasks:
        if task.reference_task_name == reference:
            break
        child = execution.child_of(task)
        if child and child.is_helper:
            latest = rulings_before(child, None) or latest
        elif task.task_type == HUMAN and task.output_data.get("approved") is True:
            for ruling in latest:
                ruling.action = None if ruling.action == "human" else ruling.action
        else:
            latest = rulings_of(task) or latest
    return latest
