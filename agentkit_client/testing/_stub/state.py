"""What the stub keeps of a run: its tasks, its stream and whether it has ended."""

import asyncio
import time
import uuid
from collections import deque
from dataclasses import dataclass, field
from typing import Any

import msgspec

Json = dict[str, Any]

_REPLAYED = 200  # as many events as the real server keeps


class Refusal(Exception):  # noqa: N818 (it is an answer, not a fault)
    """An error reply in Conductor's form."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


@dataclass(eq=False, slots=True)
class Task:
    """One step of a run. Steps that workers or people do have an `outcome` to wait for."""

    run: "Run"
    type: str
    reference: str
    status: str = "COMPLETED"
    input: Json = field(default_factory=dict)
    output: Json = field(default_factory=dict)
    id: str = field(default_factory=lambda: str(uuid.uuid4()))
    worker_id: str | None = None
    child: "Run | None" = None
    secrets: dict[str, str] = field(default_factory=dict)
    outcome: asyncio.Future[None] | None = None

    @property
    def is_open(self) -> bool:
        return self.status in ("SCHEDULED", "IN_PROGRESS")

    def end(self, status: str, output: Json) -> None:
        self.status, self.output = status, output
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
    """One execution."""

    id: str
    config: Json
    input: Json
    domain: str | None = None
    parent: "Run | None" = None
    status: str = "RUNNING"
    output: Json = field(default_factory=dict)
    reason: str | None = None
    variables: Json = field(default_factory=dict)
    tasks: list[Task] = field(default_factory=list)
    stream: Stream = field(default_factory=Stream)
    started: int = field(default_factory=lambda: now())
    ended: int | None = None
    resumed: asyncio.Event | None = None
    player: asyncio.Task[None] | None = None

    @property
    def name(self) -> str:
        return str(self.config["name"])

    @property
    def pending(self) -> Task | None:
        return next((task for task in self.tasks if task.type == "HUMAN" and task.is_open), None)

    def add(self, kind: str, reference: str, **fields: Any) -> Task:
        task = Task(self, kind, reference, **fields)
        if task.is_open:
            task.outcome = asyncio.get_running_loop().create_future()
        self.tasks.append(task)
        return task

    def emit(self, kind: str, **fields: Any) -> None:
        """As on the real server, an event reaches the parent's stream and no higher one."""
        event = {**fields, "type": kind, "executionId": self.id}
        self.stream.send(event)
        if self.parent:
            self.parent.stream.send(event)

    def end(self, status: str, *, output: Json | None = None, reason: str | None = None) -> None:
        if self.ended:
            return
        self.status, self.output, self.reason, self.ended = status, output or {}, reason, now()
        for task in self.tasks:
            if task.child:
                task.child.end("TERMINATED", reason="Its parent has ended")
            if task.is_open:
                task.status = "CANCELED"
        if status == "COMPLETED":
            self.emit("done", output=self.output)
        else:
            self.emit("error", content=reason, toolName="workflow")
        if self.player and self.player is not asyncio.current_task():
            self.player.cancel()
        self.player = None


def now() -> int:
    return int(time.time() * 1000)
