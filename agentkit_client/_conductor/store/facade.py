"""The `Store` protocol, in terms of the modules beside this one."""

import contextlib
import uuid
from collections.abc import AsyncGenerator, Callable, Mapping
from typing import Any

from agentkit_client._conductor.client import AgentClient
from agentkit_client._conductor.namespace import Namespace
from agentkit_client._conductor.runs import find_runs
from agentkit_client._conductor.store import server_tasks, shape, starts
from agentkit_client._conductor.store.catalog import Catalog
from agentkit_client._conductor.store.execution import Execution
from agentkit_client._conductor.store.inbox import Inbox
from agentkit_client._conductor.store.packing import shown, unpack
from agentkit_client._conductor.store.polling import Taker, queue_name
from agentkit_client._conductor.store.records import Records
from agentkit_client._conductor.store.run import Page, Runs
from agentkit_client._conductor.store.schedules import ConductorSchedules
from agentkit_client._conductor.store.server import Server, found, unless_conflict
from agentkit_client._conductor.store.serving import Serving
from agentkit_client._conductor.store.turns import Turns
from agentkit_client._conductor.store.version_numbers import VersionNumbers
from agentkit_client._definition import names
from agentkit_client._engine.store import (
    Definition,
    Deployed,
    Lease,
    Letter,
    NewRun,
    Progress,
    Queue,
    RunRecord,
    Stop,
)
from agentkit_client._run.limits import Limits
from agentkit_client._run.listings import RunFilter, RunSummary
from agentkit_client._run.supervisor import Supervisor
from agentkit_client.errors import AgentError, AgentNotFoundError, UnsupportedError
from agentkit_client.results import Status

_RETRY_ATTEMPTS = 5
_LONGEST_REASON = 500  # it goes in a URL


class ConductorStore:
    """One namespace of a server. Whoever gives it `client` opens and closes that."""

    def __init__(self, client: AgentClient, limits: Limits, namespace: str | None) -> None:
        self.address = client.url
        self._limits = limits
        self._namespace = Namespace(namespace)
        self._server = server = Server(client)
        self._catalog = Catalog(server, self._namespace)
        self._numbers = VersionNumbers(server, self._catalog)
        records = Records(server, self._catalog)
        self._runs = Runs(server, records)
        self._turns = Turns(server, records, self._namespace)
        self.schedules = ConductorSchedules(server, self._catalog, self._namespace, self.start)
        self.now = server.clock.now
        self.deployed = self._catalog.deployed
        self.pauses = Inbox(server, self._runs, self._namespace).pauses
        self.turn_with_key = self._turns.with_key
        self.conversations = self._turns.conversations

    async def open(self, supervisor: Supervisor) -> None:
        self._serving = Serving(self._server, supervisor, self._limits, self._runs, self.schedules)
        self._watches = self._serving.watches

    async def stop_serving(self) -> None:
        await self._serving.stop()

    async def close(self) -> None:
        self._watches.close()

    async def problems(self) -> list[str]:
        queues = self._serving.polls.queues.values()
        refused = [
            f"polls of {each.name!r} are refused: {each.refusal}" for each in queues if each.refusal
        ]
        try:
            await self._server.engine.queue_sizes([shape.ASK_NAME])
        except AgentError as error:
            return [*refused, f"the server cannot be used: {error}"]
        return [*refused, *filter(None, [self._server.engine.outages.ongoing()])]

    async def deploy(self, definition: Definition) -> Deployed:
        return await self._catalog.deploy(definition, self._numbers.reserve)

    async def start(self, new: NewRun) -> tuple[str, bool]:
        if new.start.turn:
            await self._turns.note_key(new.definition.name, new.start.turn)
        started = await starts.start(self._server, self._catalog, self._namespace, new)
        self._serving.polls.prompt(queue_name(*self._place_of(new.queue)))
        return started

    async def record(self, run_id: str) -> RunRecord | None:
        execution = await self._execution(run_id, tasks=False)
        is_ours = execution.workflow_definition.packed is not None
        return starts.record_of(execution) if is_ours else None

    async def read(self, run_id: str, since: int = 0) -> Progress:
        execution = await self._execution(run_id)
        run, before = self._runs.of(execution), execution
        if (execution := await run.mend(execution)) is not before:
            self._serving.on_moved(execution, run)
        is_open, lease = not execution.status.ended, self._serving.leases.get(run.id)
        is_known = is_open and (self._watches.was_just_checked(run.id) or lease is not None)
        count = max(execution.pages, lease.pages if lease and is_open else 0)
        await run.journal.catch_up(count, beyond=not (is_known or execution.counts_every_page))
        if execution.status is Status.COMPLETED and (loss := run.loss(execution)):
            raise AgentNotFoundError(loss, status=404)
        letters = run.mail.letters
        phase = execution.phase(letters, self.now())
        self._watches.on_seen(execution, phase)
        packed = execution.step.note.preview if execution.step and phase == "held" else None
        preview = unpack(packed, bytes) if packed else None
        return Progress(
            status=execution.status,
            phase=phase,
            reason=run.reason(execution),
            entries=run.entries(since),
            mail=letters,
            created_at=execution.create_time / 1000,
            preview=lease.shown_preview() if lease and phase == "held" else preview,
        )

    def watch(self, run_id: str, on_change: Callable[[], None], *, closely: bool) -> Stop:
        return self._watches.add(run_id, on_change, closely=closely)

    def serve(
        self,
        queue: Queue,
        on_lease: Callable[[Lease], None],
        on_refusal: Callable[[AgentError], None],
    ) -> Stop:
        return self._serving.polls.serve(*self._place_of(queue), Taker(on_lease, on_refusal))

    async def neglected(self, agent: str, seconds: float) -> list[Queue]:
        """Only a poll tells a task that is due from one that is held, so we take one and see."""
        task_type, queues = self._place_of(Queue(agent))[0], []
        for name, size in (await self._server.get("/tasks/queue/all", dict[str, int])).items():
            domain, _, kind = name.rpartition(":")
            if size and kind == task_type:
                for task in await self._server.poll(task_type, domain or None):
                    await self._server.hand_back(task)
                    if self.now() - task.due >= seconds:
                        queues.append(starts.queue_of(agent, domain))
        return queues

    async def post(self, run_id: str, letter: Letter) -> Letter | None:
        execution = await self._execution(run_id)
        run = self._runs.of(execution)
        execution = await run.mend(execution) if execution.was_dropped else execution
        await run.mail.catch_up(execution)
        if execution.status.ended:
            return letter.kept_in(run.mail.letters)
        async with run.minding_deletion():
            kept = await run.mail.add(letter)
            await run.mail.ring(execution)
            await self._settle(run.id)
        return kept

    async def cancel(self, run_id: str, reason: str | None) -> None:
        if not (await self._execution(run_id, tasks=False)).status.ended:
            with unless_conflict():
                await self._server.client.cancel_agent(run_id, shown(reason or "", _LONGEST_REASON))
        await self._settle(run_id)

    async def suspend(self, run_id: str) -> None:
        await self._execution(run_id, tasks=False)
        with unless_conflict():
            await self._server.client.pause_agent(run_id)
        await self._settle(run_id)

    async def resume(self, run_id: str) -> None:
        if (await self._execution(run_id, tasks=False)).status is Status.PAUSED:
            await self._server.resume(run_id)
        await self._settle(run_id)

    async def retry(self, run_id: str) -> None:
        execution = await self._execution(run_id)
        if not execution.status.ended or execution.status is Status.COMPLETED:
            raise UnsupportedError(f"run {run_id} is {execution.status}, so it cannot be retried")
        run = self._runs.of(execution)
        await run.journal.catch_up(execution.pages, beyond=True)
        if loss := run.loss(execution, of_mail=False):
            raise UnsupportedError(loss)
        # A blank page ends the last rest or ending, and shuts out the last holder.
        while not await run.journal.claim(len(run.journal), Page(writer=uuid.uuid4().hex)):
            pass
        await self._server.decide(run.id)  # it cancels a task that a renewal has reopened
        for _ in range(_RETRY_ATTEMPTS):
            with contextlib.suppress(AgentNotFoundError):  # the answer if it is running again
                await self._server.send("POST", f"/agent/executions/{run.id}/retry")
            # A retry takes no lock. If the sweeper looks in the middle, it ends the run once more.
            await self._server.decide(run.id)
            execution = await self._server.execution(run.id)
            await run.journal.catch_up(execution.pages, beyond=execution.status.ended)
            if not execution.status.ended or run.journal.items[-1].value.ending:
                break
        for wait in execution.waits:
            if wait.is_open:
                await run.wake(wait)
        await self._settle(run.id)

    async def delete(self, run_id: str) -> None:
        if (execution := await found(self._execution(run_id))) is None:
            return
        if not execution.status.ended:
            raise UnsupportedError(f"run {run_id} is still open: cancel it before you delete it")
        await self._turns.keep_place_of(execution)
        if execution.workflow_definition.packed is not None:
            await server_tasks.remove(self._server, self._namespace, self._runs, execution)
        await self._runs.remove(execution)
        self._watches.tell(run_id)

    def runs(self, wanted: RunFilter) -> AsyncGenerator[RunSummary, None]:
        return find_runs(self._server.transport, wanted, self._namespace)

    async def turns(
        self, agent: str, conversation_id: str, *, before: int | None, limit: int
    ) -> list[tuple[int, str]]:
        prefix = names.conversation_prefix(conversation_id)
        return await self._turns.latest(agent, prefix, before=before, limit=limit)

    async def next_turn(self, agent: str, conversation_id: str) -> int:
        return await self._turns.next_number(agent, names.conversation_prefix(conversation_id))

    async def latest_beside(self, run_id: str) -> str:
        return await self._turns.latest_beside(await self._execution(run_id, tasks=False))

    async def run_task(self, call_id: str, kind: str, arguments: Mapping[str, Any]) -> Any:
        key = self._namespace.qualify(call_id)
        return await server_tasks.run_task(self._server, self._catalog, key, kind, arguments)

    async def _execution(self, run_id: str, *, tasks: bool = True) -> Execution:
        execution = await self._server.execution(run_id, tasks=tasks)
        if self._namespace.own(execution.workflow_definition.name) is None:
            raise AgentNotFoundError(f"run {run_id} belongs to another namespace", status=404)
        return execution

    async def _settle(self, run_id: str) -> None:
        """After a change of ours: take any step that is due, and tell those who wait here."""
        execution = await self._server.execution(run_id)
        if execution.workflow_definition.packed is not None:
            run = self._runs.of(execution)
            self._serving.on_moved(await run.mend(execution), run)

    def _place_of(self, queue: Queue) -> tuple[str, str | None]:
        return shape.task_type(self._namespace.qualify(queue.agent)), starts.domain_of(queue)
