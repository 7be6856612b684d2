"""Holding a claimed task, and reporting on it.

A claim alone lasts an hour, however dead its worker. So each is turned at once into a short
lease: the task is requeued with a delay, and that is repeated for as long as it runs.

The server rewrites a task's whole record without a lock. A renewal or a poll that crosses the
outcome can thus reopen the task, which is then offered again. The server goes on with a request
that its client has given up on, so a slow renewal is waited for and not abandoned.
"""

import itertools
import logging
import math
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, TypeVar

import anyio

from agentkit_client._conductor.engine_api import EngineApi
from agentkit_client._definition.escaping import hide_secret_references
from agentkit_client._transport import retry
from agentkit_client.errors import AgentAuthError, AgentError
from agentkit_client.wire._tasks import Task, TaskUpdate

logger = logging.getLogger("agentkit_client.workers")

WORKER_PREFIX = "agentkit-client-"
LEASE_SECONDS = 10
RENEW_EVERY = 2.0
_QUIET = 4.0  # how long renewals keep out of an outcome's way
_OVERDUE = 3.0  # a renewal that has been under way this long may be lost
_LONG_OVERDUE = 5.0  # the same while an outcome waits for a moment with none under way
_RENEWAL_TIMEOUT = 15.0  # a node that has just started can need ten seconds
_POLL_PATIENCE = 3.0  # how long an outcome keeps out of a poll's way

T = TypeVar("T")


def requeue(execution_id: str, task_id: str, worker_id: str, delay: int = 0) -> TaskUpdate:
    """The update that offers a task to any worker."""
    return TaskUpdate(
        workflow_instance_id=execution_id,
        task_id=task_id,
        worker_id=worker_id,
        status="IN_PROGRESS",
        output_data={},
        callback_after_seconds=delay,
    )


class LeaseState:
    """Keeps renewals from crossing the outcome, and tells when something may have crossed it.

    It does no I/O and reads no clock.

    Attributes:
        has_lapsed: Whether the server may at some time have offered the task again.
    """

    def __init__(self, claimed_at: float) -> None:
        self.has_lapsed = False
        self._expires = claimed_at + LEASE_SECONDS
        self._quiet_until = -math.inf
        self._renewals = 0
        self._renewals_before_outcome = 0
        self._renewal_is_unanswered = False
        self._was_claimed_again = False
        self._outcome_waits = False

    def may_renew(self, now: float, under_way_for: float = math.inf) -> bool:
        """`under_way_for` is the age of the youngest renewal that has yet to return."""
        overdue = _LONG_OVERDUE if self._outcome_waits else _OVERDUE
        return now >= self._quiet_until and under_way_for >= overdue

    def must_renew_before_outcome(self, now: float) -> bool:
        """The lease has to be certain, and to outlast the quiet that follows the outcome."""
        return self._renewal_is_unanswered or self._expires - now < _QUIET + RENEW_EVERY

    @property
    def outcome_may_be_undone(self) -> bool:
        """Whether a renewal or a second claim may have overwritten the outcome last sent."""
        return self._renewals > self._renewals_before_outcome or self._was_claimed_again

    def on_renewal_sent(self) -> int:
        """Returns the renewal's number."""
        self._renewals += 1
        self._renewal_is_unanswered = True
        return self._renewals

    def on_outcome_ready(self) -> None:
        self._outcome_waits = True

    def on_outcome_sent(self, now: float, renewals_under_way: int = 0) -> None:
        self._renewals_before_outcome = self._renewals - renewals_under_way
        self._quiet_until = now + _QUIET

    def on_accepted(self, sent_at: float, now: float) -> None:
        """The server took an update at some time between the two, so assume the worse of each."""
        self.has_lapsed |= now > self._expires
        self._expires = max(self._expires, sent_at + LEASE_SECONDS)
        self._renewal_is_unanswered = False

    def on_claimed_again(self) -> None:
        self._was_claimed_again = True


class Lease:
    """The I/O around a `LeaseState`. `renew_if_due` is awaited beside the other methods."""

    def __init__(
        self,
        engine: EngineApi,
        task: Task,
        worker_id: str,
        poll_returned: Callable[[], Awaitable[None]],
    ) -> None:
        self.task = task
        self._engine = engine
        self._worker_id = worker_id
        self._poll_returned = poll_returned
        self._renewals: dict[anyio.Event, float] = {}  # those under way, and when each was sent
        self._ended = anyio.Event()
        self.state = LeaseState(anyio.current_time())
        self.outcome: TaskUpdate | None = None

    @property
    def may_have_a_holder(self) -> bool:
        """A busy server also offers a task whose worker is alive."""
        return self.task.poll_count > 1

    async def is_contested(self) -> bool:
        """Whether another's renewal or outcome has changed the task since our poll."""
        task = await self._persist(partial(self._engine.task, self.task.task_id))
        return (task.status, task.worker_id) != ("IN_PROGRESS", self._worker_id)

    async def take(self) -> None:
        await self._persist(self._renew)

    async def lasts_another_round(self) -> bool:
        with anyio.move_on_after(RENEW_EVERY):
            await self._ended.wait()
        return not self._ended.is_set()

    async def renew_if_due(self) -> bool:
        """True if the server accepted a renewal."""
        now = anyio.current_time()
        under_way_for = now - max(self._renewals.values(), default=-math.inf)
        if self._ended.is_set() or not self.state.may_renew(now, under_way_for):
            return False
        try:
            await self._renew()
        except AgentError as error:
            logger.debug("cannot renew the lease of %r: %s", self.task.task_type, error)
            return False
        return True

    def end(self) -> None:
        self._ended.set()

    async def hand_back(self, delay: int = 0) -> None:
        self.end()
        await self._renewals_returned()
        update = requeue(self.task.workflow_instance_id, self.task.task_id, self._worker_id, delay)
        await self._persist(partial(self._send, update))

    async def complete(self, output: dict[str, Any]) -> None:
        await self.conclude(self._update(status="COMPLETED", output_data=output))

    async def fail(self, message: str) -> None:
        # Terminal, or the server would run the tool twice more. The model sees only the output.
        message = hide_secret_references(message)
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
        await self._persist(partial(self._send_alone, outcome))
        self.end()
        await self._renewals_returned()
        if self.state.outcome_may_be_undone:
            await self._persist(partial(self._send, outcome))

    async def _send_alone(self, outcome: TaskUpdate) -> None:
        """Send it clear of our own renewals and polls."""
        self.state.on_outcome_ready()
        await self._renewals_returned()
        if self.state.must_renew_before_outcome(anyio.current_time()):
            await self._renew()  # no poll that begins after this can find the task
        if self.state.has_lapsed:
            with anyio.move_on_after(_POLL_PATIENCE):
                await self._poll_returned()
        await self._renewals_returned()
        self.state.on_outcome_sent(anyio.current_time(), len(self._renewals))
        await self._send(outcome)

    async def _renewals_returned(self) -> None:
        """On a very slow server they may overlap for ever, so the wait is limited."""
        if self._renewals:
            with anyio.move_on_after(_RENEWAL_TIMEOUT):
                while self._renewals:
                    await next(iter(self._renewals)).wait()

    async def _renew(self) -> None:
        # The count shows in the record, where it tells a live worker from a dead one.
        renewal = self._update(
            status="IN_PROGRESS",
            output_data={"lease": self.state.on_renewal_sent()},
            callback_after_seconds=LEASE_SECONDS,
        )
        self._renewals[returned := anyio.Event()] = anyio.current_time()
        try:
            await self._send(renewal, _RENEWAL_TIMEOUT)
        finally:
            del self._renewals[returned]
            returned.set()

    def _update(self, **fields: Any) -> TaskUpdate:
        return TaskUpdate(
            workflow_instance_id=self.task.workflow_instance_id,
            task_id=self.task.task_id,
            worker_id=self._worker_id,
            **fields,
        )

    async def _send(self, update: TaskUpdate, timeout: float | None = None) -> None:
        sent_at = anyio.current_time()
        with self._engine.outages.watching("report on tool calls"):
            await self._engine.update(update, timeout=timeout)
        self.state.on_accepted(sent_at, anyio.current_time())

    async def _persist(self, attempt: Callable[[], Awaitable[T]]) -> T:
        """Outlasts any outage, since giving up would run the tool again."""
        refusals = itertools.count(1)

        def may_pass(error: AgentError) -> bool:
            if isinstance(error, AgentAuthError) and next(refusals) == 5:
                logger.warning("cannot report on %r yet: %s", self.task.task_type, error)
            return retry.if_transient(error) or isinstance(error, AgentAuthError)

        return await retry.persisting(attempt, may_pass)
