"""From the queues that this process serves to the leases that it holds."""

import contextlib
import logging
from functools import partial

import anyio
import msgspec

from agentkit_client._conductor.store import shape, starts
from agentkit_client._conductor.store.execution import Execution, Note, Task, is_woken
from agentkit_client._conductor.store.lease import RENEW_EVERY, TaskLease
from agentkit_client._conductor.store.packing import unpack
from agentkit_client._conductor.store.polling import (
    Polls,
    ServedQueue,
    free_lost_claims,
    queue_name,
)
from agentkit_client._conductor.store.run import Page, Run, Runs, WakeUp
from agentkit_client._conductor.store.schedules import ConductorSchedules, Tick
from agentkit_client._conductor.store.server import Server, found
from agentkit_client._conductor.store.watching import Watches
from agentkit_client._run.limits import Limits
from agentkit_client._run.supervisor import Supervisor
from agentkit_client._transport import retry
from agentkit_client.errors import AgentAPIError, AgentError, AgentNotFoundError
from agentkit_client.results import Status

logger = logging.getLogger("agentkit_client.workers")

_LAST_POLL = 5.0  # what stopping waits for a server that has fallen silent
_CLOCK_ERROR = 1.0
_WHILE_SUSPENDED = 5.0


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
        runs: Runs,
        schedules: ConductorSchedules,
    ) -> None:
        self.leases: dict[str, TaskLease] = {}
        self.polls = Polls(
            server, supervisor, most=limits.max_polls, room=self._room, on_task=self._on_task
        )
        self.watches = Watches(server, supervisor, limits, held=self.leases)
        self.server = server
        self._supervisor = supervisor
        self._max_runs = limits.max_runs
        self._runs = runs
        self._schedules = schedules
        self._held: set[TaskLease] = set()  # lost ones too, until they are released
        self._on_their_way = 0
        supervisor.spawn(partial(free_lost_claims, server, self._task_types))

    async def stop(self) -> None:
        self.polls.stop()
        with anyio.move_on_after(_LAST_POLL):
            while self.polls.queues or self._on_their_way:  # noqa: ASYNC110 (it happens once)
                await anyio.sleep(0.005)

    def on_given_up(self, lease: TaskLease) -> None:
        """The lease takes no more tasks, and its place is free."""
        was_full = self._room() <= 0
        self._held.discard(lease)
        if self.leases.get(lease.run.id) is lease:
            del self.leases[lease.run.id]
        for name in self.polls.queues if was_full else ():
            self.polls.prompt(name)

    def on_moved(self, execution: Execution, run: Run) -> None:
        """This process has changed the run, or has seen it change."""
        phase = execution.phase(run.mail.letters, self.server.clock.now())
        if phase == "queued":
            self.polls.prompt(queue_name(execution.task_type, execution.domain))
        if phase == "ended" and (lease := self.leases.get(run.id)):
            lease.lost.set()
        self.watches.on_moved(execution, phase)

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
                await self._claim(task, queue)
            else:
                await self.server.hand_back(task)
        except AgentError as error:
            logger.debug("cannot take run %s: %s", task.workflow_instance_id, error)
            is_lasting = not (retry.if_transient(error) or isinstance(error, AgentNotFoundError))
            if is_lasting and queue.taker:
                queue.taker.on_refusal(error)
        finally:
            self._on_their_way -= 1

    async def _claim(self, task: Task, queue: ServedQueue) -> None:
        """The server offers a task when it should not, and loses track of what was done with it."""
        if await self._is_anothers(task):
            return
        execution = await self.server.execution(task.workflow_instance_id)
        if execution.status.ended or task.iteration < (execution.step or task).iteration:
            await self.server.complete(task, task.output_data or {})  # it was reopened
            return
        run = self._runs.of(execution)
        is_new = (task.poll_count, task.retry_count, execution.last_retried_time) == (1, 0, 0)
        await run.journal.catch_up(execution.pages, beyond=not is_new)
        await run.mail.catch_up(execution)
        await self._cancel_alarm(execution, task)
        if await self._settle_without_work(execution, run, task):
            self.on_moved(await run.mend(await self.server.execution(run.id)), run)
            return
        try:
            record = starts.record_of(execution)
        except Exception as error:  # another client may have put anything in the input
            await self.server.fail(task, Note(), f"the run's input cannot be read: {error}")
            return
        lease = TaskLease(self, run, record, execution, task)
        if not is_new:  # so that a worker which has lost the run finds out
            await lease.renew()
        await self._offer(lease, queue)

    async def _offer(self, lease: TaskLease, queue: ServedQueue) -> None:
        if queue.taker is None:
            await lease.release()
            return
        if earlier := self.leases.get(lease.run.id):
            earlier.lost.set()
        self.leases[lease.run.id] = lease
        self._held.add(lease)
        self._supervisor.spawn(lease.keep)
        queue.taker.on_lease(lease)
        self.watches.tell(lease.run.id)

    async def _is_anothers(self, task: Task) -> bool:
        """If so, the task goes back for as long as its holder has to show that it is alive."""
        now, note = self.server.clock.now(), task.note
        if note.due is None and task.poll_count > 1:
            note = msgspec.structs.replace(note, due=now + RENEW_EVERY + _CLOCK_ERROR)
        if note.due is None or note.due < now + _CLOCK_ERROR:
            return False
        await self.server.postpone(task, note, note.due - now)
        return True

    async def _settle_without_work(self, execution: Execution, run: Run, task: Task) -> bool:
        """False if the run needs a worker."""
        pages = len(run.journal)
        if loss := run.loss(execution):
            await self.server.fail(task, Note(pages=execution.pages), loss)
        elif pages and self._still_holds(*run.journal.items[-1], execution, run):
            await run.close_step(execution, task, run.journal.items[-1].value, pages)
        elif execution.status is Status.PAUSED:  # the next step is not made until it is resumed
            await run.go_round(task, Note(pages=pages))
        else:
            return False
        return True

    def _still_holds(self, page: Page, at: float, execution: Execution, run: Run) -> bool:
        """Whether the journal ends with a rest or an ending that the workflow has yet to follow."""
        if rest := page.rest:
            new_mail = run.mail.letters[rest.mail_seen :]
            return not is_woken(new_mail, rest.until, self.server.clock.now())
        if ending := page.ending:
            return ending.status is Status.COMPLETED or execution.last_retried_time / 1000 < at
        return False

    async def _cancel_alarm(self, execution: Execution, task: Task) -> None:
        """That of the rest before, which would else stay in the queue until its time."""
        for step in execution.steps:
            note = step.note
            has_rung = note.until is not None and note.until <= self.server.clock.now()
            if step.iteration == task.iteration - 1 and note.alarm and not has_rung:
                with contextlib.suppress(AgentAPIError):
                    await self.server.client.cancel_agent(note.alarm, "the run has woken")

    async def _ring(self, alarm: Task) -> None:
        message: WakeUp | Tick = unpack(alarm.input_data["message"], WakeUp | Tick)  # type: ignore[arg-type]
        if isinstance(message, WakeUp):
            await self._wake(alarm, message)
        else:
            await self._schedules.tick(alarm, message)

    async def _wake(self, alarm: Task, message: WakeUp) -> None:
        """An alarm can ring before its run has begun to wait."""
        if execution := await found(self.server.execution(message.run_id)):
            run = self._runs.of(execution)
            execution = await run.mend(execution)
            self.on_moved(execution, run)
            step = execution.step
            if not execution.status.ended and step and step.iteration == message.lap:
                await self.server.postpone(alarm, Note(), self._next_ring(execution, step))
                return
        await self.server.complete(alarm, {})

    def _next_ring(self, execution: Execution, step: Task) -> float:
        times = [time for time in (step.note.until, execution.deadline) if time is not None]
        soonest = _WHILE_SUSPENDED if execution.status is Status.PAUSED else 1.0
        return max(min(times, default=0.0) - self.server.clock.now(), soonest)
