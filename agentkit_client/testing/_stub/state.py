"""What the stub keeps: runs, their tasks, and the order in which they began and ended."""

import asyncio
import bisect
import time
import uuid
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, TypeVar

from agentkit_client.testing._stub.stream import Stream

Json = dict[str, Any]
T = TypeVar("T")


def now() -> int:
    return int(time.time() * 1000)


def new_id() -> str:
    return str(uuid.uuid4())


class Refusal(Exception):  # noqa: N818 (it is an answer, not a fault)
    """An error reply in Conductor's form."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Stored(dict[str, T]):
    """To look up what it lacks is a 404, with the message `missing`."""

    def __init__(self, missing: str) -> None:
        self._missing = missing

    def __missing__(self, key: str) -> T:
        raise Refusal(404, self._missing.format(key))


class Table(Stored[T]):
    """Runs or tasks by id. A search for recent ones looks at none of the others."""

    def __init__(self, kind: str) -> None:
        super().__init__(f"No such {kind} found by id: {{}}")
        self._times: dict[str, list[tuple[int, str]]] = {"startTime": [], "endTime": []}

    def stamp(self, moment: str, key: str) -> int:
        """Note that this is its `startTime` or `endTime`."""
        self._times[moment].append((at := now(), key))
        return at

    def since(self, moment: str, after: int) -> Iterator[T]:
        times = self._times[moment]
        recent = times[bisect.bisect_left(times, (after, "")) :]
        return self.among(dict.fromkeys(key for _, key in recent))

    def among(self, keys: Iterable[str]) -> Iterator[T]:
        return (self[key] for key in keys if key in self)


class Records:
    def __init__(self) -> None:
        self.runs: Table[Run] = Table("workflow")
        self.tasks: Table[Task] = Table("task")
        self.schedules: Stored[Json] = Stored("Schedule '{}' not found")


@dataclass(eq=False, kw_only=True, slots=True)
class Task:
    """One try at a `step` of a run's definition.

    Attributes:
        updated: When it was last offered or claimed. As on the real server, its end does not count.
        line: The part of a queue in which it waits.
        timer: Offers it again, or times its claim out.
    """

    run: "Run"
    step: Json
    input: Json
    iteration: int = 0
    retry_count: int = 0
    id: str = field(default_factory=new_id)
    status: str = "IN_PROGRESS"
    output: Json = field(default_factory=dict)
    reason: str | None = None
    was_retried: bool = False
    worker_id: str | None = None
    started: int = 0
    updated: int = 0
    ended: int = 0
    queue_wait: int = 0
    poll_count: int = 0
    delay: float = 0
    line: "dict[Task, None] | None" = None
    timer: asyncio.TimerHandle | None = None

    @property
    def name(self) -> str:
        return str(self.step["name"])

    @property
    def type(self) -> str:
        return self.name if self.step["type"] == "SIMPLE" else str(self.step["type"])

    @property
    def reference(self) -> str:
        suffix = f"__{self.iteration}" if self.iteration else ""
        return f"{self.step['taskReferenceName']}{suffix}"

    @property
    def is_open(self) -> bool:
        return self.status in ("SCHEDULED", "IN_PROGRESS")

    def let_go(self) -> None:
        """Leave its queue, and stop its timer."""
        if self.timer:
            self.timer.cancel()
        if self.line:
            self.line.pop(self, None)
        self.timer = self.line = None

    def end(self, status: str, output: Json | None = None, reason: str | None = None) -> None:
        if self.is_open:
            self.status, self.reason = status, reason
            self.output = self.output if output is None else output
            self.ended = self.run.records.tasks.stamp("endTime", self.id)
            self.let_go()


@dataclass(eq=False, kw_only=True, slots=True)
class Run:
    """One execution of a `workflow` definition.

    Attributes:
        domains: The domain of each worker's name.
        messages: What was sent to it, until a task takes it.
        flow: Its steps. Each `next` goes on until a task must be waited for.
    """

    records: Records
    id: str
    workflow: Json
    input: Json
    domains: dict[str, str]
    correlation_id: str | None = None
    status: str = "RUNNING"
    output: Json = field(default_factory=dict)
    reason: str | None = None
    variables: Json = field(default_factory=dict)
    tasks: list[Task] = field(default_factory=list)
    messages: list[Json] = field(default_factory=list)
    stream: Stream = field(default_factory=Stream)
    started: int = 0
    retried: int = 0
    ended: int | None = None
    flow: Iterator[None] | None = None
    _deadline: asyncio.TimerHandle | None = None

    @property
    def name(self) -> str:
        return str(self.workflow["name"])

    @property
    def classifier(self) -> str:
        return classifier(self.workflow)

    def waiting_in(self, *types: str) -> Task | None:
        return next((task for task in self.tasks if task.is_open and task.type in types), None)

    def add(self, step: Json, inputs: Json, iteration: int = 0, retry_count: int = 0) -> Task:
        task = Task(run=self, step=step, input=inputs, iteration=iteration, retry_count=retry_count)
        task.started = task.updated = self.records.tasks.stamp("startTime", task.id)
        self.records.tasks[task.id] = task
        self.tasks.append(task)
        return task

    def drop(self, tasks: Iterable[Task]) -> None:
        for task in list(tasks):
            self.tasks.remove(task)
            del self.records.tasks[task.id]

    def emit(self, kind: str, **fields: Any) -> None:
        self.stream.send({**fields, "type": kind, "executionId": self.id, "timestamp": now()})

    def decide(self) -> None:
        """Take every step that can be taken now."""
        if self.status == "RUNNING" and self.flow:
            next(self.flow, None)

    def go(self) -> None:
        """Set it running, with all the time that its definition allows."""
        self.status, self.output, self.reason, self.ended = "RUNNING", {}, None, None
        if seconds := self.workflow.get("timeoutSeconds"):
            expiry = "TIMED_OUT", f"Workflow timed out after {seconds} seconds"
            self._deadline = asyncio.get_running_loop().call_later(seconds, self.end, *expiry)
        self.decide()

    def halt(self, status: str) -> None:
        self.status = status
        if self._deadline:
            self._deadline.cancel()

    def end(self, status: str, reason: str | None = None) -> None:
        self.halt(status)
        self.reason, self.ended = reason, self.records.runs.stamp("endTime", self.id)
        for task in self.tasks:
            task.end("CANCELED")
        if status == "COMPLETED":
            self.flow = None
            self.emit("done", output=self.output)
        else:
            self.emit("error", content=reason, toolName="workflow")


def classifier(workflow: Json) -> str:
    return str((workflow.get("metadata") or {}).get("classifier", "workflow"))
