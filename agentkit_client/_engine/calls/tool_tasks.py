"""The tasks and threads of a durable tool: which work, which wait, and whose turn it is."""

import asyncio
import contextlib
import heapq
import itertools
import math
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from concurrent.futures import CancelledError, Future
from functools import partial
from typing import Any, TypeVar

import anyio

from agentkit_client._engine.branches import Branch, once_settled
from agentkit_client._engine.calls.step_keys import StepKeys
from agentkit_client._engine.journal import entries as e
from agentkit_client._engine.journal.ledger import Ledger
from agentkit_client._engine.run import Run
from agentkit_client._run.user_code import UserCall, lent

T = TypeVar("T")

_BETWEEN_STEPS = 0.25  # seconds that a task has for getting to its next step
# A wait that begins may turn out to have been due for longer, so what is new goes before what is
# due. A turn is owed to a wait that a step has overtaken, or a loop of steps would starve it.
_STORED, _OWED, _NEW, _DUE = range(4)


class _StepOrder:
    """Tasks get their outcomes in the journal's order, so a race has the same winner in a replay.

    One task goes on at a time, and gets to its next step before another does.
    """

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._positions: dict[str, int] = {}
        self._arrivals = itertools.count()
        self._held: list[tuple[int, float, int, asyncio.Future[None]]] = []
        self._storing = 0
        self._is_moving = False

    async def turn_of(self, outcome: e.Entry) -> None:
        if outcome.key not in self._positions:
            self._positions = {key: place for place, key in enumerate(self._ledger.entries)}
        await self._turn(_STORED, self._positions[outcome.key])

    async def turn_to_wake(self, due: float) -> None:
        """Of several waits that are over, the one that was due first goes first."""
        await self._turn(_OWED if self._storing else _DUE, due)
        while self._storing:  # since the turn was given
            await self._turn(_OWED, due)

    async def turn_to_begin(self) -> None:
        await self._turn(_NEW, 0)

    @contextlib.contextmanager
    def storing(self) -> Iterator[None]:
        """The outcome has its place in the journal already, so no wait may end before its turn."""
        self._storing += 1
        self._held = sorted((_OWED, *each[1:]) if each[0] == _DUE else each for each in self._held)
        try:
            yield
        finally:
            self._storing -= 1
            self._move_on()

    async def _turn(self, rank: int, position: float) -> None:
        turn = asyncio.get_running_loop().create_future()
        heapq.heappush(self._held, (rank, position, next(self._arrivals), turn))
        self._move_on()
        with Branch.current().busy():
            await turn

    def _move_on(self) -> None:
        if self._held and not self._is_moving:
            self._is_moving = True
            once_settled(self._let_through)

    def _let_through(self) -> None:
        self._is_moving = False
        while self._held:
            if self._storing and self._held[0][0] == _OWED:
                return
            rank, _, _, turn = heapq.heappop(self._held)
            if not turn.cancelled():
                turn.set_result(None)
                if not (self._held and rank == self._held[0][0] == _NEW):  # those begin at once
                    break
        self._move_on()


class ToolTasks:
    """Make it in the task that calls the tool. A tool that starts no other needs no turns."""

    def __init__(self, run: Run, call_key: str, user_call: UserCall) -> None:
        self.keys = StepKeys(call_key)
        self._run = run
        self._user_call = user_call
        self._note_key = f"{call_key}.tasks"  # of the note that the tool has started some
        self._order = _StepOrder(run.ledger)
        self._branch = Branch.current()
        self._loop = asyncio.get_running_loop()
        self._working: dict[asyncio.Future[None], asyncio.Task[Any]] = {}
        self._waiting: list[asyncio.Task[Any]] = []
        self._while_waiting = contextlib.ExitStack()
        self._for_threads: set[Future[Any]] = set()
        self._is_abandoned = False
        user_call.on_abandoned = self._abandon

    def next_key(self, what: str, arguments: str = "") -> str:
        if not self.keys.is_in_own_task:
            self._run.journal.add(e.Noted(self._note_key))
        return self.keys.next(what, arguments)

    async def turn_of(self, outcome: e.Entry | None) -> None:
        """To be given a stored outcome, or with none to begin."""
        order = self._order
        await self._in_turn(partial(order.turn_of, outcome) if outcome else order.turn_to_begin)

    async def turn_to_wake(self, due: float) -> None:
        await self._in_turn(partial(self._order.turn_to_wake, due))

    async def store(self, outcome: e.Entry) -> None:
        self._run.journal.add(outcome)
        with self._order.storing():
            await self._run.journal.flush(fence=True)

    @contextlib.contextmanager
    def working(self, key: str) -> Iterator[None]:
        self._working[ended := self._loop.create_future()] = _this_task()
        try:
            with self._branch.busy(), self.keys.within(key):
                yield
        finally:
            self._linger()
            del self._working[ended]
            ended.set_result(None)

    @contextlib.contextmanager
    def waiting(self) -> Iterator[None]:
        """A tool that waits is off its `timeout`, and leaves its slot and its thread to others."""
        if not self._waiting:
            self._while_waiting.enter_context(_stopped(self._user_call.clock))
            self._while_waiting.enter_context(lent(self._run.services.tool_slots))
            if self._user_call.is_on_thread:
                self._while_waiting.enter_context(lent(self._run.threads.slots))
        self._waiting.append(task := _this_task())
        self._linger()
        try:
            yield
        finally:
            self._waiting.remove(task)
            self._linger()
            if not self._waiting:
                self._while_waiting.close()

    def from_thread(self, work: Coroutine[Any, Any, T]) -> T:
        """If its run is given up, the thread is unwound as a task would be."""

        async def as_the_tool() -> T:
            self._branch.enter()
            self.keys.adopt_task(may_be_the_tools=self._user_call.is_on_thread)
            if self._is_abandoned:
                work.close()
                raise asyncio.CancelledError
            return await work

        future = asyncio.run_coroutine_threadsafe(as_the_tool(), self._loop)
        self._for_threads.add(future)
        try:
            return future.result()
        except CancelledError:  # which, unlike asyncio's, an `except Exception` would catch
            raise asyncio.CancelledError from None
        finally:
            self._for_threads.discard(future)

    async def end_attempt(self, patience: float | None) -> None:
        """`asyncio.gather` leaves tasks behind if one fails. Their steps must not begin twice."""
        self.keys.end_attempt()
        for task in self._waiting:
            task.cancel()
        if self._working:
            await asyncio.wait(self._working, timeout=patience)
        for task in self._working.values():
            task.cancel()
        self.keys.begin_again()

    @property
    def _are_several(self) -> bool:
        return self._note_key in self._run.ledger.entries

    async def _in_turn(self, turn: Callable[[], Awaitable[None]]) -> None:
        if self._are_several:
            await turn()
            self.keys.end_if_left_behind()
            self._linger()

    def _linger(self) -> None:
        """While one task waits, another may be on its way from one step to the next."""
        if self._waiting:
            self._branch.linger(_BETWEEN_STEPS if self._are_several else 0)

    def _abandon(self) -> None:
        self._is_abandoned = True
        self.keys.end_attempt()
        for future in list(self._for_threads):
            future.cancel()
        for task in (*self._waiting, *self._working.values()):
            task.cancel()


@contextlib.contextmanager
def _stopped(clock: anyio.CancelScope) -> Iterator[None]:
    left, clock.deadline = clock.deadline - anyio.current_time(), math.inf
    yield
    clock.deadline = anyio.current_time() + left


def _this_task() -> asyncio.Task[Any]:
    task = asyncio.current_task()
    assert task is not None
    return task
