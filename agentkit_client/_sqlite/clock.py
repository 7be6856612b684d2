"""What time alone brings about. Every process that has the file open helps with it."""

from contextlib import suppress
from functools import partial

import anyio

from agentkit_client._sqlite import phases, presence, schedules
from agentkit_client._sqlite.connection import SKIPPED, Connection
from agentkit_client._sqlite.worker import Worker
from agentkit_client.errors import AgentConnectionError

_ROUND_SECONDS = 0.5


class Clock:
    """Wakes runs, times them out, frees those of dead workers, and starts those of schedules."""

    def __init__(self, worker: Worker) -> None:
        self._worker = worker
        self._database = worker.database

    async def keep_time(self) -> None:
        while True:
            self._worker.alarm.clear()
            wait = await self.tick()
            with anyio.move_on_after(wait):
                await self._worker.alarm.wait()

    async def tick(self) -> float:
        """Do what is due, and give the seconds until the next round. Only work takes the lock."""
        agents = {queue.agent for queue in self._worker.served if queue.label is None}
        with suppress(AgentConnectionError):  # it is still due in the next round
            await self._worker.check_leases()
            dead, times = await self._database.read(partial(self._survey, agents))
            wait = min([_ROUND_SECONDS, *(each - self._database.now() for each in times)])
            if dead or wait <= 0:
                await self._database.write(partial(self._act, agents, dead))
            return max(wait, 0)
        return _ROUND_SECONDS

    async def skip(self, most: float) -> float:
        """Move on to whatever is due next, by `most` seconds at most, and say how far that was."""
        times = await self._database.read(phases.next_due)
        seconds = max(min([most, *(each - self._database.now() for each in times)]), 0)
        SKIPPED[self._database.path] += seconds
        await self.tick()
        return seconds

    def _survey(self, agents: set[str], db: Connection) -> tuple[list[str], list[float]]:
        dead = self._worker.presence.dead_workers(db, self._database.path)
        return dead, phases.next_due(db) + schedules.next_due(db, self._worker.namespace, agents)

    def _act(self, agents: set[str], dead: list[str], db: Connection) -> None:
        for worker in dead:
            for n in phases.held_by(db, worker).values():
                phases.queue(db, n)
            presence.forget(db, self._database.path, worker)
        phases.move_due(db)
        schedules.start_due(db, self._worker.namespace, agents)
