"""What a process does in the background: taking the runs of its queues, and keeping time."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import anyio

from agentkit_client._engine.store import Lease, Queue, Stop
from agentkit_client._sqlite import phases, presence, runs, schedules
from agentkit_client._sqlite.database import Connection, Database
from agentkit_client._sqlite.lease import Claim, FileLease
from agentkit_client.errors import AgentConnectionError, AgentError

_CLAIMS_AT_ONCE = 32  # a backlog is shared with the other processes
_PREVIEW_SECONDS = 0.02
_RETRY_SECONDS = 0.25
_ROUND_SECONDS = 0.5


class Worker:
    """One store object's part in running the file's runs.

    Attributes:
        alarm: Set when a run has been put aside until some time, which may be soon.
    """

    def __init__(self, database: Database, max_runs: int) -> None:
        self.database = database
        self.presence = presence.Presence()
        self.alarm = asyncio.Event()
        self._served: dict[Queue, Callable[[Lease], None]] = {}
        self._max_runs = max_runs
        self._promising: dict[Queue, None] = {}  # those that may hold a run, in turn
        self._leases: dict[str, FileLease] = {}
        self._previews: dict[FileLease, Callable[[], bytes]] = {}
        self._may_claim = asyncio.Event()
        self._has_previews = asyncio.Event()
        self._claiming = asyncio.Lock()  # while it is free, `_leases` has all that was claimed
        self._stopped = False

    def serve(
        self,
        queue: Queue,
        on_lease: Callable[[Lease], None],
        on_refusal: Callable[[AgentError], None],
    ) -> Stop:
        def stop() -> None:
            if self._served.get(queue) is on_lease:
                del self._served[queue]
                self._promising.pop(queue, None)

        if not self._stopped:
            self._served[queue] = on_lease
            self.notice(queue)
        return stop

    async def stop_serving(self) -> None:
        self._stopped = True
        self._served.clear()
        self._promising.clear()
        with anyio.move_on_after(3):  # what is left is freed with the worker's lock
            async with self._claiming:
                pass

    def notice(self, queue: Queue | None) -> None:
        """A run was put in that queue, or with `None` in any."""
        if queue is None or queue in self._served:
            self._promising |= dict.fromkeys([queue] if queue else self._served)
            self._may_claim.set()

    def forget(self, lease: FileLease) -> None:
        self._leases.pop(lease.token, None)
        self._previews.pop(lease, None)
        if self._promising:
            self._may_claim.set()

    def show(self, lease: FileLease, render: Callable[[], bytes]) -> None:
        self._previews[lease] = render
        self._has_previews.set()

    def notice_loss(self, run_id: str) -> None:
        for lease in self._leases.values():
            if lease.run.id == run_id:
                lease.notice_loss()

    async def keep_claiming(self) -> None:
        while await self._may_claim.wait():
            self._may_claim.clear()
            while self._promising and len(self._leases) < self._max_runs:
                try:
                    async with self._claiming:
                        await self._claim_next()
                except AgentConnectionError:
                    self.notice(None)
                    await anyio.sleep(_RETRY_SECONDS)

    async def keep_previewing(self) -> None:
        while await self._has_previews.wait():
            # The more runs stream at once, the less often each is written.
            await anyio.sleep(_PREVIEW_SECONDS + len(self._previews) / 2000)
            self._has_previews.clear()
            previews = {lease: render() for lease, render in self._previews.items()}
            self._previews.clear()
            if previews:
                with suppress(AgentConnectionError):
                    await self.database.write(partial(_show, previews), durable=False, urgent=False)

    async def keep_time(self) -> None:
        while True:
            self.alarm.clear()
            wait = await self.tick()
            with anyio.move_on_after(wait):
                await self.alarm.wait()

    async def tick(self) -> float:
        """Do what is due, and give the seconds until the next round. Only work takes the lock.

        Every process that has the file open helps to wake runs, time them out, free those of dead
        workers, and start those of schedules.
        """
        agents = {queue.agent for queue in self._served if queue.label is None}

        def survey(db: Connection) -> tuple[list[str], list[float]]:
            dead = self.presence.dead_workers(db)
            return dead, phases.next_due(db) + schedules.next_due(db, agents)

        with suppress(AgentConnectionError):  # it is still due in the next round
            await self._check_leases()
            dead, times = await self.database.read(survey)
            wait = min([_ROUND_SECONDS, *(each - self.database.now() for each in times)])
            if dead or wait <= 0:
                await self.database.write(partial(_do_what_is_due, agents, dead))
            return max(wait, 0)
        return _ROUND_SECONDS

    async def _check_leases(self) -> None:
        """Tell of leases that the file has taken back, and return runs that nobody here has."""
        if self.presence.is_announced:
            async with self._claiming:
                held = await self.database.read(lambda db: phases.held_by(db, self.presence.id))
                for token in self._leases.keys() - held.keys():
                    self._leases[token].notice_loss()
                strays = held.keys() - self._leases.keys()
            if strays:
                await self.database.write(partial(self._return, strays), durable=False)

    async def _claim_next(self) -> None:
        queue = next(iter(self._promising), None)
        if queue is None:
            return
        del self._promising[queue]
        most = min(_CLAIMS_AT_ONCE, self._max_runs - len(self._leases))
        # A claim needs no sync: after a power cut, its worker is gone too.
        claims = await self.database.write(partial(self._claim, queue, most), durable=False)
        if len(claims) == most:
            self.notice(queue)
        for claim in claims:
            lease = self._leases[claim.token] = FileLease(self, claim)
            if on_lease := self._served.get(queue):
                on_lease(lease)
            else:
                await lease.release()

    def _claim(self, queue: Queue, most: int, db: Connection) -> list[Claim]:
        held = phases.hold(db, queue, self.presence.id, most)
        if held:
            self.presence.announce(db)
        return [
            Claim(n, token, at, runs.record_at(db, n), runs.entries(db, n)) for n, token, at in held
        ]

    def _return(self, tokens: set[str], db: Connection) -> None:
        for token, n in phases.held_by(db, self.presence.id).items():
            if token in tokens:
                phases.queue(db, n)


def _show(previews: dict[FileLease, bytes], db: Connection) -> None:
    for lease, preview in previews.items():
        lease.store_preview(db, preview)


def _do_what_is_due(agents: set[str], dead: list[str], db: Connection) -> None:
    for worker in dead:
        for n in phases.held_by(db, worker).values():
            phases.queue(db, n)
        presence.forget(db, worker)
    phases.move_due(db)
    schedules.start_due(db, agents)
