"""Taking runs from their queues, and giving each to the engine with the right code."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import anyio

from agentkit_client._engine.code import Code
from agentkit_client._engine.describing import Program
from agentkit_client._engine.journal.entries import check_format
from agentkit_client._engine.run import Run
from agentkit_client._engine.services import Services
from agentkit_client._engine.shift import Shift
from agentkit_client._engine.store import Lease, Queue, RunRecord, Stop
from agentkit_client._run.supervisor import Supervisor
from agentkit_client._runtime.catalog import spec_in
from agentkit_client.errors import AgentError, ModelError, RuntimeClosedError, UnsupportedError
from agentkit_client.models._calling import model_named

logger = logging.getLogger("agentkit_client.workers")

_LEFT_FOR_OTHERS = 1.0  # seconds for which a run that is not for this process stays away


@dataclass(frozen=True, eq=False, slots=True)
class Equipment:
    """What this process has for a run. Without a `program`, it serves one that needs no code."""

    program: Program | None
    deps: object = None


@dataclass(frozen=True, eq=False, slots=True)
class Claim:
    """Somebody's need for a queue to be served. With `equipment`, it is for any run there."""

    equipment: Equipment | None
    on_refusal: Callable[[AgentError], None]


@dataclass
class _Polled:
    claims: dict[Claim, None] = field(default_factory=dict)
    stop: Stop = lambda: None


@dataclass(eq=False, repr=False)
class Worker:
    """`equipment_for` knows the runs that this process has started or attached to."""

    services: Services
    supervisor: Supervisor
    equipment_for: Callable[[RunRecord], Equipment | None]
    deps: object

    def __post_init__(self) -> None:
        self._queues: dict[Queue, _Polled] = {}
        self._shifts: set[Shift] = set()
        self._leases = 0
        self._lease_ended = anyio.Event()
        self._is_closing = False

    @property
    def running_tools(self) -> int:
        return sum(shift.run.user_calls for shift in self._shifts)

    def claim(self, queue: Queue, claim: Claim) -> Stop:
        if self._is_closing:
            raise RuntimeClosedError("the runtime is closing")
        if (polled := self._queues.get(queue)) is None:
            polled = self._queues[queue] = _Polled()
            polled.stop = self.services.store.serve(queue, self._take, partial(_refuse, polled))
        polled.claims[claim] = None

        def release() -> None:
            if claim in polled.claims:
                del polled.claims[claim]
                if not polled.claims:
                    del self._queues[queue]
                    polled.stop()

        return release

    def begin_no_more(self) -> None:
        self._is_closing = True
        for shift in self._shifts:
            shift.wind_down()

    async def wind_down(self, grace: anyio.CancelScope) -> None:
        """Running tools get the grace to finish. Then each run is handed back to the store."""
        await self.services.store.stop_serving()
        with grace:
            await self._until_idle()
        for shift in self._shifts:
            shift.interrupt()
        await self._until_idle()

    async def _until_idle(self) -> None:
        while self._leases:
            await self._lease_ended.wait()

    def _take(self, lease: Lease) -> None:
        self._leases += 1
        self.supervisor.spawn(partial(self._work, lease))

    async def _work(self, lease: Lease) -> None:
        try:
            if (shift := self._shift_on(lease)) is None:
                await lease.release(0 if self._is_closing else _LEFT_FOR_OTHERS)
                return
            self._shifts.add(shift)
            try:
                await shift.work()
            finally:
                self._shifts.remove(shift)
        finally:
            self._leases -= 1
            self._lease_ended.set()
            self._lease_ended = anyio.Event()

    def _shift_on(self, lease: Lease) -> Shift | None:
        if self._is_closing or (equipment := self._equipment(lease)) is None:
            return None
        program, deps = equipment.program, self.deps if equipment.deps is None else equipment.deps
        try:
            spec = spec_in(lease.run.definition.data)
            check_format(spec.format)
            if program is None:  # one who only watches a run must not fail it for want of a key
                for agent in spec.agent.walk():
                    if name := lease.run.start.model or agent.model.name:
                        model_named(name, lease.secrets)
            run = Run(lease, self.services, program.code if program else Code(), spec.needs, deps)
        except (ModelError, UnsupportedError) as error:
            logger.info("run %s is left to another process: %s", lease.run.id, error)
            return None
        return Shift(run, spec.agent)

    def _equipment(self, lease: Lease) -> Equipment | None:
        """The run's own, or else that of whoever serves its queue. One with code comes first."""
        polled = self._queues.get(lease.run.queue)
        own = self.equipment_for(lease.run)
        if own and own.program:
            return own
        offered = [claim.equipment for claim in reversed(polled.claims if polled else {})]
        usable = [each for each in (own, *offered) if each]
        if with_code := next((each for each in usable if each.program), None):
            return with_code
        return usable[0] if usable and not spec_in(lease.run.definition.data).needs else None


def _refuse(polled: _Polled, error: AgentError) -> None:
    for claim in list(polled.claims):
        claim.on_refusal(error)
