"""Giving a tool's tasks their outcomes in the same order each time that it runs."""

import asyncio
import heapq
import itertools

from agentkit_client._engine.branches import Branch, once_settled
from agentkit_client._engine.journal.entries import Entry
from agentkit_client._engine.journal.ledger import Ledger

_STORED, _NEW, _DUE = range(3)  # a wait that begins may turn out to have been due for longer


class StepOrder:
    """It is the journal's order, so a replay takes the same turns and a race has the same winner.

    One task goes on at a time, and gets to its next step before another does.
    """

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._positions: dict[str, int] = {}
        self._arrivals = itertools.count()
        self._held: list[tuple[int, float, int, asyncio.Future[None]]] = []

    async def turn_of(self, outcome: Entry) -> None:
        if outcome.key not in self._positions:
            self._positions = {key: place for place, key in enumerate(self._ledger.entries)}
        await self._turn(_STORED, self._positions[outcome.key])

    async def turn_to_wake(self, due: float) -> None:
        """Of several waits that are over, the one that was due first goes first."""
        await self._turn(_DUE, due)

    async def turn_to_begin(self) -> None:
        await self._turn(_NEW, 0)

    async def _turn(self, rank: int, position: float) -> None:
        if not self._held:
            once_settled(self._let_through)
        turn = asyncio.get_running_loop().create_future()
        heapq.heappush(self._held, (rank, position, next(self._arrivals), turn))
        with Branch.current().busy():
            await turn

    def _let_through(self) -> None:
        while self._held:
            rank, _, _, turn = heapq.heappop(self._held)
            if not turn.cancelled():
                turn.set_result(None)
                if not (self._held and rank == self._held[0][0] == _NEW):  # those begin at once
                    break
        if self._held:
            once_settled(self._let_through)
