"""Turns at the streams that may be open."""

from collections import OrderedDict
from collections.abc import Callable
from typing import TypeAlias

Callback: TypeAlias = Callable[[], None]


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
