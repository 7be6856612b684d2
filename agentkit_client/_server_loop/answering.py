"""Getting an answer to one pause, and learning whether it is the one that counts.

An answer names the pause's task, so it can never reach a later pause, and is safe to repeat. But
the server updates a task without a lock, and says 200 to every answer: to one that came second,
and to one that it overwrites because it came in the pause's first milliseconds. So the outcome is
read from the step that follows the pause.
"""

import abc
import contextlib
import time
import uuid
from dataclasses import dataclass, field
from typing import Any

import anyio

from agentkit_client._conductor.store.server import Server
from agentkit_client._definition.escaping import hide_secret_references
from agentkit_client._server_loop.nudging import nudge
from agentkit_client._server_loop.record.execution import OPEN, Execution, is_idle
from agentkit_client._server_loop.record.settlements import (
    Settlement,
    settlement_in,
    terms_of,
)
from agentkit_client.errors import AgentAPIError, AgentError, NotWaitingError
from agentkit_client.results import Pause, Status
from agentkit_client.wire import ExecutionRecord, FullExecution, TaskRecord
from agentkit_client.wire._tasks import TaskUpdate

_LOOKS_AFTER = (0.0, 0.02, 0.05, 0.1, 0.3, 0.5)  # seconds between looks at the record
_ROUNDS = 15  # of those looks


async def deliver(server: Server, pause: Pause, answer: dict[str, Any]) -> None:
    """Returns once the run has taken this answer. Raises `NotWaitingError` if it took another."""
    pending = (await server.client.get_agent_status(pause.execution_id)).pending_tool
    if pending is None or pending.task_ref_name != _reference(pause):
        raise _answered(pause)
    answer, terms = hide_secret_references(answer), terms_of(pending)
    delivery = (
        _ToScript(server, pause, answer, terms.task_id)
        if terms
        else _ToStockStep(server, pause, answer)
    )
    await delivery.send()
    await delivery.confirm(await delivery.until_taken())


async def end_if_expired(server: Server, execution: Execution) -> None:
    """End a pause of release 0.2.0 whose time is up, and take it out of the record.

    The run denies the calls of any answer that comes late, but the server never wakes it.
    """
    terms = terms_of(execution.pending) if execution.pending else None
    if terms and terms.expires_at and terms.expires_at <= time.time() * 1000:
        execution.pending = None
        with contextlib.suppress(AgentError):  # a caller who may only read leaves it to another
            expiry = {"approved": False, "expired": True}
            await _end_pause(server, execution.id, terms.task_id, expiry)


async def _end_pause(
    server: Server, execution_id: str, task_id: str, output: dict[str, Any], sender: str = ""
) -> None:
    update = TaskUpdate(
        workflow_instance_id=execution_id,
        task_id=task_id,
        status="COMPLETED",
        worker_id=sender,
        output_data=output,
    )
    await server.send("POST", "/tasks", update)


@dataclass
class _Delivery(abc.ABC):
    server: Server
    pause: Pause
    answer: dict[str, Any]
    id: str = field(init=False, default_factory=lambda: f"answer-{uuid.uuid4()}")

    @abc.abstractmethod
    async def send(self) -> None: ...

    @abc.abstractmethod
    async def confirm(self, record: ExecutionRecord) -> None:
        """Raise `NotWaitingError` unless the run goes on with this answer."""

    @abc.abstractmethod
    def _is_taken(self, record: ExecutionRecord, *, has_waited: bool) -> bool: ...

    async def until_taken(self) -> ExecutionRecord:
        """The server may also keep an answer and never take the next step.

        The caller may be about to exit, so that cannot be left to a watcher.
        """
        is_repeated = False
        for _ in range(_ROUNDS):
            for delay in _LOOKS_AFTER:
                await anyio.sleep(delay)
                record = await self.server.client.get_execution(self.pause.execution_id)
                if record.status.ended or self._is_taken(record, has_waited=False):
                    return record
            if self._task_in(record).status in OPEN:
                if is_repeated:
                    problem = f"the server accepted the answer, but pause {self.pause.id!r}"
                    raise AgentAPIError(f"{problem} is still open", status=200)
                is_repeated = True
                await self.send()
            elif is_idle(record):
                await nudge(self.server.engine, self.pause.execution_id)
            elif self._is_taken(record, has_waited=True):
                break
        return record

    def _task_in(self, record: ExecutionRecord | FullExecution) -> TaskRecord:
        """The last of its reference, since a retried run asks again."""
        for task in reversed(record.tasks):
            if task.reference_task_name == _reference(self.pause):
                return task
        raise NotWaitingError(f"pause {self.pause.id!r} is gone, as its run was restarted")


@dataclass
class _ToScript(_Delivery):
    """In a workflow of 0.2.0, the next step copies the answer that it carries out, id and all."""

    task_id: str

    async def send(self) -> None:
        output = self.answer | {"answer_id": self.id}
        await _end_pause(self.server, self.pause.execution_id, self.task_id, output)

    async def confirm(self, record: ExecutionRecord) -> None:
        settlement = self._settlement_in(record)
        if settlement and settlement.has_expired:
            raise NotWaitingError(f"pause {self.pause.id!r} has expired, so its calls were denied")
        if settlement is None and record.status.ended:
            raise NotWaitingError(f"the run ended {record.status} before it took the answer")
        # A suspended run takes no step, and will take the answer that the task holds.
        held = self._task_in(record).output_data.get("answer_id")
        if (settlement.answer_id if settlement else held) != self.id:
            raise _answered(self.pause, settlement.by if settlement else None)

    def _is_taken(self, record: ExecutionRecord, *, has_waited: bool) -> bool:
        is_suspended = has_waited and record.status is Status.PAUSED
        return is_suspended or self._settlement_in(record) is not None

    def _settlement_in(self, record: ExecutionRecord) -> Settlement | None:
        settlements = filter(None, map(settlement_in, record.tasks))
        return next((each for each in settlements if each.pause == _reference(self.pause)), None)


class _ToStockStep(_Delivery):
    """A model would read an id in the answer, so it goes in the task's field for a worker's."""

    _steps = 0

    async def send(self) -> None:
        workflow = await self.server.engine.workflow(self.pause.execution_id, tasks=True)
        self._steps, task_id = len(workflow.tasks), self._task_in(workflow).task_id or ""
        if self._task_in(workflow).status in OPEN:
            await _end_pause(self.server, self.pause.execution_id, task_id, self.answer, self.id)

    async def confirm(self, record: ExecutionRecord) -> None:
        workflow = await self.server.engine.workflow(self.pause.execution_id, tasks=True)
        task = self._task_in(workflow)
        later = (each.input_data or {} for each in workflow.tasks[workflow.tasks.index(task) + 1 :])
        taken = next(later, {}).get("human_output", task.output_data)
        is_signed = task.worker_id and taken == task.output_data  # or a loser has overwritten it
        if not (task.worker_id == self.id if is_signed else taken == self.answer):
            raise _answered(self.pause)

    def _is_taken(self, record: ExecutionRecord, *, has_waited: bool) -> bool:
        """No step follows a question while another call of its turn is under way."""
        return has_waited or len(record.tasks) > self._steps


def _reference(pause: Pause) -> str:
    return pause.id.partition(":")[2]


def _answered(pause: Pause, by: str | None = None) -> NotWaitingError:
    return NotWaitingError(f"pause {pause.id!r} was just answered" + (f" by {by}" if by else ""))
