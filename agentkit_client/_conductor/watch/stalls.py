"""Noticing tasks and runs that make no progress. No I/O."""

from typing import NamedTuple

from agentkit_client._compiler.execution import OPEN, Execution, is_idle


class OpenTask(NamedTuple):
    """A worker's task as the record shows it. `lease` changes with each renewal."""

    execution_id: str
    reference: str
    name: str
    status: str
    lease: str


class Stalls:
    """Compares one record with the next."""

    def __init__(self, patience: float) -> None:
        self._patience = patience
        self._unchanged_since: dict[OpenTask, float] = {}
        self._stalled: set[OpenTask] = set()
        self._idle_since: dict[tuple[str, int], float] = {}

    def on_record(self, root: Execution, now: float) -> list[OpenTask]:
        """The tasks that have not changed for too long."""
        tasks = [
            OpenTask(
                execution.id,
                task.reference_task_name,
                task.task_type,
                task.status,
                str(task.output_data),
            )
            for execution, task in root.steps()
            # The server's own task types are all upper case.
            if task.status in OPEN and not task.task_type.isupper()
        ]
        self._unchanged_since = {task: self._unchanged_since.get(task, now) for task in tasks}
        stalled = [task for task in tasks if now - self._unchanged_since[task] >= self._patience]
        self._stalled = set(stalled)
        return stalled

    def overdue(self, root: Execution, now: float) -> list[str]:
        """The executions that have been idle too long. A busy server can miss their next step."""
        idle = [(each.id, len(each.tasks)) for each in root.walk() if is_idle(each)]
        since = self._idle_since = {key: self._idle_since.get(key, now) for key in idle}
        return [key[0] for key in idle if now - since[key] >= self._patience]

    def forget(self, task: OpenTask) -> None:
        """It was handed back, so the next claim of it starts with a clean slate."""
        self._unchanged_since.pop(task, None)

    def holdup(self) -> str | None:
        unserved: set[str] = set()
        running: set[str] = set()
        for task in self._unchanged_since:
            unclaimed = task.status == "SCHEDULED" and (task.lease == "{}" or task in self._stalled)
            (unserved if unclaimed else running).add(task.name)
        if unserved:
            return f"no worker has taken {_listed(unserved)}; is its agent being served?"
        return f"{_listed(running)} is still running" if running else None


def _listed(names: set[str]) -> str:
    return ", ".join(map(repr, sorted(names)))
