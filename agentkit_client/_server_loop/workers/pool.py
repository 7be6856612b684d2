"""The task queues that this runtime polls."""

import logging
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial

import anyio

from agentkit_client._conductor.engine_api import EngineApi
from agentkit_client._conductor.idle_queues import IdleQueues
from agentkit_client._conductor.store.polling import queue_name
from agentkit_client._run.limits import Limits
from agentkit_client._run.supervisor import Supervisor
from agentkit_client._server_loop.compiler.worker import Worker
from agentkit_client._server_loop.workers.lease import WORKER_PREFIX, requeue
from agentkit_client._server_loop.workers.runner import Runner, Service
from agentkit_client._transport import retry
from agentkit_client.errors import AgentAPIError, AgentAuthError, AgentError, RuntimeClosedError
from agentkit_client.wire._tasks import Task

logger = logging.getLogger("agentkit_client.workers")

_WITHOUT_COUNTS = 0.1  # seconds between polls, if the server will not count
_LAST_POLL = 5.0  # what closing waits for a server that has fallen silent
_BATCH = 100


@dataclass(eq=False)
class Claim:
    """Somebody's need for some queues to be served, and where to tell them that it fails."""

    on_failure: Callable[[AgentError], None]
    on_unclaimed: Callable[[str], None]
    queues: "list[_Queue]" = field(default_factory=list)

    def release(self) -> None:
        while self.queues:
            queue = self.queues.pop()
            queue.services.pop(self, None)
            if not queue.services:
                self.on_unclaimed(queue_name(queue.task_name, queue.domain))


@dataclass(eq=False)
class _Queue:
    task_name: str
    domain: str | None
    services: dict[Claim, Service] = field(default_factory=dict)
    failures: int = 0
    refusal: AgentError | None = None
    polling: anyio.Lock = field(default_factory=partial(anyio.Lock, fast_acquire=True))

    async def poll_returned(self) -> None:
        """Wait for the poll that is under way, if there is one."""
        async with self.polling:
            pass


class WorkerPool:
    """Has the server count the tasks in all claimed queues at once, and polls those with any."""

    def __init__(
        self,
        engine: EngineApi,
        supervisor: Supervisor,
        runner: Runner,
        limits: Limits,
        expects_calls: Callable[[], bool],
    ) -> None:
        self._engine = engine
        self._supervisor = supervisor
        self._runner = runner
        self._idle = IdleQueues(engine, supervisor, expects_calls)
        self._poll_slots = anyio.Semaphore(limits.max_polls, fast_acquire=True)
        self._orphans = _Orphans(engine, runner, limits.stall_after)
        self._queues: dict[str, _Queue] = {}
        self._is_closing = False

    def claim(
        self,
        routes: Iterable[tuple[Service, str | None]],
        on_failure: Callable[[AgentError], None] = lambda error: None,
    ) -> Claim:
        """Each route has the domain that the service's tasks go to."""
        if self._is_closing:
            raise RuntimeClosedError("the runtime is closing")
        claim = Claim(on_failure, self._idle.wake)
        for service, domain in routes:
            if (name := queue_name(service.worker.name, domain)) not in self._queues:
                self._supervisor.spawn(partial(self._serve, name))
                self._queues[name] = _Queue(service.worker.name, domain)
            self._queues[name].services[claim] = service
            claim.queues.append(self._queues[name])
        return claim

    def has_another(self, worker: Worker, domain: str) -> bool:
        """Whether other code serves the worker's name in that domain."""
        queue = self._queues.get(queue_name(worker.name, domain))
        return queue is not None and any(each.worker != worker for each in queue.services.values())

    def refusals(self) -> dict[str, str]:
        """Why the server refuses to be polled, by worker name."""
        return {each.task_name: str(each.refusal) for each in self._queues.values() if each.refusal}

    async def stop_polling(self) -> None:
        """Let the polls in flight return; what they bring is handed back."""
        self._is_closing = True
        self._idle.wake_all()
        with anyio.move_on_after(_LAST_POLL):
            for queue in list(self._queues.values()):
                await queue.poll_returned()

    async def _serve(self, name: str) -> None:
        queue = self._queues[name]
        while queue.services and not self._is_closing:
            if not self._idle.is_available:
                await anyio.sleep(_WITHOUT_COUNTS)
            elif not queue.failures:
                await self._idle.wait_for_task(name)
            try:
                while await self._poll(queue):
                    pass
            except AgentError as error:
                self._on_failure(queue, error)
                await anyio.sleep(retry.backoff(queue.failures, error, ceiling=2.0))
            # Idle queues are polled in turns, so this comes round even if no task does.
            await self._orphans.free_if_due(each.task_name for each in self._queues.values())
        del self._queues[name]

    async def _poll(self, queue: _Queue) -> bool:
        """True if it brought work."""
        await self._runner.wait_for_room()
        async with self._poll_slots, queue.polling:
            if self._is_closing or not queue.services:
                return False
            count, worker_id = max(1, min(_BATCH, self._runner.room)), self._runner.worker_id
            tasks = await self._engine.poll_as(
                Task, queue.task_name, queue.domain, worker_id, count=count, wait=0
            )
            services = [] if self._is_closing else list(reversed(queue.services.values()))
            for task in tasks:
                self._runner.accept(task, services, queue.poll_returned)
        queue.failures, queue.refusal = 0, None
        self._engine.outages.on_success("poll for tool calls")
        return bool(tasks)

    def _on_failure(self, queue: _Queue, error: AgentError) -> None:
        queue.failures += 1
        self._engine.outages.on_failure("poll for tool calls", error)
        if queue.failures < 3 or not isinstance(error, AgentAPIError) or retry.if_transient(error):
            return
        message = f"the worker for {queue.task_name!r} cannot poll: {error}"
        logger.log(logging.DEBUG if queue.refusal else logging.WARNING, "%s", message)
        queue.refusal = error
        kind = AgentAuthError if isinstance(error, AgentAuthError) else AgentAPIError
        for claim in list(queue.services):
            claim.on_failure(kind(message, status=error.status, code=error.code))


class _Orphans:
    """Hands back each task that two searches in a row show as claimed.

    A task is claimed but never begun when a poll's reply is lost, or its process dies. Our workers
    lease a task as soon as they get it, so one of theirs that stays merely claimed has no worker.
    """

    def __init__(self, engine: EngineApi, runner: Runner, patience: float) -> None:
        self._engine = engine
        self._runner = runner
        self._patience = patience
        self._suspects: set[str] = set()
        self._searched_at = time.monotonic()

    async def free_if_due(self, task_names: Iterable[str]) -> None:
        if time.monotonic() < self._searched_at + self._patience:
            return
        self._searched_at = time.monotonic()
        try:
            claimed = set(await self._engine.claimed_tasks(set(task_names)))
            for task_id in claimed & self._suspects:
                await self._free(await self._engine.task(task_id))
            self._suspects = claimed
        except AgentError as error:
            logger.debug("cannot search for lost tasks: %s", error)

    async def _free(self, task: Task) -> None:
        is_ours = (task.worker_id or "").startswith(WORKER_PREFIX)
        if is_ours and task.status == "IN_PROGRESS" and not self._runner.holds(task.task_id):
            logger.warning("%r was claimed but never begun; handing it back", task.task_type)
            update = requeue(task.workflow_instance_id, task.task_id, self._runner.worker_id)
            await self._engine.update(update)
