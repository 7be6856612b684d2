"""What guardrails decided: how a worker stores it in a task's output, and how it is read back."""

import re
from typing import Any, Literal

import msgspec

from agentkit_client._definition.guardrails import OnFail
from agentkit_client._server_loop.record.execution import HUMAN, Execution
from agentkit_client.results import TokenUsage
from agentkit_client.wire import TaskRecord

RULINGS = "_rulings"  # the key of a task's output that holds them
_REFUSAL = re.compile(r"GuardrailError: guardrail '(.*?)' failed: (.*)", re.DOTALL)


class Verdict(msgspec.Struct, frozen=True):
    """One guardrail's part in a ruling. `index` is its place in its list."""

    index: int
    name: str
    passed: bool
    message: str = ""


class Ruling(msgspec.Struct, kw_only=True, omit_defaults=True):
    """What a list of guardrails made of one thing. It is stored as a task's output.

    Attributes:
        action: What must happen before the run goes on, if anything.
        fixed: What takes the thing's place.
        shown: The text that a reviewer must judge.
        tool: For a call, the name of its tool.
        usage: The tokens that model guardrails spent.
        judges: The same for each call, with its model. Release 0.1.0 stored none.
    """

    subject: Literal["prompt", "answer", "team_answer", "call"]
    verdicts: list[Verdict] = []
    action: OnFail | None = None
    message: str = ""
    fixed: Any = None
    shown: str = ""
    tool: str = ""
    usage: TokenUsage = TokenUsage()
    judges: list[tuple[str, TokenUsage]] = []


class GuardrailError(Exception):
    """Fails a task. A failed task has no ruling, so `verdicts_of` reads the message back."""


def enforced(ruling: Ruling) -> Ruling:
    if ruling.action == "raise":
        raise GuardrailError(ruling.message)
    return ruling


def stored(*rulings: Ruling) -> dict[str, Any]:
    return {RULINGS: msgspec.to_builtins(list(rulings))}


def rulings_of(task: TaskRecord) -> list[Ruling]:
    stored = task.output_data.get(RULINGS)
    return msgspec.convert(stored, list[Ruling]) if stored else []


def verdicts_of(task: TaskRecord) -> list[Verdict]:
    if task.status != "COMPLETED":
        refusal = _REFUSAL.fullmatch(str(task.output_data.get("error")))
        return [Verdict(0, refusal[1], False, refusal[2])] if refusal else []
    return [verdict for ruling in rulings_of(task) for verdict in ruling.verdicts]


def rulings_before(execution: Execution, reference: str | None) -> list[Ruling]:
    """The latest that were made ahead of a task, with the outcome of any review."""
    latest: list[Ruling] = []
    for task in execution.tasks:
        if task.reference_task_name == reference:
            break
        child = execution.child_of(task)
        if child and child.is_added:
            latest = rulings_before(child, None) or latest
        elif task.task_type == HUMAN and task.output_data.get("approved") is True:
            for ruling in latest:
                ruling.action = None if ruling.action == "human" else ruling.action
        else:
            latest = rulings_of(task) or latest
    return latest
