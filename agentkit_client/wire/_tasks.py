"""Messages of the engine's routes, which only workers and watchers use."""

from datetime import datetime
from typing import Any, Literal

from agentkit_client.wire._base import Wire


class TaskTemplate(Wire):
    """A task as it was written, before the server evaluated `${...}` in it."""

    input_parameters: dict[str, Any] = {}
    metadata: dict[str, Any] | None = None


class Task(Wire, kw_only=True):
    """A unit of work that a poll has claimed."""

    task_id: str
    task_type: str = ""
    workflow_instance_id: str
    reference_task_name: str = ""
    status: str = "IN_PROGRESS"
    worker_id: str | None = None
    poll_count: int = 0
    queue_wait_time: int = 0
    input_data: dict[str, Any] = {}
    workflow_task: TaskTemplate | None = None
    runtime_metadata: dict[str, str] | None = None

    _printable = ("task_id", "task_type")


class TaskUpdate(Wire, kw_only=True):
    """A task's outcome. `IN_PROGRESS` requeues it after `callback_after_seconds`."""

    workflow_instance_id: str
    task_id: str
    status: Literal["COMPLETED", "FAILED_WITH_TERMINAL_ERROR", "IN_PROGRESS"]
    worker_id: str
    output_data: dict[str, Any]
    reason_for_incompletion: str | None = None
    callback_after_seconds: int | None = None
    sub_workflow_id: str | None = None

    _printable = ("task_id", "status")


class TaskHit(Wire, kw_only=True, gc=False):
    """A task as the search index has it. `end_time` is in 1970 while the task is open."""

    task_id: str
    workflow_id: str = ""
    end_time: datetime | None = None

    _printable = ("task_id",)
