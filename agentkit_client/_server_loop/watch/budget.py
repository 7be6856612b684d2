"""What runs take turns at: routine checks, and the streams that may be open.

A run that waits here is an entry in a dict, with no task or timer, so any number can wait.
"""

import asyncio
from collections import OrderedDict
from collections.abc import Callable
from typing import TypeAlias

Turn: TypeAlias = Callable[[], bool]  # False if it turned out to need no request
Callback: TypeAlias = Callable[[], None]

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

    def move_all_to(self, other: "RateBudget") -> None:
        while self._queue:
            other.request(self._queue.popitem(last=False)[0])

    def _hand_out(self) -> None:
        loop = asyncio.get_running_loop()
        now = loop.time()
        while self._queue and self._next_turn <= now:
            turn, _ = self._queue.popitem(last=False)
            if turn():
                self._next_turn = max(self._next_turn, now - _BURST) + self._interval
        self._timer = loop.call_at(self._next_turn, self._hand_out) if self._queue else None


class StreamSlots:
    """Lets so many streams be open. A run that is paused gives its own to one that is not."""

    def __init__(self, count: int) -> None:
        self._free = count
        self._waiting: OrderedDict[Callback, None] = OrderedDict()
        self._spare: OrderedDict[Callback, None] = OrderedDict()

    def request(self, connect: Callback) -> bool:
        """Call `connect` once it has a slot, which it must `release`. True if that is at once."""
        if self._free:
            self._free -= 1
            connect()
            return True
        self._waiting[connect] = None
        if self._spare:
            self._spare.popitem(last=False)[0]()
        return False

    def offer(self, hang_up: Callback) -> None:
        """Call `hang_up` as soon as another run needs the slot."""
        if self._waiting:
            hang_up()
        else:
            self._spare[hang_up] = None

    def withdraw(self, callback: Callback) -> None:
        """Take back a request or an offer."""
        self._waiting.pop(callback, None)
        self._spare.pop(callback, None)

    def release(self) -> None:
        if self._waiting:
            self._waiting.popitem(last=False)[0]()
        else:
            self._free += 1
