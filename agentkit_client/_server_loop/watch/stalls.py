"""Noticing tasks and runs that make no progress. No I/O."""

from collections.abc import Sequence
from typing import NamedTuple

from agentkit_client._server_loop.record.execution import OPEN, Execution, is_idle

# The task types that the server runs by itself. Any other is a worker's name, even `SQL`.
SERVER_TASKS = frozenset(
    """
    AGENT CALL_MCP_TOOL CANCEL_AGENT DECISION DO_WHILE EVENT EXCLUSIVE_JOIN FORK FORK_JOIN
    FORK_JOIN_DYNAMIC GENERATE_AUDIO GENERATE_IMAGE GENERATE_PDF GENERATE_VIDEO GET_AGENT_CARD HTTP
    HUMAN INLINE JDBC JOIN JSON_JQ_TRANSFORM KAFKA_PUBLISH LAMBDA LIST_API_TOOLS LIST_MCP_TOOLS
    LLM_CHAT_COMPLETE LLM_GENERATE_EMBEDDINGS LLM_GET_EMBEDDINGS LLM_INDEX_TEXT
    LLM_SEARCH_EMBEDDINGS LLM_SEARCH_INDEX LLM_STORE_EMBEDDINGS LLM_TEXT_COMPLETE NOOP
    PLANNER_CONTEXT_FETCH PLAN_AND_COMPILE PULL_WORKFLOW_MESSAGES SET_VARIABLE START_WORKFLOW
    SUB_WORKFLOW SWITCH TERMINATE WAIT
    """.split()  # noqa: SIM905 (a list would take a page)
)


class OpenTask(NamedTuple):
    """A worker's task as the record shows it. `lease` changes with each renewal."""

    execution_id: str
    reference: str
    name: str
    status: str
    lease: str


class Stalls:
    """Compares one record with the next.

    Attributes:
        overdue: The executions that have been idle too long. A busy server can miss a step.
    """

    def __init__(self, patience: float) -> None:
        self.overdue: Sequence[str] = ()
        self._patience = patience
        self._unchanged_since: dict[OpenTask, float] = {}
        self._idle_since: dict[tuple[str, int], float] = {}
        self._stalled: tuple[OpenTask, ...] = ()

    def on_record(self, root: Execution, now: float) -> None:
        tasks, idle = [], []
        if not root.status.ended:
            tasks = _open_tasks(root)
            idle = [(each.id, len(each.tasks)) for each in root.walk() if _is_idle(each)]
        self._unchanged_since = {task: self._unchanged_since.get(task, now) for task in tasks}
        self._idle_since = {key: self._idle_since.get(key, now) for key in idle}
        long_ago = now - self._patience
        self._stalled = tuple(task for task in tasks if self._unchanged_since[task] <= long_ago)
        self.overdue = tuple(key[0] for key in idle if self._idle_since[key] <= long_ago)

    def missing_workers(self) -> set[str]:
        return {task.name for task in self._stalled if task.status == "SCHEDULED"}

    def holdup(self) -> str | None:
        unserved: set[str] = set()
        running: set[str] = set()
        for task in self._unchanged_since:
            unclaimed = task.status == "SCHEDULED" and (task.lease == "{}" or task in self._stalled)
            (unserved if unclaimed else running).add(task.name)
        if unserved:
            return f"no worker has taken {_listed(unserved)}; is its agent being served?"
        return f"{_listed(running)} is still running" if running else None


def _is_idle(execution: Execution) -> bool:
    return is_idle(
        execution, [each.id for each in execution.children.values() if each.status.ended]
    )


def _open_tasks(root: Execution) -> list[OpenTask]:
    return [
        OpenTask(
            execution.id,
            task.reference_task_name,
            task.task_type,
            task.status,
            str(task.output_data),
        )
        for execution, task in root.steps()
        if task.status in OPEN and task.task_type not in SERVER_TASKS
    ]


def _listed(names: set[str]) -> str:
    return ", ".join(map(repr, sorted(names)))
