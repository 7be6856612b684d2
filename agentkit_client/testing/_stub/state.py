"""What the stub keeps of a run: its tasks, its stream and whether it has ended."""

import asyncio
import time
import uuid
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import msgspec

from agentkit_client.testing._script import Delegate, Script

Json = dict[str, Any]

_REPLAYED = 200  # as many events as the real server keeps


class Refusal(Exception):  # noqa: N818 (it is an answer, not a fault)
    """An error reply in Conductor's form."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


@dataclass(eq=False, slots=True)
class Task:
    """One try at a step of a run. While it is open, it has an `outcome` to wait for.

    Attributes:
        child: The run that a SUB_WORKFLOW task started.
        delegates: The `delegate` steps in a model's reply, which no real record has.
        updated: When it was last offered or claimed. As on the real server, its end does not count.
    """

    run: "Run"
    type: str
    reference: str
    status: str = "COMPLETED"
    input: Json = field(default_factory=dict)
    output: Json = field(default_factory=dict)
    id: str = field(default_factory=lambda: str(uuid.uuid4()))
    reason: str | None = None
    is_optional: bool = False
    is_workers: bool = False
    was_retried: bool = False
    worker_id: str | None = None
    child: "Run | None" = None
    delegates: Sequence[Delegate] = ()
    metadata: Json = field(default_factory=dict)
    secrets: dict[str, str] = field(default_factory=dict)
    started: int = field(default_factory=lambda: now())
    updated: int = field(default_factory=lambda: now())
    ended: int = 0
    queue_wait: int = 0
    poll_count: int = 0
    outcome: asyncio.Future[None] | None = None

    @property
    def is_open(self) -> bool:
        return self.status in ("SCHEDULED", "IN_PROGRESS")

    def open(self, status: str = "IN_PROGRESS") -> None:
        self.status, self.outcome = status, asyncio.get_running_loop().create_future()

    def end(self, status: str, output: Json, reason: str | None = None) -> None:
        if self.is_open:
            self.status, self.output, self.reason, self.ended = status, output, reason, now()
            if self.outcome and not self.outcome.done():
                self.outcome.set_result(None)


class Stream:
    """A run's events as SSE frames: a short replay, then live to each listener."""

    def __init__(self) -> None:
        self.listeners: set[Listener] = set()
        self._recent: deque[tuple[int, bytes]] = deque(maxlen=_REPLAYED)
        self._last_id = 0

    def send(self, event: Json) -> None:
        self._last_id += 1
        data = msgspec.json.encode({**event, "id": self._last_id, "timestamp": now()})
        frame = b"id:%d\nevent:%s\ndata:%s\n\n" % (self._last_id, event["type"].encode(), data)
        self._recent.append((self._last_id, frame))
        for listener in self.listeners:
            listener.put_nowait(frame)

    def replay(self, after: int) -> bytes:
        return b"".join(frame for event_id, frame in self._recent if event_id > after)


Listener = asyncio.Queue[bytes]


@dataclass(eq=False, kw_only=True, slots=True)
class Run:
    """One execution.

    Attributes:
        caller: The parent's task that waits for this run.
        workflow: What a client stored for it, if it was started from that.
        is_scripted: Whether `delegate` steps say which members run, in place of the strategy.
        script: What its model does, if a `delegate` step started it.
        messages: What was sent to it, until a task takes it.
        running: Set unless it is paused or has ended.
        player: Takes it through its steps. After a failure, it waits for a retry.
    """

    id: str
    config: Json
    input: Json
    domain: str | None = None
    correlation_id: str | None = None
    caller: Task | None = None
    workflow: Json | None = None
    version: int = 1
    is_amended: bool = False
    is_scripted: bool = False
    script: Script | None = None
    status: str = "RUNNING"
    output: Json = field(default_factory=dict)
    reason: str | None = None
    variables: Json = field(default_factory=dict)
    spent: dict[str, int] = field(default_factory=dict)
    tasks: list[Task] = field(default_factory=list)
    messages: list[Json] = field(default_factory=list)
    stream: Stream = field(default_factory=Stream)
    started: int = field(default_factory=lambda: now())
    ended: int | None = None
    running: asyncio.Event = field(default_factory=asyncio.Event)
    player: asyncio.Task[None] | None = None
    _timer: asyncio.TimerHandle | None = None

    @property
    def name(self) -> str:
        return str(self.config["name"])

    @property
    def root(self) -> "Run":
        return self.caller.run.root if self.caller else self

    @property
    def pending(self) -> Task | None:
        return next((task for task in self.tasks if task.type == "HUMAN" and task.is_open), None)

    def walk(self) -> "Iterator[Run]":
        yield self
        for task in self.tasks:
            if task.child:
                yield from task.child.walk()

    def add(self, kind: str, reference: str, **fields: Any) -> Task:
        self.tasks.append(task := Task(self, kind, reference, **fields))
        return task

    def emit(self, kind: str, **fields: Any) -> None:
        """As on the real server, an event reaches the parent's stream and no higher one."""
        event = {**fields, "type": kind, "executionId": self.id}
        self.stream.send(event)
        if self.caller:
            self.caller.run.stream.send(event)

    def deliver_messages(self) -> None:
        for task in self.tasks:
            if self.messages and task.type == "PULL_WORKFLOW_MESSAGES" and task.is_open:
                size = task.input["batchSize"]
                batch, self.messages = self.messages[:size], self.messages[size:]
                task.end("COMPLETED", {"messages": batch, "count": len(batch)})

    def begin(self) -> None:
        """Set it running, for the first time or after it has ended."""
        self.status, self.output, self.reason, self.ended = "RUNNING", {}, None, None
        self.running.set()
        if seconds := self.config.get("timeoutSeconds"):
            expire = partial(self.end, "TIMED_OUT", reason="Workflow timed out")
            self._timer = asyncio.get_running_loop().call_later(seconds, expire)

    def retry(self) -> None:
        """Its own members start afresh. The teams above it go on, with their stopped members."""
        self.begin()
        if (caller := self.caller) and caller.run.ended and not caller.is_optional:
            for task in caller.run.tasks:
                if task.child and task.status in ("FAILED", "CANCELED") and not task.was_retried:
                    task.open()
                    if task.child.ended:
                        task.child.begin()
            caller.run.retry()

    def end(self, status: str, *, output: Json | None = None, reason: str | None = None) -> None:
        if self.ended:
            return
        self.status, self.output, self.reason, self.ended = status, output or {}, reason, now()
        self.running.clear()
        if self._timer:
            self._timer.cancel()
        for task in self.tasks:
            task.end("CANCELED", {})
            if task.child:
                task.child.end("TERMINATED", reason="Its parent has ended")
        if status != "COMPLETED":
            self.emit("error", content=reason, toolName="workflow")
        elif not self.caller:
            self.emit("done", output=self.output)
        if self.caller:
            self.caller.end("COMPLETED" if status == "COMPLETED" else "FAILED", self.output, reason)


def now() -> int:
    return int(time.time() * 1000)
