"""The `Store` on a file."""

from collections.abc import AsyncGenerator, Callable, Mapping
from contextlib import suppress
from typing import Any, TypeVar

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
from agentkit_client._sqlite import agents, location, phases, runs, schema
from agentkit_client._sqlite.clock import Clock
from agentkit_client._sqlite.connection import Connection
from agentkit_client._sqlite.database import Database
from agentkit_client._sqlite.listings import Listings
from agentkit_client._sqlite.news import News
from agentkit_client._sqlite.runs import Run
from agentkit_client._sqlite.schedules import FileSchedules
from agentkit_client._sqlite.worker import Worker
from agentkit_client.errors import AgentError, AgentNotFoundError, UnsupportedError
from agentkit_client.results import Pause, Status

T = TypeVar("T")


class SqliteStore:
    """One namespace of a SQLite file. `Store` says what its methods do."""

    def __init__(self, url: str, limits: Limits, namespace: str | None) -> None:
        self._namespace = namespace or ""
        self._database = Database(location.path_of(url), limits.outage_timeout)
        self._worker = Worker(self._database, self._namespace, limits.max_runs)
        self._news = News(self._database, self._namespace, self._worker.presence.id)
        self._clock = Clock(self._worker)
        self._listings = Listings(self._database, self._namespace)
        self.address = str(self._database.path)
        self.schedules = FileSchedules(self._database, self._namespace)

    async def open(self, supervisor: Supervisor) -> None:
        try:
            await self._database.open()
            self._database.closing.callback(self._worker.presence.withdraw, self._database.path)
            await self._news.open(self._worker.notice)
            await (
                self._clock.tick()
            )  # so that the first read knows what came due while nobody was up
        except BaseException:
            await self.close()
            raise
        supervisor.spawn(self._clock.keep_time)
        supervisor.spawn(self._worker.keep_claiming)
        supervisor.spawn(self._worker.keep_previewing)

    async def stop_serving(self) -> None:
        await self._worker.stop_serving()

    async def close(self) -> None:
        await self._database.close()

    def now(self) -> float:
        return self._database.now()

    async def skip(self, most: float) -> float:
        """For the test kit."""
        return await self._clock.skip(most)

    async def problems(self) -> list[str]:
        def probe(db: Connection) -> None:
            schema.is_blank(db, self._database.path)
            db.execute("INSERT INTO changes (run_id) VALUES ('')")
            if not self._database.path.exists():
                raise location.unusable(self._database.path, "it was moved or deleted while in use")

        try:
            await self._database.write(probe, durable=False, urgent=False)
        except AgentError as error:
            return [str(error)]
        return []

    async def deploy(self, definition: Definition) -> Deployed:
        return await self._database.write(lambda db: agents.deploy(db, self._namespace, definition))

    async def deployed(self, name: str, version: int | None = None) -> Deployed:
        namespace = self._namespace
        return await self._database.read(lambda db: agents.deployed(db, namespace, name, version))

    async def start(self, new: NewRun) -> tuple[str, bool]:
        return await self._database.write(lambda db: runs.start(db, self._namespace, new))

    async def record(self, run_id: str) -> RunRecord:
        return await self._inspect(run_id, lambda db, run: runs.record(db, run.n))

    async def read(self, run_id: str, since: int = 0) -> Progress:
        return await self._inspect(run_id, lambda db, run: runs.progress(db, run, since))

    def watch(self, run_id: str, on_change: Callable[[], None], *, closely: bool) -> Stop:
        return self._news.watch(run_id, on_change, closely=closely)

    def serve(
        self,
        queue: Queue,
        on_lease: Callable[[Lease], None],
        on_refusal: Callable[[AgentError], None],
    ) -> Stop:
        return self._worker.serve(queue, on_lease)

    async def neglected(self, agent: str, seconds: float) -> list[Queue]:
        namespace = self._namespace
        return await self._database.read(lambda db: phases.neglected(db, namespace, agent, seconds))

    async def post(self, run_id: str, letter: Letter) -> Letter | None:
        return await self._change(run_id, lambda db, run: runs.post(db, run, letter))

    async def cancel(self, run_id: str, reason: str | None) -> None:
        await self._change(run_id, lambda db, run: runs.cancel(db, run, reason))
        for lease in self._worker.leases_of(run_id):
            lease.notice_loss()

    async def suspend(self, run_id: str) -> None:
        await self._change(run_id, lambda db, run: runs.set_status(db, run, Status.PAUSED))

    async def resume(self, run_id: str) -> None:
        await self._change(run_id, lambda db, run: runs.set_status(db, run, Status.RUNNING))

    async def retry(self, run_id: str) -> None:
        await self._change(run_id, runs.retry)

    async def delete(self, run_id: str) -> None:
        with suppress(AgentNotFoundError):  # an earlier call may have got just this far
            await self._change(run_id, runs.delete)
        await self._database.empty_log()

    def runs(self, wanted: RunFilter) -> AsyncGenerator[RunSummary, None]:
        return self._listings.runs(wanted)

    def pauses(self, agent: str | None) -> AsyncGenerator[Pause, None]:
        return self._listings.pauses(agent)

    async def turns(
        self, agent: str, conversation_id: str, *, before: int | None, limit: int
    ) -> list[tuple[int, str]]:
        return await self._listings.turns(agent, conversation_id, before, limit)

    async def next_turn(self, agent: str, conversation_id: str) -> int:
        latest = await self.turns(agent, conversation_id, before=None, limit=1)
        return latest[0][0] + 1 if latest else 1

    async def turn_with_key(self, agent: str, conversation_id: str, key: str) -> str | None:
        return await self._listings.with_key(agent, runs.turn_key(conversation_id, key))

    async def latest_beside(self, run_id: str) -> str:
        return await self._listings.latest_beside(run_id)

    def conversations(self, agent: str, prefix: str) -> AsyncGenerator[str, None]:
        return self._listings.conversations(agent, prefix)

    async def run_task(self, call_id: str, kind: str, arguments: Mapping[str, Any]) -> Any:
        raise UnsupportedError(f"a {kind} tool needs Conductor, and {self.address} is a file")

    async def _inspect(self, run_id: str, job: Callable[[Connection, Run], T]) -> T:
        namespace = self._namespace
        return await self._database.read(lambda db: job(db, runs.find(db, namespace, run_id)))

    async def _change(self, run_id: str, job: Callable[[Connection, Run], T]) -> T:
        namespace = self._namespace
        return await self._database.write(lambda db: job(db, runs.find(db, namespace, run_id)))
