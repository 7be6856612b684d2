"""What becomes of a task that a poll has brought."""

import contextlib
from collections.abc import Awaitable, Callable
from functools import partial

import msgspec

from agentkit_client._conductor.store import starts
from agentkit_client._conductor.store.execution import Execution, Note, Task, is_woken
from agentkit_client._conductor.store.lease import RENEW_EVERY, Owner, TaskLease
from agentkit_client._conductor.store.run import Page, Run, Runs, WakeUp
from agentkit_client._conductor.store.server import Server, found
from agentkit_client.errors import AgentAPIError
from agentkit_client.results import Status

_CLOCK_ERROR = 1.0
_WHILE_SUSPENDED = 5.0


class Claims:
    """The server offers a task when it should not, and loses track of what was done with one."""

    def __init__(self, server: Server, runs: Runs, owner: Owner) -> None:
        self._server = server
        self._runs = runs
        self._owner = owner

    async def lease(self, task: Task) -> TaskLease | None:
        """`None` if the run needs no work, in which case the task has been dealt with."""
        if await self._is_anothers(task):
            return None
        execution = await self._server.execution(task.workflow_instance_id)
        if execution.status.ended or task.iteration < (execution.step or task).iteration:
            await self._server.complete(task, task.output_data or {})  # it was reopened
            return None
        run = self._runs.of(execution)
        is_new = (task.poll_count, task.retry_count, execution.last_retried_time) == (1, 0, 0)
        await run.journal.catch_up(execution.pages, beyond=not is_new)
        await run.mail.catch_up(execution)
        await self._cancel_alarm(execution, task)
        if instead := self._instead_of_work(execution, run, task):
            await instead()
            self._owner.on_moved(await run.mend(await self._server.execution(run.id)), run)
            return None
        try:
            record = starts.record_of(execution)
        except Exception as error:  # another client may have put anything in the input
            await self._server.fail(task, Note(), f"the run's input cannot be read: {error}")
            return None
        lease = TaskLease(
            self._server, self._owner, run=run, record=record, execution=execution, task=task
        )
        if not is_new:  # so that a worker which has lost the run finds out
            await lease.renew()
        return lease

    async def wake(self, alarm: Task, message: WakeUp) -> None:
        """An alarm can ring before its run has begun to wait."""
        if execution := await found(self._server.execution(message.run_id)):
            run = self._runs.of(execution)
            execution = await run.mend(execution)
            self._owner.on_moved(execution, run)
            step = execution.step
            if not execution.status.ended and step and step.iteration == message.lap:
                await self._server.postpone(alarm, Note(), self._next_ring(execution, step))
                return
        await self._server.complete(alarm, {})

    def _next_ring(self, execution: Execution, step: Task) -> float:
        times = [time for time in (step.note.until, execution.deadline) if time is not None]
        soonest = _WHILE_SUSPENDED if execution.status is Status.PAUSED else 1.0
        return max(min(times, default=0.0) - self._server.clock.now(), soonest)

    async def _is_anothers(self, task: Task) -> bool:
        """If so, the task goes back for as long as its holder has to show that it is alive."""
        now, note = self._server.clock.now(), task.note
        if note.due is None and task.poll_count > 1:
            note = msgspec.structs.replace(note, due=now + RENEW_EVERY + _CLOCK_ERROR)
        if note.due is None or note.due < now + _CLOCK_ERROR:
            return False
        await self._server.postpone(task, note, note.due - now)
        return True

    def _instead_of_work(
        self, execution: Execution, run: Run, task: Task
    ) -> Callable[[], Awaitable[None]] | None:
        pages = len(run.journal)
        if loss := run.loss(execution):
            return partial(self._server.fail, task, Note(pages=execution.pages), loss)
        if pages and self._still_holds(*run.journal.items[-1], execution, run):
            return partial(run.close_step, execution, task, run.journal.items[-1].value, pages)
        if execution.status is Status.PAUSED:  # the next step is not made until it is resumed
            return partial(run.go_round, task, Note(pages=pages))
        return None

    def _still_holds(self, page: Page, at: float, execution: Execution, run: Run) -> bool:
        """Whether the journal ends with a rest or an ending that the workflow has yet to follow."""
        if rest := page.rest:
            new_mail = run.mail.letters[rest.mail_seen :]
            return not is_woken(new_mail, rest.until, self._server.clock.now())
        if ending := page.ending:
            return ending.status is Status.COMPLETED or execution.last_retried_time / 1000 < at
        return False

    async def _cancel_alarm(self, execution: Execution, task: Task) -> None:
        """That of the rest before, which would else stay in the queue until its time."""
        for step in execution.steps:
            note = step.note
            has_rung = note.until is not None and note.until <= self._server.clock.now()
            if step.iteration == task.iteration - 1 and note.alarm and not has_rung:
                with contextlib.suppress(AgentAPIError):
                    await self._server.client.cancel_agent(note.alarm, "the run has woken")
