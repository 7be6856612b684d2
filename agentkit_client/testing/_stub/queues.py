"""The stub's task queues, with the habits of the real ones that a worker must allow for."""

import asyncio
from collections import OrderedDict, defaultdict, deque
from dataclasses import dataclass, field

from agentkit_client.testing._stub.state import Json, Stored, Task, now

# What the real server registers for an agent's tool.
_USUAL_DEFINITION: Json = {"retryCount": 2, "responseTimeoutSeconds": 3600}


@dataclass(eq=False)
class _Poll:
    worker_id: str
    count: int
    claimed: list[Task] = field(default_factory=list)
    full: asyncio.Event = field(default_factory=asyncio.Event)


@dataclass(eq=False)
class _Queue:
    """What is in `later` waits for a delay or a lease to run out."""

    ready: OrderedDict[Task, None] = field(default_factory=OrderedDict)
    later: dict[Task, None] = field(default_factory=dict)
    polls: deque[_Poll] = field(default_factory=deque)


class Queues:
    """Offers tasks to polls. A poll that its client has abandoned still claims.

    Attributes:
        definitions: The task definitions that clients have stored, by name.
        last_polls: When each name was last polled in each domain.
    """

    def __init__(self) -> None:
        self.definitions: Stored[Json] = Stored("No such taskType found by name: {}")
        self.last_polls: dict[tuple[str, str | None], int] = {}
        self._queues: defaultdict[str, _Queue] = defaultdict(_Queue)

    def definition(self, task: Task) -> Json:
        return task.step.get("taskDefinition") or self.definitions.get(task.name, _USUAL_DEFINITION)

    def offer(self, task: Task, delay: float = 0) -> None:
        task.let_go()
        queue = self._queues[_queue_name(task.name, task.run.domains.get(task.name))]
        task.status, task.updated, task.delay = "SCHEDULED", now(), delay
        task.line = queue.later if delay else queue.ready
        task.line[task] = None
        if delay:
            task.timer = asyncio.get_running_loop().call_later(delay, self.offer, task)
        else:
            self._match(queue)

    async def poll(
        self, name: str, domain: str | None, worker_id: str, count: int, wait: float
    ) -> list[Task]:
        """Waits until it has `count` tasks, or `wait` seconds have passed."""
        queue, poll = self._queues[_queue_name(name, domain)], _Poll(worker_id, count)
        self.last_polls[name, domain] = now()
        queue.polls.append(poll)
        self._match(queue)
        if not poll.full.is_set():
            asyncio.get_running_loop().call_later(wait, _close, queue, poll)
            await poll.full.wait()
        return poll.claimed

    def sizes(self) -> dict[str, int]:
        """How many tasks wait, for a poll or for a lease to run out, by `name` or `domain:name`."""
        return {name: len(each.ready) + len(each.later) for name, each in self._queues.items()}

    def _match(self, queue: _Queue) -> None:
        while queue.ready and queue.polls:
            (task, _), poll = queue.ready.popitem(last=False), queue.polls[0]
            task.status, task.worker_id = "IN_PROGRESS", poll.worker_id
            task.queue_wait, task.updated = now() - task.updated, now()
            task.poll_count += 1
            patience = self.definition(task).get("responseTimeoutSeconds", 3600)
            task.timer = asyncio.get_running_loop().call_later(patience, _time_out, task)
            poll.claimed.append(task)
            if len(poll.claimed) == poll.count:
                _close(queue, poll)


def _queue_name(name: str, domain: str | None) -> str:
    return f"{domain}:{name}" if domain else name


def _close(queue: _Queue, poll: _Poll) -> None:
    if not poll.full.is_set():
        queue.polls.remove(poll)
        poll.full.set()


def _time_out(task: Task) -> None:
    task.end("TIMED_OUT", reason="Its worker did not respond in time")
    task.run.decide()
