"""Holding a claimed task, and reporting on it.

A claim alone lasts an hour, however dead its worker. So each is turned at once into a short
lease: the task is requeued with a delay, and that is repeated for as long as it runs.

The server rewrites a task's whole record without a lock. A renewal or a poll that crosses the
outcome can thus reopen the task, and the model, shown no result, calls the tool again.
"""

import logging
import math
import uuid
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, TypeVar

import anyio

from agentkit_client._conductor.engine_api import EngineApi
from agentkit_client._transport import retry
from agentkit_client.errors import AgentAuthError, AgentError
from agentkit_client.wire._tasks import Task, TaskUpdate

logger = logging.getLogger("agentkit_client")

WORKER_PREFIX = "agentkit-client-"
LEASE_SECONDS = 10
_RENEW_EVERY = 2.0
_RENEWAL_TIMEOUT = 3.0  # so that one which gets no reply leaves time for the next
_QUIET = 4.0  # how long renewals keep out of an outcome's way
_POLL_PATIENCE = 3.0  # how long an outcome keeps out of a poll's way

T = TypeVar("T")


def new_worker_id() -> str:
    return WORKER_PREFIX + uuid.uuid4().hex[:12]


def requeue(execution_id: str, task_id: str, worker_id: str) -> TaskUpdate:
    """The update that offers a task to any worker at once."""
    return TaskUpdate(
        workflow_instance_id=execution_id,
        task_id=task_id,
        worker_id=worker_id,
        status="IN_PROGRESS",
        output_data={},
        callback_after_seconds=0,
    )


class Lease:
    """Updates for one task. `keep` runs beside the other methods, until `end`."""

    def __init__(
        self,
        engine: EngineApi,
        task: Task,
        worker_id: str,
        poll_returned: Callable[[], Awaitable[None]],
    ) -> None:
        self._engine = engine
        self._task = task
        self._worker_id = worker_id
        self._poll_returned = poll_returned
        self._renewals = 0
        self._renewal_is_unanswered = False
        self._renewing = anyio.Lock(fast_acquire=True)
        self._ended = anyio.Event()
        self._expires = anyio.current_time() + LEASE_SECONDS
        self._quiet_until = -math.inf
        self._was_claimed_again = False
        self.has_lapsed = False
        self.outcome: TaskUpdate | None = None

    def on_claimed_again(self) -> None:
        self._was_claimed_again = True

    async def take(self) -> None:
        await self._persist(self._renew)

    async def keep(self) -> None:
        while not self._ended.is_set():
            with anyio.move_on_after(_RENEW_EVERY):
                await self._ended.wait()
            async with self._renewing:
                if self._ended.is_set() or anyio.current_time() < self._quiet_until:
                    continue
                try:
                    await self._renew(timeout=_RENEWAL_TIMEOUT)
                except AgentError as error:
                    logger.debug("cannot renew the lease of %r: %s", self._task.task_type, error)

    def end(self) -> None:
        self._ended.set()

    async def hand_back(self) -> None:
        self.end()
        await self._renewals_so_far()
        update = requeue(self._task.workflow_instance_id, self._task.task_id, self._worker_id)
        await self._persist(partial(self._send, update))

    async def complete(self, output: dict[str, Any]) -> None:
        await self.conclude(self._update(status="COMPLETED", output_data=output))

    async def fail(self, message: str) -> None:
        # Terminal, or the server would run the tool twice more. The model sees only the output.
        await self.conclude(
            self._update(
                status="FAILED_WITH_TERMINAL_ERROR",
                output_data={"error": message},
                reason_for_incompletion=message,
            )
        )

    async def conclude(self, outcome: TaskUpdate) -> None:
        """The lease is kept until the server has the outcome, however long that takes."""
        self.outcome = outcome
        renewals = await self._persist(partial(self._send_alone, outcome))
        self.end()
        # A renewal or a claim that crossed it all the same may have undone it.
        if await self._renewals_so_far() > renewals or self._was_claimed_again:
            await self._persist(partial(self._send, outcome))

    async def _send_alone(self, outcome: TaskUpdate) -> int:
        """Send it clear of our own renewals and polls. Returns how many renewals came before."""
        async with self._renewing:
            time_left = self._expires - anyio.current_time()
            if self._renewal_is_unanswered or time_left < _QUIET + _RENEW_EVERY:
                await self._renew()  # no poll that begins after this can find the task
            if self.has_lapsed:
                with anyio.move_on_after(_POLL_PATIENCE):
                    await self._poll_returned()
            renewals, self._quiet_until = self._renewals, anyio.current_time() + _QUIET
        await self._send(outcome)
        return renewals

    async def _renewals_so_far(self) -> int:
        """Counted once the one under way has ended."""
        async with self._renewing:
            return self._renewals

    async def _renew(self, timeout: float | None = None) -> None:
        self._renewals += 1  # shows in the record, where it tells a live worker from a dead one
        renewal = self._update(
            status="IN_PROGRESS",
            output_data={"lease": self._renewals},
            callback_after_seconds=LEASE_SECONDS,
        )
        self._renewal_is_unanswered = True
        await self._send(renewal, timeout)
        self._renewal_is_unanswered = False

    def _update(self, **fields: Any) -> TaskUpdate:
        return TaskUpdate(
            workflow_instance_id=self._task.workflow_instance_id,
            task_id=self._task.task_id,
            worker_id=self._worker_id,
            **fields,
        )

    async def _send(self, update: TaskUpdate, timeout: float | None = None) -> None:
        sent_at = anyio.current_time()
        await self._engine.update(update, timeout=timeout)
        self.has_lapsed |= anyio.current_time() > self._expires
        self._expires = sent_at + LEASE_SECONDS

    async def _persist(self, attempt: Callable[[], Awaitable[T]]) -> T:
        """Outlasts any outage, since giving up would run the tool again."""
        failures = 0
        while True:
            try:
                return await attempt()
            except AgentError as error:
                if not (retry.if_transient(error) or isinstance(error, AgentAuthError)):
                    raise
                failures += 1
                level = logging.WARNING if failures == 5 else logging.DEBUG
                logger.log(level, "cannot report on %r yet: %s", self._task.task_type, error)
                delay = retry.backoff(failures, error, ceiling=_RENEW_EVERY)
            await anyio.sleep(delay)
