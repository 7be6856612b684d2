"""Noticing what other processes do to runs.

Each run's workflow is checked in turns. One search a second tells which runs have moved, so that
those which rest can be checked seldom. The search only makes it quick: the turns make it sure.
"""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Callable, Container
from functools import partial

import anyio

from agentkit_client._conductor.engine_api import name_batches
from agentkit_client._conductor.store.execution import Execution
from agentkit_client._conductor.store.rate_budget import QUIET_SHARE, RateBudget
from agentkit_client._conductor.store.server import Server
from agentkit_client._conductor.store.task_tail import TaskTail
from agentkit_client._run.limits import Limits
from agentkit_client._run.supervisor import Supervisor
from agentkit_client._transport import retry
from agentkit_client.errors import AgentError

logger = logging.getLogger("agentkit_client.watch")

_SOONEST = 0.05
_CLOSELY = 0.2
_MOVING = 2.0
_RESTING = 5.0
_PATIENCE = 0.2  # of the time for which a run has not changed, until it is checked again
_SCAN_EVERY = 1.0
_AFTER_REFUSAL = 60.0
_TOLD_STEPS = 1000  # more than end in a process between two searches
_WAITS = ("HUMAN", "PULL_WORKFLOW_MESSAGES")

Callback = Callable[[], None]


class _Watch:
    """It is its own turn in a `RateBudget`."""

    __slots__ = ("callbacks", "changed_at", "id", "is_fresh", "outline", "owner", "phase", "timer")

    def __init__(self, run_id: str, owner: "Watches") -> None:
        self.id = run_id
        self.owner = owner
        self.callbacks: list[tuple[Callback, bool]] = []
        self.timer: asyncio.TimerHandle | None = None
        self.outline = 0
        self.phase = "queued"
        self.changed_at = time.monotonic()
        self.is_fresh = False

    def __call__(self) -> bool:
        return self.owner.take_turn(self)

    @property
    def is_close(self) -> bool:
        return any(closely for _, closely in self.callbacks)

    @property
    def is_quiet(self) -> bool:
        return self.phase in ("resting", "ended")


class Watches:
    """A run that waits for its turn has no task, so one process can watch very many."""

    def __init__(
        self, server: Server, supervisor: Supervisor, limits: Limits, held: Container[str]
    ) -> None:
        self._server = server
        self._supervisor = supervisor
        self._held = held  # the runs whose lease this process has
        self._budget = RateBudget(limits.checks_per_second)
        self._quiet_budget = RateBudget(limits.checks_per_second * QUIET_SHARE)
        self._watches: dict[str, _Watch] = {}
        self._task_types = dict.fromkeys(_WAITS)
        self._told_steps: deque[str] = deque(maxlen=_TOLD_STEPS)
        self._is_scanning = False

    def add(self, run_id: str, on_change: Callback, *, closely: bool) -> Callback:
        if not self._is_scanning:
            self._supervisor.spawn(self._scan)
            self._is_scanning = True
        watch = self._watches.get(run_id) or _Watch(run_id, self)
        self._watches[run_id] = watch
        watch.callbacks.append(entry := (on_change, closely))
        self._plan(watch)
        return partial(self._remove, watch, entry)

    def tell(self, run_id: str) -> None:
        if watch := self._watches.get(run_id):
            for on_change, _ in list(watch.callbacks):
                on_change()

    def on_seen(self, execution: Execution, phase: str) -> None:
        """It only sets the pace: one watcher's read is no news to another."""
        if (watch := self._watches.get(execution.workflow_id)) and watch.phase != phase:
            self._task_types[execution.task_type] = None
            watch.phase, watch.changed_at = phase, time.monotonic()
            self._plan(watch)

    def on_moved(self, execution: Execution, phase: str) -> None:
        """Every watcher hears of it now, so the step that led to a rest is no news later."""
        if phase == "resting" and execution.step:
            self._told_steps.append(execution.step.task_id)
        self.on_seen(execution, phase)
        self.tell(execution.workflow_id)

    def was_just_checked(self, run_id: str) -> bool:
        """True once after a check that had news. The next check tells of any later page."""
        if (watch := self._watches.get(run_id)) and watch.is_fresh:
            watch.is_fresh = False
            return True
        return False

    def close(self) -> None:
        while self._watches:
            self._withdraw(self._watches.popitem()[1])

    def _remove(self, watch: _Watch, entry: tuple[Callback, bool]) -> None:
        if entry in watch.callbacks:
            watch.callbacks.remove(entry)
        if not watch.callbacks and self._watches.get(watch.id) is watch:
            self._withdraw(self._watches.pop(watch.id))

    def _withdraw(self, watch: _Watch) -> None:
        if watch.timer:
            watch.timer.cancel()
        watch.timer = None
        self._budget.withdraw(watch)
        self._quiet_budget.withdraw(watch)

    def _plan(self, watch: _Watch) -> None:
        self._withdraw(watch)
        if self._watches.get(watch.id) is not watch:
            return
        longest = _RESTING if watch.is_quiet else _CLOSELY if watch.is_close else _MOVING
        delay = min(max((time.monotonic() - watch.changed_at) * _PATIENCE, _SOONEST), longest)
        if watch.is_quiet or watch.id in self._held:
            delay = max(delay, _SCAN_EVERY)
        watch.timer = asyncio.get_running_loop().call_later(delay, self._queue_up, watch)

    def _queue_up(self, watch: _Watch) -> None:
        watch.timer = None
        (self._quiet_budget if watch.is_quiet else self._budget).request(watch)

    def take_turn(self, watch: _Watch) -> bool:
        if watch.id in self._held:  # its lease tells of everything
            self._plan(watch)
            return False
        if self._supervisor.takes_work:
            self._supervisor.spawn(partial(self._check, watch))
        return True

    async def _check(self, watch: _Watch) -> None:
        try:
            execution = await self._server.execution(watch.id)
        except AgentError as error:
            self._server.engine.outages.on_failure("check runs", error)
            self.tell(watch.id)  # a read will meet the same error
        else:
            self._server.engine.outages.on_success("check runs")
            now, outline = self._server.clock.now(), execution.outline
            self._task_types[execution.task_type] = None
            if outline != watch.outline or execution.is_behind(now):
                watch.outline, watch.is_fresh = outline, True
                self.on_seen(execution, execution.phase((), now))
                self.tell(watch.id)
        self._plan(watch)

    async def _scan(self) -> None:
        """Whatever a run does next, a step or a wait of it ends first."""
        tails: list[TaskTail] = []
        while self._watches:
            await anyio.sleep(_SCAN_EVERY)
            try:
                for number, types in enumerate(name_batches(list(self._task_types))):
                    if number == len(tails):
                        tails.append(TaskTail(self._server.engine))
                    tails[number].query = f"taskType IN ({','.join(types)})"
                    await self._hurry(tails[number])
            except AgentError as error:
                logger.debug("cannot search for runs that have moved: %s", error)
                await anyio.sleep(0 if retry.if_transient(error) else _AFTER_REFUSAL)
        self._is_scanning = False

    async def _hurry(self, tail: TaskTail) -> None:
        hits = await tail.read()
        told = set(self._told_steps)
        for hit in hits:
            if hit.task_id not in told and (watch := self._watches.get(hit.workflow_id)):
                self._withdraw(watch)
                self._budget.request(watch)
