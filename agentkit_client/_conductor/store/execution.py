"""A run's workflow at one moment, and what can be told from it. No I/O."""

from collections.abc import Sequence
from typing import Any, Literal

import msgspec

from agentkit_client._conductor.store import shape
from agentkit_client._engine.store import Letter
from agentkit_client.results import Status
from agentkit_client.wire._base import Wire

_OPEN = ("SCHEDULED", "IN_PROGRESS")


class Note(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What a worker leaves in the output of a step.

    Attributes:
        pages: The journal has at least this many.
        due: Before this time, no other worker may take the task.
        next: How the run waits after the step, if it does. Then `alarm` rings at `until`.
    """

    pages: int = 0
    holder: str | None = None
    due: float | None = None
    preview: str | None = None
    next: str | None = None
    mail_seen: int = 0
    until: float | None = None
    alarm: str | None = None


class Task(Wire, kw_only=True):
    task_id: str
    workflow_instance_id: str
    task_type: str
    reference_task_name: str
    status: str
    iteration: int = 0
    poll_count: int = 0
    retry_count: int = 0
    scheduled_time: int = 0
    start_delay_in_seconds: int = 0
    update_time: int = 0
    sub_workflow_id: str | None = None
    input_data: dict[str, Any] = {}
    output_data: dict[str, Any] | None = None
    runtime_metadata: dict[str, str] | None = None

    @property
    def role(self) -> str:
        return self.reference_task_name.partition("__")[0]

    @property
    def is_open(self) -> bool:
        return self.status in _OPEN

    @property
    def due(self) -> float:
        """Since when it has been free for any worker."""
        return self.note.due or self.scheduled_time / 1000 + self.start_delay_in_seconds

    @property
    def note(self) -> Note:
        return msgspec.convert(self.output_data or {}, Note)


class WorkflowDefinition(Wire, kw_only=True):
    name: str = ""
    version: int = 1
    create_time: int | None = None
    timeout_seconds: int = 0
    metadata: dict[str, Any] | None = None

    @property
    def packed(self) -> str | None:
        """Our definition. Empty if each run brings its own, and `None` for the server's loop."""
        return (self.metadata or {}).get(shape.OURS)


class Glance(Wire, kw_only=True):
    """What the server can tell of a workflow without loading its tasks."""

    workflow_id: str
    status: Status
    variables: dict[str, Any] | None = None


class Execution(Glance, kw_only=True):
    workflow_definition: WorkflowDefinition
    correlation_id: str | None = None
    create_time: int = 0
    last_retried_time: int = 0
    input: dict[str, Any] = {}
    output: dict[str, Any] | None = None
    task_to_domain: dict[str, str] | None = None
    reason_for_incompletion: str | None = None
    tasks: list[Task] = []

    @property
    def task_type(self) -> str:
        return shape.task_type(self.workflow_definition.name)

    @property
    def domain(self) -> str | None:
        return (self.task_to_domain or {}).get(self.task_type)

    @property
    def steps(self) -> list[Task]:
        return [task for task in self.tasks if task.role == shape.STEP]

    @property
    def step(self) -> Task | None:
        """The latest."""
        return max(self.steps, key=lambda task: (task.iteration, task.retry_count), default=None)

    @property
    def waits(self) -> list[Task]:
        return [task for task in self.tasks if task.role in (shape.ASK, shape.LISTEN)]

    @property
    def pages(self) -> int:
        return max((step.note.pages for step in self.steps), default=0)

    @property
    def counts_every_page(self) -> bool:
        """Whether no worker can have written since `pages` was noted."""
        if (step := self.step) is None or step.status == "COMPLETED":
            return True
        return step.poll_count == step.retry_count == 0

    @property
    def deadline(self) -> float | None:
        timeout = self.workflow_definition.timeout_seconds
        return (self.last_retried_time or self.create_time) / 1000 + timeout if timeout else None

    @property
    def outline(self) -> int:
        """Changes whenever the workflow does."""
        tasks = [(task.task_id, task.status, task.output_data) for task in self.tasks[-3:]]
        return hash(msgspec.json.encode([self.status, self.variables, tasks], order="sorted"))

    @property
    def was_dropped(self) -> bool:
        """Whether the server failed it for trouble with its database, as a busy SQLite has."""
        reason = self.reason_for_incompletion or ""
        return self.status is Status.FAILED and reason.startswith("Error scheduling tasks")

    def is_behind(self, now: float) -> bool:
        """A busy server can miss a step, and it looks at the time only when it takes one."""
        is_idle = not any(task.is_open for task in (*self.steps, *self.waits))
        is_late = self.deadline is not None and now > self.deadline
        return not self.status.ended and (is_late or (is_idle and self.status is Status.RUNNING))

    def phase(
        self, mail: Sequence[Letter], now: float
    ) -> Literal["queued", "held", "resting", "ended"]:
        if self.status.ended:
            return "ended"
        if (step := self.step) is None:
            return "queued"
        note = step.note
        if step.is_open:
            is_leased = note.holder is not None and now < (note.due or 0)
            return "held" if is_leased or step.status == "IN_PROGRESS" else "queued"
        is_waiting = note.next and not is_woken(mail[note.mail_seen :], note.until, now)
        return "resting" if is_waiting else "queued"


def is_woken(new_mail: Sequence[Letter], until: float | None, now: float) -> bool:
    is_time = until is not None and now >= until
    return is_time or any(letter.wakes for letter in new_mail)
