"""The task queues that this runtime polls."""

import logging
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial

import anyio

from agentkit_client._conductor.engine_api import EngineApi
from agentkit_client._conductor.idle_queues import IdleQueues
from agentkit_client._run.supervisor import Supervisor
from agentkit_client._server_loop.compiler.blueprint import name_clash
from agentkit_client._server_loop.compiler.worker import Worker
from agentkit_client._server_loop.workers.runner import Runner
from agentkit_client._transport import retry
from agentkit_client.errors import AgentAPIError, AgentAuthError, AgentError, RuntimeClosedError
from agentkit_client.wire._tasks import Task

logger = logging.getLogger("agentkit_client.workers")

_LONG_POLL = 0.5  # closing has to wait this long
_CROWDED_POLL = 0.1  # with more queues than polls allowed, each gets a short turn
_LAST_POLL = 5.0  # what closing waits for a server that has fallen silent
_SHORTEST_ROUND = 0.05  # for a server that answers at once however long it was asked to wait
_BATCH = 100
_FEW_QUEUES = 8  # up to this many are polled even when idle, which finds a call soonest

Route = tuple[Worker, str | None]  # a worker, and the domain that its tasks go to


@dataclass(eq=False, slots=True)
class Claim:
    """Somebody's need for some queues to be served, and where to tell them that it fails."""

    on_failure: Callable[[AgentError], None]
    queues: "list[_Queue]" = field(default_factory=list)

    def release(self) -> None:
        while self.queues:
            self.queues.pop().release(self)


@dataclass(eq=False)
class _Queue:
    worker: Worker
    domain: str | None
    idle_queues: IdleQueues
    refusal: AgentError | None = None
    claims: set[Claim] = field(default_factory=set)
    polling: anyio.Lock = field(default_factory=partial(anyio.Lock, fast_acquire=True))

    @property
    def server_name(self) -> str:
        return f"{self.domain}:{self.worker.name}" if self.domain else self.worker.name

    def release(self, claim: Claim) -> None:
        self.claims.discard(claim)
        if not self.claims:
            self.idle_queues.wake(self.server_name)

    async def poll_returned(self) -> None:
        """Wait for the poll that is under way, if there is one."""
        async with self.polling:
            pass


class WorkerPool:
    """Polls each queue for as long as it is claimed."""

    def __init__(
        self,
        engine: EngineApi,
        supervisor: Supervisor,
        runner: Runner,
        max_polls: int,
        expects_calls: Callable[[], bool],
    ) -> None:
        self._engine = engine
        self._supervisor = supervisor
        self._runner = runner
        self._max_polls = max_polls
        self._poll_slots = anyio.Semaphore(max_polls, fast_acquire=True)
        self._queues: dict[tuple[str, str | None], _Queue] = {}
        self._idle_queues = IdleQueues(engine, supervisor, expects_calls)
        self._waits: set[anyio.CancelScope] = set()
        self._closing = False
        self._stopped = anyio.Event()

    def claim(self, routes: Iterable[Route], on_failure: Callable[[AgentError], None]) -> Claim:
        if self._closing:
            raise RuntimeClosedError("the runtime is closing")
        claim = Claim(on_failure)
        for worker, domain in routes:
            queue = self._queues.get((worker.name, domain))
            if queue is None:
                queue = _Queue(worker, domain, self._idle_queues)
                self._queues[worker.name, domain] = queue
                self._supervisor.spawn(partial(self._serve, queue))
            elif not queue.claims:
                queue.worker = worker
            elif domain is None and queue.worker != worker:
                claim.release()
                raise name_clash(worker.name)
            queue.claims.add(claim)
            claim.queues.append(queue)
        return claim

    def shared_names(self) -> list[str]:
        return [name for name, domain in self._queues if domain is None]

    def refusals(self) -> dict[str, str]:
        """Why the server refuses to be polled, by worker name."""
        return {
            each.worker.name: str(each.refusal) for each in self._queues.values() if each.refusal
        }

    async def stop_polling(self) -> None:
        """Let the polls in flight return; what they bring is handed back."""
        self._closing = True
        for wait in self._waits:
            wait.cancel()
        if self._queues:
            with anyio.move_on_after(_LAST_POLL):
                await self._stopped.wait()

    @property
    def _is_crowded(self) -> bool:
        return len(self._queues) - len(self._idle_queues) > self._max_polls

    async def _serve(self, queue: _Queue) -> None:
        failures, busy, delay = 0, False, 0.0
        is_empty = True  # among many, a new queue is counted before it is polled
        try:
            while queue.claims and await self._wait_for_turn(queue, delay, is_empty=is_empty):
                began, is_empty = anyio.current_time(), False
                try:
                    was_busy, busy, failures = busy, await self._poll(queue, busy), 0
                    self._engine.outages.on_success("poll for tool calls")
                    queue.refusal, is_empty = None, not (busy or was_busy)
                    # An idle queue is asked no more often for being one of many.
                    round_ends = began + (_LONG_POLL if self._is_crowded else _SHORTEST_ROUND)
                    delay = round_ends - anyio.current_time() if is_empty else 0.0
                except AgentError as error:
                    failures += 1
                    delay = retry.backoff(failures, error, ceiling=2.0)
                    self._engine.outages.on_failure("poll for tool calls", error)
                    _report(queue, error, failures)
                finally:
                    self._poll_slots.release()
        finally:
            del self._queues[queue.worker.name, queue.domain]
            if len(self._queues) == _FEW_QUEUES:
                self._idle_queues.wake_all()
            if self._closing and not self._queues:
                self._stopped.set()

    async def _wait_for_turn(self, queue: _Queue, delay: float, *, is_empty: bool) -> bool:
        """Take a poll slot, or return False if the runtime closes first."""
        if self._closing:
            return False
        with anyio.CancelScope() as wait:
            self._waits.add(wait)
            try:
                if is_empty and len(self._queues) > _FEW_QUEUES and self._idle_queues.is_available:
                    await self._idle_queues.wait_for_task(queue.server_name)
                elif delay > 0:
                    await anyio.sleep(delay)
                await self._runner.wait_for_room()
                await self._poll_slots.acquire()
                return True
            finally:
                self._waits.remove(wait)
        return False

    async def _poll(self, queue: _Queue, busy: bool) -> bool:
        """True if it brought work.

        A poll for several tasks waits until it has them all, so we wait for one and then drain.
        """
        if not queue.claims:  # it was woken only to end
            return False
        count, wait = 1, _CROWDED_POLL if self._is_crowded else _LONG_POLL
        if busy:
            count, wait = max(1, min(_BATCH, self._runner.room)), 0.0
        async with queue.polling:
            tasks: list[Task] = await self._engine.poll(
                queue.worker.name, queue.domain, self._runner.worker_id, count=count, wait=wait
            )
        worker = queue.worker if queue.claims and not self._closing else None
        for task in tasks:
            self._runner.accept(task, worker, queue.poll_returned)
        return bool(tasks)


def _report(queue: _Queue, error: AgentError, failures: int) -> None:
    message = f"the worker for {queue.worker.name!r} cannot poll: {error}"
    if failures < 3 or not isinstance(error, AgentAPIError) or retry.if_transient(error):
        logger.debug("%s", message)
        return
    logger.log(logging.DEBUG if queue.refusal else logging.WARNING, "%s", message)
    queue.refusal = error
    kind = AgentAuthError if isinstance(error, AgentAuthError) else AgentAPIError
    for claim in list(queue.claims):
        claim.on_failure(kind(message, status=error.status, code=error.code))
