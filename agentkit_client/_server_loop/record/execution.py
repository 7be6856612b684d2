"""A run as a tree of executions, which is what each feature's reader is given."""

import functools
import re
from collections.abc import Callable, Container, Iterator
from typing import Any, TypeVar

import msgspec

from agentkit_client._definition import names
from agentkit_client.results import Status
from agentkit_client.wire import ExecutionRecord, FullExecution, PendingTool, TaskRecord

T = TypeVar("T")

MODEL_CALL = "LLM_CHAT_COMPLETE"
HUMAN = "HUMAN"
OPEN = frozenset({"SCHEDULED", "IN_PROGRESS"})
_FATAL = frozenset({"FAILED", "FAILED_WITH_TERMINAL_ERROR", "TIMED_OUT"})
_THROWN = re.compile(r"^Error evaluating the script `Error: (.*)`( at line \d+)?$", re.DOTALL)
_WAITS_ON_STEPS = frozenset({"DO_WHILE", "JOIN"})


class Execution(msgspec.Struct, kw_only=True, dict=True):
    """One agent's part of a run at one moment.

    Attributes:
        name: Its name on the server, without a namespace. It may be that of a step that we added.
        parent_name: Likewise, that of the execution that started it.
        pending: What it asks of a person, if anything.
        children: By execution id.
    """

    id: str
    name: str
    status: Status
    input: dict[str, Any] = {}
    output: dict[str, Any] = {}
    tasks: list[TaskRecord] = []
    reason: str | None = None
    pending: PendingTool | None = None
    parent_name: str | None = None
    children: "dict[str, Execution]" = {}

    @property
    def agent_name(self) -> str:
        """The name that the user knows."""
        if self.parent_name and (self.is_plan or self.name == f"{self.parent_name}_router_wf"):
            return names.owner_of(self.parent_name)
        return names.owner_of(self.name.removesuffix("_swarm_wf"))

    @property
    def is_plan(self) -> bool:
        """Whether the server made it from a plan, for its parent."""
        return self.name == f"pe_{self.parent_name}_plan"

    @property
    def cause(self) -> str | None:
        """Why it ended badly. The server's reason for a failure is about our wrappers."""
        if self.status is Status.FAILED:
            for task in reversed(self.tasks):
                child = self.child_of(task)
                # A plan's task is optional, so it never shows as failed.
                if child and child.cause and (task.status in _FATAL or child.is_plan):
                    return child.cause if child.is_part_of(self) else _with_agent(child)
                if task.status in _FATAL and (error := task.output_data.get("error")):
                    return _THROWN.sub(r"\1", str(error))
        return self.reason and names.in_users_terms(self.reason)

    def is_part_of(self, other: "Execution") -> bool:
        """Whether the user knows the two as one agent."""
        return self.agent_name == other.agent_name

    def has_task(self, role: str) -> bool:
        """The server's references are `<name>_<role>`."""
        wanted = f"{self.name}_{role}"
        references = (step_of(task.reference_task_name) for task in self.tasks)
        is_prefix = role.endswith("_")
        return any(each.startswith(wanted) if is_prefix else each == wanted for each in references)

    def has_worker(self, role: str) -> bool:
        """Whether one of our own workers, in this role, has had a task."""
        return any(names.added("", f"{role}_") in task.task_type for task in self.tasks)

    def transfer_target(self, tool_name: str) -> str | None:
        """The member that a tool passes the conversation to, if it is a swarm's transfer tool."""
        target = tool_name.removeprefix(names.transfer_tool(self.agent_name, ""))
        return target if target != tool_name and self.has_worker("turn") else None

    @property
    def is_added(self) -> bool:
        return names.is_added(self.name)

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


def unqualified(workflow_name: str) -> str:
    """Without its namespace, as the references of its tasks have it."""
    return workflow_name.rpartition(".")[2]


def step_of(reference: str) -> str:
    """A task's reference without the `__<turn>` that it has in a loop."""
    return reference.partition("__")[0]


def once(read: Callable[[Execution], T]) -> Callable[[Execution], T]:
    """Keeps what a reader finds on the execution, since a result asks for it many times."""

    @functools.wraps(read)
    def reading(execution: Execution) -> T:
        found: dict[str, T] = vars(execution)
        if read.__name__ not in found:
            found[read.__name__] = read(execution)
        return found[read.__name__]

    return reading


def is_idle(
    execution: Execution | ExecutionRecord | FullExecution, ended_children: Container[str] = ()
) -> bool:
    """Whether it is running but waits for nothing, so that the server owes it a step."""
    return execution.status is Status.RUNNING and all(
        task.task_type in _WAITS_ON_STEPS or task.sub_workflow_id in ended_children
        for task in execution.tasks
        if task.status in OPEN
    )


def _with_agent(execution: Execution) -> str:
    name = execution.agent_name
    cause = str(execution.cause).removeprefix(f"agent {name!r}: ")
    return f"agent {name!r} ended {execution.status}: {cause}"
