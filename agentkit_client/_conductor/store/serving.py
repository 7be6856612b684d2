"""From the queues that this process serves to the leases that it holds."""

import logging
from collections.abc import Awaitable, Callable
from functools import partial

import anyio

from agentkit_client._conductor.store import shape
from agentkit_client._conductor.store.claims import Claims
from agentkit_client._conductor.store.execution import Execution, Task
from agentkit_client._conductor.store.lease import TaskLease
from agentkit_client._conductor.store.lost_claims import free_lost_claims
from agentkit_client._conductor.store.packing import unpack
from agentkit_client._conductor.store.polling import Polls, ServedQueue, queue_name
from agentkit_client._conductor.store.run import Run, Runs, WakeUp
from agentkit_client._conductor.store.schedules import Tick
from agentkit_client._conductor.store.server import Server
from agentkit_client._conductor.store.watching import Watches
from agentkit_client._run.limits import Limits
from agentkit_client._run.supervisor import Supervisor
from agentkit_client._transport import retry
from agentkit_client.errors import AgentError, AgentNotFoundError

logger = logging.getLogger("agentkit_client.workers")

_LAST_POLL = 5.0  # what stopping waits for a server that has fallen silent


class Serving:
    """Holds up to `Limits.max_runs`, over all queues.

    Attributes:
        leases: By the id of their run.
    """

    def __init__(
        self,
        server: Server,
        supervisor: Supervisor,
        limits: Limits,
        *,
        runs: Runs,
        watches: Watches,
        on_tick: Callable[[Task, Tick], Awaitable[None]],
    ) -> None:
        self.leases: dict[str, TaskLease] = {}
        self.polls = Polls(
            server, supervisor, most=limits.max_polls, room=self._room, on_task=self._on_task
        )
        self._server = server
        self._supervisor = supervisor
        self._max_runs = limits.max_runs
        self._watches = watches
        self._on_tick = on_tick
        self._claims = Claims(server, runs, self)
        self._held: set[TaskLease] = set()  # lost ones too, until they are released
        self._on_their_way = 0
        supervisor.spawn(partial(free_lost_claims, server, self._task_types))

    async def stop(self) -> None:
        self.polls.stop()
        with anyio.move_on_after(_LAST_POLL):
            while self.polls.queues or self._on_their_way:  # noqa: ASYNC110 (it happens once)
                await anyio.sleep(0.005)

    def on_given_up(self, lease: TaskLease) -> None:
        was_full = self._room() <= 0
        self._held.discard(lease)
        if self.leases.get(lease.run.id) is lease:
            del self.leases[lease.run.id]
        for name in self.polls.queues if was_full else ():
            self.polls.prompt(name)

    def on_moved(self, execution: Execution, run: Run) -> None:
        """This process has changed the run, or has seen it change."""
        phase = execution.phase(run.mail.letters, self._server.clock.now())
        if phase == "queued":
            self.polls.prompt(queue_name(execution.task_type, execution.domain))
        if phase == "ended" and (lease := self.leases.get(run.id)):
            lease.lost.set()
        self._watches.on_moved(execution, phase)

    def _task_types(self) -> set[str]:
        return {queue.task_type for queue in self.polls.queues.values()}

    def _room(self) -> int:
        return self._max_runs - len(self._held) - self._on_their_way

    def _on_task(self, task: Task, queue: ServedQueue) -> None:
        has_room = self._room() > 0
        self._on_their_way += 1
        self._supervisor.spawn(partial(self._take, task, queue, has_room=has_room))

    async def _take(self, task: Task, queue: ServedQueue, *, has_room: bool) -> None:
        """If this fails, the claim times out and the task is offered again."""
        try:
            if task.role == shape.ALARM:
                await self._ring(task)
            elif (lease := self.leases.get(task.workflow_instance_id)) and await lease.confirm():
                logger.debug("run %s was offered again while we held it", lease.run.id)
            elif has_room and queue.taker:
                await self._offer(await self._claims.lease(task), queue)
            else:
                await self._server.hand_back(task)
        except AgentError as error:
            logger.debug("cannot take run %s: %s", task.workflow_instance_id, error)
            is_lasting = not (retry.if_transient(error) or isinstance(error, AgentNotFoundError))
            if is_lasting and queue.taker:
                queue.taker.on_refusal(error)
        finally:
            self._on_their_way -= 1

    async def _offer(self, lease: TaskLease | None, queue: ServedQueue) -> None:
        if lease is None:
            return
        if queue.taker is None:
            await lease.release()
            return
        if earlier := self.leases.get(lease.run.id):
            earlier.lost.set()
        self.leases[lease.run.id] = lease
        self._held.add(lease)
        self._supervisor.spawn(lease.keep)
        queue.taker.on_lease(lease)
        self._watches.tell(lease.run.id)

    async def _ring(self, alarm: Task) -> None:
        message: WakeUp | Tick = unpack(alarm.input_data["message"], WakeUp | Tick)  # type: ignore[arg-type]
        if isinstance(message, WakeUp):
            await self._claims.wake(alarm, message)
        else:
            await self._on_tick(alarm, message)
