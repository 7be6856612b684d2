"""The `Store` on a file."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from agentkit_client._run.limits import Limits
from agentkit_client._run.supervisor import Supervisor
from agentkit_client._sqlite import agents, location, phases, runs, schema
from agentkit_client._sqlite.database import Connection, Database
from agentkit_client._sqlite.listings import Listings
from agentkit_client._sqlite.news import News
from agentkit_client._sqlite.schedules import FileSchedules
from agentkit_client._sqlite.worker import Worker
from agentkit_client.errors import AgentError, AgentNotFoundError, UnsupportedError


class SqliteStore:
    """One namespace of a SQLite file. `Store` says what its methods do."""

    def __init__(self, url: str, limits: Limits, namespace: str | None) -> None:
        database = Database(location.path_of(url), namespace or "", limits.outage_timeout)
        self._database = database
        self._worker = Worker(database, limits.max_runs)
        self._news = News(database, self._worker)
        listings = Listings(database)

        self.address = str(database.path)
        self.schedules = FileSchedules(database)
        self.now = database.now
        self.close = database.close
        self.serve = self._worker.serve
        self.stop_serving = self._worker.stop_serving
        self.watch = self._news.watch

        self.deploy = database.as_write(agents.deploy)
        self.deployed = database.as_read(agents.deployed)
        self.start = database.as_write(runs.start)
        self.record = database.as_read(runs.record)
        self.read = database.as_read(runs.progress)
        self.neglected = database.as_read(phases.neglected)
        self.post = database.as_write(runs.post)
        self.suspend = database.as_write(runs.suspend)
        self.resume = database.as_write(runs.resume)
        self.retry = database.as_write(runs.retry)

        self.runs = listings.runs
        self.pauses = listings.pauses
        self.turns = listings.turns
        self.next_turn = listings.next_turn
        self.turn_with_key = listings.turn_with_key
        self.latest_beside = listings.latest_beside
        self.conversations = listings.conversations

    async def open(self, supervisor: Supervisor) -> None:
        try:
            await self._database.open()
            self._database.closing.callback(self._worker.presence.withdraw, self._database.path)
            await self._news.open()
            await self._worker.tick()  # so the first read knows what came due while nobody was up
        except BaseException:
            await self.close()
            raise
        supervisor.spawn(self._worker.keep_time)
        supervisor.spawn(self._worker.keep_claiming)
        supervisor.spawn(self._worker.keep_previewing)

    async def skip(self, most: float) -> float:
        """For the test kit: move on to whatever is due next, by `most` seconds at most.

        It says how far that was.
        """
        times = await self._database.read(phases.next_due)
        seconds = max(min([most, *(each - self.now() for each in times)]), 0)
        self._database.skip(seconds)
        await self._worker.tick()
        return seconds

    async def problems(self) -> list[str]:
        def probe(db: Connection) -> None:
            schema.is_blank(db, db.path)
            db.execute("INSERT INTO changes (run_id) VALUES ('')")
            if not db.path.exists():
                raise location.unusable(db.path, "it was moved or deleted while in use")

        try:
            await self._database.write(probe, durable=False, urgent=False)
        except AgentError as error:
            return [str(error)]
        return []

    async def cancel(self, run_id: str, reason: str | None) -> None:
        await self._database.write(lambda db: runs.cancel(db, run_id, reason))
        self._worker.notice_loss(run_id)

    async def delete(self, run_id: str) -> None:
        with suppress(AgentNotFoundError):  # an earlier call may have got just this far
            await self._database.write(lambda db: runs.delete(db, run_id))
        await self._database.empty_log()

    async def run_task(self, call_id: str, kind: str, arguments: Mapping[str, Any]) -> Any:
        raise UnsupportedError(f"a {kind} tool needs Conductor, and {self.address} is a file")
