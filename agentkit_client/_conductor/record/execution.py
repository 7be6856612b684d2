"""A run as a tree of executions. No I/O."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from agentkit_client._definition import names
from agentkit_client.results import Status
from agentkit_client.wire import PendingTool, TaskRecord

MODEL_CALL = "LLM_CHAT_COMPLETE"
HUMAN = "HUMAN"
OPEN = frozenset({"SCHEDULED", "IN_PROGRESS"})


@dataclass(kw_only=True, slots=True)
class Execution:
    """One agent's part of a run at one moment.

    Attributes:
        name: Its name on the server, which may be one of our helpers'.
        pending: What it asks of a person, if anything.
        children: By execution id.
    """

    id: str
    name: str
    status: Status
    input: dict[str, Any] = field(default_factory=dict)
    output: dict[str, Any] = field(default_factory=dict)
    tasks: list[TaskRecord] = field(default_factory=list)
    reason: str | None = None
    pending: PendingTool | None = None
    children: "dict[str, Execution]" = field(default_factory=dict)

    @property
    def agent_name(self) -> str:
        """The name that the user knows."""
        return names.owner_of(self.name)

    @property
    def is_helper(self) -> bool:
        return names.is_helper(self.name)

    @property
    def has_members(self) -> bool:
        return any(task.task_type == "SUB_WORKFLOW" for task in self.tasks)

    def child_of(self, task: TaskRecord) -> "Execution | None":
        return self.children.get(task.sub_workflow_id or "")

    def walk(self) -> "Iterator[Execution]":
        """This execution and its descendants, each before its children."""
        yield self
        for child in self.children.values():
            yield from child.walk()

    def steps(self) -> "Iterator[tuple[Execution, TaskRecord]]":
        """Every task at any depth, in the order of the run."""
        for task in self.tasks:
            yield self, task
            if task.sub_workflow_id and (child := self.child_of(task)):
                yield from child.steps()
