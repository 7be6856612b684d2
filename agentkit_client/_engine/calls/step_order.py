"""Giving a tool's tasks their outcomes in the same order each time that it runs."""

import asyncio
import heapq
import itertools
import math

from agentkit_client._engine.branches import Branch, once_settled
from agentkit_client._engine.journal.entries import Entry
from agentkit_client._engine.journal.ledger import Ledger


class StepOrder:
    """It is the journal's order, so a replay takes the same turns and a race has the same winner.

    One task goes on at a time, and gets to its next step before another does.
    """

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._positions: dict[str, int] = {}
        self._arrivals = itertools.count()
        self._held: list[tuple[float, int, asyncio.Future[None]]] = []

    async def turn_of(self, outcome: Entry | None) -> None:
        """With no outcome yet, a step begins once those that have one are through."""
        if outcome and outcome.key not in self._positions:
            self._positions = {key: place for place, key in enumerate(self._ledger.entries)}
        if not self._held:
            once_settled(self._let_through)
        turn = asyncio.get_running_loop().create_future()
        position = self._positions[outcome.key] if outcome else math.inf
        heapq.heappush(self._held, (position, next(self._arrivals), turn))
        with Branch.current().busy():
            await turn

    def _let_through(self) -> None:
        while self._held:
            position, _, turn = heapq.heappop(self._held)
            if not turn.cancelled():
                turn.set_result(None)
                if position < math.inf:
                    break
        if self._held:
            once_settled(self._let_through)
