"""Running claimed tasks to their end."""

import asyncio
import contextlib
import logging
import uuid
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from functools import partial
from typing import Any, NamedTuple, TypeAlias, TypeVar

import anyio

from agentkit_client import _codec
from agentkit_client._conductor.store.server import Server
from agentkit_client._definition import names
from agentkit_client._definition.escaping import hide_secret_references, user_arguments
from agentkit_client._run import metrics
from agentkit_client._run.limits import Limits
from agentkit_client._run.supervisor import Supervisor, as_exception, describe
from agentkit_client._run.tool_calls import observed
from agentkit_client._run.user_code import Threads, is_from_closing, log_failure
from agentkit_client._server_loop.compiler.worker import Worker
from agentkit_client._server_loop.workers.job import Job
from agentkit_client._server_loop.workers.lease import WORKER_PREFIX, Lease
from agentkit_client._server_loop.workers.view import Lineage, Lineages, Record
from agentkit_client.errors import AgentAPIError, AgentError
from agentkit_client.wire._tasks import Task, TaskUpdate

logger = logging.getLogger("agentkit_client.workers")

T = TypeVar("T")
Report: TypeAlias = Callable[[], Awaitable[None]]

_FINAL_REPORT_TIMEOUT = 5.0  # for reporting to a server that is down while we close
_KEEP_OUTCOME = 15.0  # ample for the polls that are under way to return
_KEEP_LATE_OUTCOME = 600.0  # ample for a lost claim to be found and offered again
_LEFT_TO_OTHERS = 1  # seconds before another agent's task is offered again
_CANCELLED = ("TERMINATED", "TIMED_OUT")
_STATUS_TIMEOUT = 3.0  # the next renewal asks again
_SIGN_OF_LIFE = 5.0  # for two renewals, and well within the time after which a claim is an orphan


class Service(NamedTuple):
    """The server routes by a task's name alone, which any agent's tool may have.

    Attributes:
        agent: The name of its workflow.
        secrets: The names of those that the worker may be given.
    """

    worker: Worker
    agent: str
    secrets: frozenset[str]
    deps: object


class Runner:
    """Leases each task, runs its worker once and reports the outcome."""

    def __init__(self, server: Server, supervisor: Supervisor, limits: Limits) -> None:
        self.worker_id = WORKER_PREFIX + uuid.uuid4().hex[:12]
        self._server = server
        self._lineages = Lineages(server.engine, limits.stall_after)
        self._supervisor = supervisor
        self._capacity = limits.max_tool_calls
        self._threads = Threads(limits.max_threads, supervisor)
        self._jobs: dict[str, tuple[Job, Lease]] = {}
        self._outcomes: dict[str, TaskUpdate] = {}
        self._reports: set[anyio.CancelScope] = set()
        self._out_of_grace = False
        self._job_ended = anyio.Event()
        self._draining = anyio.Event()

    @property
    def running(self) -> int:
        return len(self._jobs)

    @property
    def room(self) -> int:
        return self._capacity - len(self._jobs)

    def holds(self, task_id: str) -> bool:
        return task_id in self._jobs

    async def wait_for_room(self) -> None:
        while self.room <= 0:
            await self._job_ended.wait()

    def accept(
        self, task: Task, services: Sequence[Service], poll_returned: Callable[[], Awaitable[None]]
    ) -> None:
        """Run `task`, or hand it back if none of the services is for its agent.

        A task comes twice if an outage outlasts its lease, or if a busy server takes it for lost.
        """
        if self.holds(task.task_id):
            _, lease = self._jobs[task.task_id]
            lease.state.on_claimed_again()
            return
        job = Job(task, self._threads)
        lease = Lease(self._server.engine, task, self.worker_id, poll_returned)
        self._jobs[task.task_id] = job, lease
        self._supervisor.spawn(partial(self._run_and_report, job, lease, services))

    async def drain(self, grace: anyio.CancelScope) -> None:
        """Wait for the jobs; those that outlast the grace are cancelled and handed back."""
        self._draining.set()
        with grace:
            await self._wait_until_idle()
        self._out_of_grace = True
        for job, _ in self._jobs.values():
            job.interrupt()
        for report in self._reports:
            report.deadline = anyio.current_time() + _FINAL_REPORT_TIMEOUT
        await self._wait_until_idle()
        self._outcomes.clear()

    async def _wait_until_idle(self) -> None:
        while self._jobs:
            await self._job_ended.wait()

    async def _run_and_report(self, job: Job, lease: Lease, services: Sequence[Service]) -> None:
        task = lease.task
        try:
            if report := await self._attend(job, lease, services):
                await self._report(report)
        except AgentError as error:
            logger.warning("cannot report on %r: %s", task.task_type, error)
            if isinstance(error, AgentAPIError) and error.status != 404:
                # Refused, perhaps for its size. Left alone, the tool would run again and again.
                with contextlib.suppress(AgentError):
                    await self._report(partial(_report_refusal, lease, error))
        finally:
            job.end()
            lease.end()
            if lease.state.has_lapsed:
                metrics.on_lease_lost(task.task_type)
            self._remember(lease)
            del self._jobs[task.task_id]
            self._job_ended.set()
            self._job_ended = anyio.Event()

    async def _attend(self, job: Job, lease: Lease, services: Sequence[Service]) -> Report | None:
        if outcome := self._outcomes.get(lease.task.task_id):
            return partial(lease.conclude, outcome)
        if not services:
            return lease.hand_back
        lineage = None
        with contextlib.suppress(AgentError):
            lineage = await self._report(partial(self._lineages.of, job.execution_id))
        if not (lineage and (service := _service_for(lineage, services))):
            return partial(lease.hand_back, delay=_LEFT_TO_OTHERS)
        if lease.may_have_a_holder and await self._is_held(lease):
            return None
        if lease.may_have_a_holder and self._draining.is_set():
            return lease.hand_back
        self._supervisor.spawn(partial(self._keep, job, lease))
        await self._report(lease.take)
        return await self._work(service, lineage, job, lease)

    async def _is_held(self, lease: Lease) -> bool:
        """Whether the process that had the task before us gives a sign of life."""
        with anyio.move_on_after(_SIGN_OF_LIFE):
            await self._draining.wait()
        return bool(await self._report(lease.is_contested))

    def _remember(self, lease: Lease) -> None:
        """A poll that crossed the outcome brings the task back, and must not run it again."""
        if outcome := lease.outcome:
            self._outcomes[outcome.task_id] = outcome
            keep = _KEEP_LATE_OUTCOME if lease.state.has_lapsed else _KEEP_OUTCOME
            asyncio.get_running_loop().call_later(keep, self._outcomes.pop, outcome.task_id, None)

    async def _keep(self, job: Job, lease: Lease) -> None:
        """Each renewal has a task of its own, so that one with no reply holds up no other."""
        while await lease.lasts_another_round() and self._supervisor.takes_work:
            self._supervisor.spawn(partial(self._renew, job, lease))

    async def _renew(self, job: Job, lease: Lease) -> None:
        """Renew the lease, and interrupt the job if its run is cancelled.

        The reply to a renewal does not say so, and one that crosses the cancellation even puts the
        task back as it was. Only the execution's own status is sure to show it.
        """
        if await lease.renew_if_due() and lease.outcome is None:
            with contextlib.suppress(AgentError), anyio.move_on_after(_STATUS_TIMEOUT):
                if await self._server.engine.bare_status(job.execution_id) in _CANCELLED:
                    job.interrupt()

    async def _work(self, service: Service, lineage: Lineage, job: Job, lease: Lease) -> Report:
        """Run the worker, and say what to report. A call that we cut short has no outcome."""
        worker = service.worker
        # The server sends the secrets of every agent that has a tool of this name.
        job.credentials = {k: v for k, v in job.credentials.items() if k in service.secrets}
        record = Record(self._server, job, lineage, service.deps)
        observing: AbstractContextManager[dict[str, Any]] = contextlib.nullcontext({})
        if not names.is_added(worker.name):
            observing = observed(
                worker.name,
                user_arguments(job.input),
                run_id=lineage[-1].id,
                call_id=job.call_id,
                waited_ms=lease.task.queue_wait_time,
            )
        try:
            with job.scope:
                await self._lineages.until_recorded(lineage)
                with observing as output:
                    output.update(await worker.handle(job, record))
                return partial(lease.complete, output)
            return lease.hand_back
        except BaseException as raised:
            error = await as_exception(raised)
            if self._supervisor.is_closing and is_from_closing(error):
                return lease.hand_back
            # Our own refusals, such as of a model's bad arguments, are no fault of the application.
            level = logging.WARNING if error is job.user_error else logging.INFO
            log_failure(repr(worker.name), job.call_id, error, level)
            return partial(lease.fail, describe(error))

    async def _report(self, send: Callable[[], Awaitable[T]]) -> T | None:
        with anyio.move_on_after(_FINAL_REPORT_TIMEOUT if self._out_of_grace else None) as scope:
            self._reports.add(scope)
            try:
                return await send()
            finally:
                self._reports.remove(scope)
        return None


def _service_for(lineage: Lineage, services: Iterable[Service]) -> Service | None:
    """The first whose agent the run is of."""
    agent = names.owner_of(lineage[-1].workflow_name)
    return next((each for each in services if names.owner_of(each.agent) == agent), None)


async def _report_refusal(lease: Lease, error: AgentError) -> None:
    """A model that is told that an action failed may ask for it again."""
    has_acted = lease.outcome and lease.outcome.status == "COMPLETED"
    if has_acted and not names.is_added(lease.task.task_type):
        why = hide_secret_references(f"the server refused it: {error}")
        await lease.complete({"result": _codec.unsent(why)})
    else:
        await lease.fail(f"its result was refused: {error}")
