"""The stub's task queues, with the habits of the real ones that a worker must allow for."""

import asyncio
import itertools
from collections import Counter, defaultdict, deque
from dataclasses import dataclass, field

from agentkit_client.testing._stub.state import Json, Refusal, Task, now

_Key = tuple[str, str | None]  # a task's name and its domain


@dataclass(eq=False)
class _Poll:
    worker_id: str
    count: int
    claimed: list[Task] = field(default_factory=list)
    full: asyncio.Event = field(default_factory=asyncio.Event)


class Queues:
    """Offers tasks to polls. A poll that its client has abandoned still claims."""

    def __init__(self) -> None:
        self.tasks: dict[str, Task] = {}
        self.last_polls: dict[_Key, int] = {}
        self._ready: defaultdict[_Key, deque[Task]] = defaultdict(deque)
        self._polls: defaultdict[_Key, deque[_Poll]] = defaultdict(deque)
        self._leases: dict[Task, asyncio.TimerHandle] = {}

    def offer(self, task: Task) -> None:
        self.tasks[task.id] = task
        self._leases.pop(task, None)
        task.updated = now()
        key = task.type, task.run.domain
        self._ready[key].append(task)
        self._match(key)

    async def poll(self, key: _Key, worker_id: str, count: int, wait: float) -> list[Task]:
        """Waits until it has `count` tasks, or `wait` seconds have passed."""
        poll, self.last_polls[key] = _Poll(worker_id, count), now()
        self._polls[key].append(poll)
        self._match(key)
        if not poll.full.is_set():
            asyncio.get_running_loop().call_later(wait, self._close, key, poll)
            await poll.full.wait()
        return poll.claimed

    def update(self, update: Json) -> None:
        task = self.task(update["taskId"])
        if not task.is_open:
            return
        if lease := self._leases.pop(task, None):
            lease.cancel()
        task.worker_id = update.get("workerId") or task.worker_id
        status, output = update["status"], update.get("outputData") or {}
        if status == "IN_PROGRESS":
            task.status, task.output = "SCHEDULED", output
            delay = update.get("callbackAfterSeconds") or 0
            self._leases[task] = asyncio.get_running_loop().call_later(delay, self.offer, task)
        else:
            task.end(status, output, update.get("reasonForIncompletion"))

    def sizes(self) -> Counter[str]:
        """How many tasks wait, for a poll or for a lease to run out, by `name` or `domain:name`."""
        held = {*itertools.chain(*self._ready.values()), *self._leases}
        waiting = (task for task in held if task.status == "SCHEDULED")
        return Counter(":".join(filter(None, [task.run.domain, task.type])) for task in waiting)

    def task(self, task_id: str) -> Task:
        if task_id not in self.tasks:
            raise Refusal(404, f"No such task found by id: {task_id}")
        return self.tasks[task_id]

    def _match(self, key: _Key) -> None:
        ready, polls = self._ready[key], self._polls[key]
        while ready and polls:
            task, poll = ready.popleft(), polls[0]
            if task.status == "SCHEDULED" and task not in self._leases:
                task.status, task.worker_id = "IN_PROGRESS", poll.worker_id
                task.queue_wait, task.updated = now() - task.updated, now()
                task.poll_count += 1
                poll.claimed.append(task)
                if len(poll.claimed) == poll.count:
                    self._close(key, poll)

    def _close(self, key: _Key, poll: _Poll) -> None:
        if not poll.full.is_set():
            self._polls[key].remove(poll)
            poll.full.set()
