"""Turns at the routine checks of runs.

A run that waits here is an entry in a dict, with no task or timer, so any number can wait.
"""

import asyncio
from collections import OrderedDict
from collections.abc import Callable
from typing import TypeAlias

Turn: TypeAlias = Callable[[], bool]  # False if it turned out to need no request

QUIET_SHARE = 0.05  # of the checks, for runs that a search looks after
_BURST = 0.5  # seconds' worth of turns that may be taken at once


class RateBudget:
    """Hands out turns in order of arrival, evenly spaced after a first burst."""

    def __init__(self, per_second: float) -> None:
        self._interval = 1 / per_second
        self._next_turn = 0.0
        self._queue: OrderedDict[Turn, None] = OrderedDict()
        self._timer: asyncio.TimerHandle | None = None

    def request(self, turn: Turn) -> None:
        self._queue[turn] = None
        if self._timer is None:
            self._timer = asyncio.get_running_loop().call_at(self._next_turn, self._hand_out)

    def withdraw(self, turn: Turn) -> None:
        self._queue.pop(turn, None)

    def _hand_out(self) -> None:
        loop = asyncio.get_running_loop()
        now = loop.time()
        while self._queue and self._next_turn <= now:
            turn, _ = self._queue.popitem(last=False)
            if turn():
                self._next_turn = max(self._next_turn, now - _BURST) + self._interval
        self._timer = loop.call_at(self._next_turn, self._hand_out) if self._queue else None
