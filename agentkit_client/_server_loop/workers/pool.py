"""The task queues that this runtime polls."""

import logging
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial

import anyio

from agentkit_client._conductor.engine_api import EngineApi, name_batches
from agentkit_client._run.limits import Limits
from agentkit_client._run.supervisor import Supervisor
from agentkit_client._server_loop.compiler.worker import Worker
from agentkit_client._server_loop.workers.orphans import Orphans
from agentkit_client._server_loop.workers.runner import Runner
from agentkit_client._server_loop.workers.service import Service
from agentkit_client._transport import retry
from agentkit_client.errors import AgentAPIError, AgentAuthError, AgentError, RuntimeClosedError

logger = logging.getLogger("agentkit_client.workers")

_ROUND = 0.05  # seconds between two counts, while a run that is followed here may call a tool
_IDLE_ROUNDS = 10  # that make one otherwise
_LAST_POLL = 5.0  # what closing waits for a server that has fallen silent
_BATCH = 100


@dataclass(eq=False)
class Claim:
    """Somebody's need for some queues to be served, and where to tell them that it fails."""

    on_failure: Callable[[AgentError], None]
    queues: "list[_Queue]" = field(default_factory=list)

    def release(self) -> None:
        while self.queues:
            self.queues.pop().services.pop(self, None)


@dataclass(eq=False)
class _Queue:
    task_name: str
    domain: str | None
    services: dict[Claim, Service] = field(default_factory=dict)
    failures: int = 0
    refusal: AgentError | None = None
    is_draining: bool = False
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
        self._expects_calls = expects_calls
        self._poll_slots = anyio.Semaphore(limits.max_polls, fast_acquire=True)
        self._orphans = Orphans(engine, runner, limits.stall_after)
        self._queues: dict[str, _Queue] = {}
        self._is_counting = self._is_closing = False

    def claim(
        self,
        routes: Iterable[tuple[Service, str | None]],
        on_failure: Callable[[AgentError], None] = lambda error: None,
    ) -> Claim:
        """Each route has the domain that the service's tasks go to."""
        if self._is_closing:
            raise RuntimeClosedError("the runtime is closing")
        claim = Claim(on_failure)
        for service, domain in routes:
            name = service.worker.name
            queue = self._queues.setdefault(_queue_name(name, domain), _Queue(name, domain))
            queue.services[claim] = service
            claim.queues.append(queue)
        if self._queues and not self._is_counting:
            self._supervisor.spawn(self._count_while_claimed)
            self._is_counting = True
        return claim

    def has_another(self, worker: Worker, domain: str) -> bool:
        """Whether other code serves the worker's name in that domain."""
        queue = self._queues.get(_queue_name(worker.name, domain))
        return queue is not None and any(each.worker != worker for each in queue.services.values())

    def refusals(self) -> dict[str, str]:
        """Why the server refuses to be polled, by worker name."""
        return {each.task_name: str(each.refusal) for each in self._queues.values() if each.refusal}

    async def stop_polling(self) -> None:
        """Let the polls in flight return; what they bring is handed back."""
        self._is_closing = True
        with anyio.move_on_after(_LAST_POLL):
            for queue in list(self._queues.values()):
                await queue.poll_returned()

    async def _count_while_claimed(self) -> None:
        while self._queues and not self._is_closing:
            idle = [name for name, queue in self._queues.items() if not queue.is_draining]
            for batch in name_batches(idle):
                for queue in await self._with_tasks(batch):
                    queue.is_draining = True
                    self._supervisor.spawn(partial(self._drain, queue))
            await self._orphans.free_if_due(queue.task_name for queue in self._queues.values())
            for _ in range(_IDLE_ROUNDS):
                await anyio.sleep(_ROUND)
                if self._expects_calls():
                    break
            self._queues = {
                name: each
                for name, each in self._queues.items()
                if each.services or each.is_draining
            }
        self._is_counting = False

    async def _with_tasks(self, batch: list[str]) -> list[_Queue]:
        """If the server cannot count them, the polls find out why."""
        try:
            sizes = await self._engine.queue_sizes(batch)
        except AgentError:
            sizes = {}
        queues = {name: self._queues[name] for name in batch if not self._is_closing}
        return [queue for name, queue in queues.items() if sizes.get(name) != 0 or queue.failures]

    async def _drain(self, queue: _Queue) -> None:
        try:
            while await self._poll(queue):
                pass
        except AgentError as error:
            self._on_failure(queue, error)
            await anyio.sleep(retry.backoff(queue.failures, error, ceiling=2.0))
        finally:
            queue.is_draining = False

    async def _poll(self, queue: _Queue) -> bool:
        """True if it brought work."""
        await self._runner.wait_for_room()
        async with self._poll_slots, queue.polling:
            if self._is_closing or not queue.services:
                return False
            count, worker_id = max(1, min(_BATCH, self._runner.room)), self._runner.worker_id
            tasks = await self._engine.poll(
                queue.task_name, queue.domain, worker_id, count=count, wait=0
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


def _queue_name(task_name: str, domain: str | None) -> str:
    return f"{domain}:{task_name}" if domain else task_name
