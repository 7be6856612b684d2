"""Choosing the execution whose retry takes a whole run up again without repeating a tool call.

Conductor retries a team by starting its failed member afresh. Retrying the member instead also
revives the teams above it, and retries the members that were stopped beside it.

The route's own `resumeSubworkflowTasks` does not serve. It follows the first failure on record,
even one that a later attempt overcame, and does nothing at all where it finds none.
"""

from collections.abc import Awaitable, Callable, Iterator
from typing import NamedTuple

import msgspec

from agentkit_client._definition import names
from agentkit_client.errors import UnsupportedError

_STOPPED = frozenset({"CANCELED", "FAILED", "FAILED_WITH_TERMINAL_ERROR", "TIMED_OUT"})
_CONTAINERS = frozenset({"DO_WHILE", "JOIN"})
_TOOL_TYPES = frozenset({"SIMPLE", "HTTP", "CALL_MCP_TOOL"})


class _TaskDefinition(msgspec.Struct):
    type: str = ""
    optional: bool = False


class _Task(msgspec.Struct, rename="camel"):
    task_type: str
    status: str
    task_id: str = ""
    retried: bool = False
    sub_workflow_id: str | None = None
    workflow_task: _TaskDefinition = msgspec.field(default_factory=_TaskDefinition)

    @property
    def is_stopped(self) -> bool:
        return self.status in _STOPPED and not self.retried

    @property
    def is_finished_tool_call(self) -> bool:
        is_tool = self.workflow_task.type in _TOOL_TYPES and not names.is_added(self.task_type)
        return is_tool and self.status == "COMPLETED"


class Workflow(msgspec.Struct, rename="camel"):
    """As much of a full execution as the choice needs."""

    status: str
    workflow_name: str = ""
    tasks: list[_Task] = []

    @property
    def can_retry(self) -> bool:
        """Whether the server's retry finds a step to repeat."""
        return self.status == "TIMED_OUT" or any(
            task.is_stopped and not (task.status == "CANCELED" and task.task_type in _CONTAINERS)
            for task in self.tasks
        )

    @property
    def late_model_call(self) -> str | None:
        """A model call that outlasted a cancellation counts as done, and leaves nothing to retry.

        Nothing followed from its reply, so the execution can be rerun from that task instead.
        """
        is_cut_off = self.status == "TERMINATED" and self.tasks and not self.can_retry
        last = self.tasks[-1] if is_cut_off else None
        return last.task_id if last and last.task_type == "LLM_CHAT_COMPLETE" else None


Read = Callable[[str], Awaitable[Workflow]]


class Target(NamedTuple):
    """The execution to retry, or to rerun from one of its tasks."""

    execution_id: str
    rerun_from: str | None = None


class _Stopped(NamedTuple):
    """An execution that ended early, and those of its children that ended with it."""

    id: str
    workflow: Workflow
    is_optional: bool
    children: "list[_Stopped]"


async def choose_target(root_id: str, read: Read, *, may_repeat: bool) -> Target:
    root = await _read_stopped(root_id, read, is_optional=False)
    ways = []
    if root.workflow.status not in ("RUNNING", "PAUSED", "COMPLETED"):
        for target, restarted in _ways_to_resume(root):
            repeating = [each for each in restarted if await _has_acted(each.workflow, read)]
            ways.append((target, repeating))
    # With no way at all, the server says why.
    target, repeating = min(ways, key=lambda way: len(way[1]), default=(Target(root_id), []))
    if repeating and not may_repeat:
        agent = names.owner_of(repeating[0].workflow.workflow_name)
        raise UnsupportedError(
            f"the server can retry run {root_id} only by starting agent {agent!r} afresh, which "
            "repeats its tool calls: pass may_repeat=True to allow that"
        )
    return target


async def _read_stopped(execution_id: str, read: Read, *, is_optional: bool) -> _Stopped:
    workflow = await read(execution_id)
    children = [
        await _read_stopped(task.sub_workflow_id, read, is_optional=task.workflow_task.optional)
        for task in workflow.tasks
        if task.is_stopped and task.sub_workflow_id
    ]
    return _Stopped(execution_id, workflow, is_optional, children)


def _ways_to_resume(execution: _Stopped) -> Iterator[tuple[Target, list[_Stopped]]]:
    """Each target, the deepest first, with the executions that it would start afresh."""
    for child in execution.children:
        siblings = [other for other in execution.children if other is not child]
        # An optional child, which is an agent used as a tool or a plan, leaves its parent ended.
        if not child.is_optional and all(other.workflow.can_retry for other in siblings):
            # The server resumes the siblings too, but restarts their own children.
            beside = [each for other in siblings for each in other.children]
            for target, restarted in _ways_to_resume(child):
                yield target, restarted + beside
    if execution.workflow.can_retry or execution.workflow.late_model_call:
        yield Target(execution.id, execution.workflow.late_model_call), execution.children


async def _has_acted(workflow: Workflow, read: Read) -> bool:
    if any(task.is_finished_tool_call for task in workflow.tasks):
        return True
    for task in workflow.tasks:
        if task.sub_workflow_id and await _has_acted(await read(task.sub_workflow_id), read):
            return True
    return False
