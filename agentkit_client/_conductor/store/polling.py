"""Polling the queues that this process serves."""

import logging
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial

import anyio

from agentkit_client._conductor.idle_queues import IdleQueues
from agentkit_client._conductor.store import shape
from agentkit_client._conductor.store.execution import Task
from agentkit_client._conductor.store.server import Server, found
from agentkit_client._engine.store import Lease
from agentkit_client._run.supervisor import Supervisor
from agentkit_client._transport import retry
from agentkit_client.errors import AgentAPIError, AgentError

logger = logging.getLogger("agentkit_client.workers")

_LONG_POLL = 0.5  # closing has to wait this long
_ROUND = 0.1  # as often as the server looks during a long poll
_LIVELY_FOR = 2.0  # after work, polls do not wait, so that the next run here need not either
_BATCH = 100
_FEW_QUEUES = 8  # up to this many are polled even when idle, which finds a run soonest
_REFUSALS = 3
_OVERDUE_AT = (2, 3)  # searches in a row; one that stays longer is a stale entry of the index


@dataclass(frozen=True, eq=False)
class Taker:
    on_lease: Callable[[Lease], None]
    on_refusal: Callable[[AgentError], None]


@dataclass(eq=False)
class ServedQueue:
    task_type: str
    domain: str | None
    taker: Taker | None = None
    refusal: AgentError | None = None
    lively_until: float = 0.0
    prompted: anyio.Event = field(default_factory=anyio.Event)

    @property
    def name(self) -> str:
        return queue_name(self.task_type, self.domain)


class Polls:
    """A poll is never cancelled, since the server would still give it a task."""

    def __init__(
        self,
        server: Server,
        supervisor: Supervisor,
        *,
        most: int,
        room: Callable[[], int],
        on_task: Callable[[Task, ServedQueue], None],
    ) -> None:
        self.queues: dict[str, ServedQueue] = {}
        self._server = server
        self._supervisor = supervisor
        self._slots = anyio.Semaphore(most, fast_acquire=True)
        self._room = room
        self._on_task = on_task
        self._idle = IdleQueues(server.engine, supervisor, lambda: False)

    def serve(self, task_type: str, domain: str | None, taker: Taker) -> Callable[[], None]:
        if (queue := self.queues.get(queue_name(task_type, domain))) is None:
            queue = ServedQueue(task_type, domain)
            self._supervisor.spawn(partial(self._keep_polling, queue))
            self.queues[queue.name] = queue
        queue.taker = taker
        self.prompt(queue.name)

        def stop() -> None:
            if queue.taker is taker:
                queue.taker = None
                self.prompt(queue.name)

        return stop

    def prompt(self, name: str) -> None:
        """Poll that queue now, if it is served."""
        if queue := self.queues.get(name):
            queue.prompted.set()
            self._idle.wake(name)

    def stop(self) -> None:
        for queue in self.queues.values():
            queue.taker = None
            self.prompt(queue.name)

    async def _keep_polling(self, queue: ServedQueue) -> None:
        failures = 0
        try:
            while queue.taker:
                try:
                    await self._poll(queue)
                    failures, queue.refusal = 0, None
                except AgentError as error:
                    failures += 1
                    self._server.engine.outages.on_failure("poll for runs", error)
                    _report(queue, error, failures)
                    with anyio.move_on_after(retry.backoff(failures, error, ceiling=2.0)):
                        await queue.prompted.wait()
        finally:
            del self.queues[queue.name]

    async def _poll(self, queue: ServedQueue) -> None:
        began = anyio.current_time()
        if queue.prompted.is_set():
            queue.prompted, queue.lively_until = anyio.Event(), began + _LIVELY_FOR
        is_lively = began < queue.lively_until
        is_one_of_many = len(self.queues) > _FEW_QUEUES and self._idle.is_available
        if self._room() > 0:
            # A poll for several tasks waits until it has them all.
            count, wait = (_BATCH, 0.0) if is_lively or is_one_of_many else (1, _LONG_POLL)
            async with self._slots:
                count = max(1, min(count, self._room()))
                tasks = await self._server.poll(
                    queue.task_type, queue.domain, count=count, wait=wait
                )
            self._server.engine.outages.on_success("poll for runs")
            for task in tasks:
                self._on_task(task, queue)
            if len(tasks) == count:
                queue.prompted.set()
        apart = _LONG_POLL if is_one_of_many else _ROUND
        if queue.domain and not is_lively:  # its runs mostly begin here, which prompts a poll
            apart = 2 * _LONG_POLL
        with anyio.CancelScope(deadline=began + apart):
            await queue.prompted.wait()
        if is_one_of_many and not queue.prompted.is_set():
            await self._idle.wait_for_task(queue.name)


def queue_name(task_type: str, domain: str | None) -> str:
    return f"{domain}:{task_type}" if domain else task_type


def _report(queue: ServedQueue, error: AgentError, failures: int) -> None:
    is_lasting = isinstance(error, AgentAPIError) and not retry.if_transient(error)
    if is_lasting and failures >= _REFUSALS and queue.taker:
        queue.refusal = error
        queue.taker.on_refusal(error)
    else:
        logger.debug("cannot poll %r: %s", queue.name, error)


async def free_lost_claims(server: Server, task_types: Callable[[], Iterable[str]]) -> None:
    """Until cancelled, free the tasks that a poll claimed and nobody went on with.

    The reply to the poll was lost, or the worker died before its first renewal. Such a claim times
    out only when the server looks at its workflow, which on PostgreSQL can take minutes.
    """
    sightings: dict[str, int] = {}
    while True:
        await anyio.sleep(shape.LEASE_SECONDS + 1)
        try:
            claimed = await server.engine.claimed_tasks(task_types())
            sightings = {task_id: sightings.get(task_id, 0) + 1 for task_id in claimed}
            for task_id, workflow_id in claimed.items():
                if sightings[task_id] in _OVERDUE_AT:
                    await found(server.decide(workflow_id))
        except AgentError as error:
            logger.debug("cannot search for lost claims: %s", error)
