"""One rate for all routine checks, however many runs there are."""

from collections import OrderedDict

import anyio

from agentkit_client._conductor.watch.alarm import Alarm

_BURST = 0.5  # seconds' worth of turns that may be taken at once


class RateBudget:
    """Hands out turns in order of arrival, evenly spaced after a first burst."""

    def __init__(self, per_second: float) -> None:
        self._interval = 1 / per_second
        self._next_turn = 0.0
        self._queue: OrderedDict[Alarm, None] = OrderedDict()

    async def wait_for_turn(self, alarm: Alarm) -> None:
        """If `alarm` rings first, the place in the queue is given up and no turn is spent."""
        queue = self._queue
        queue[alarm] = None
        try:
            while not alarm.rung:
                now = anyio.current_time()
                if next(iter(queue)) is not alarm:
                    await alarm.sleep()
                elif self._next_turn > now:
                    await alarm.sleep(self._next_turn - now)
                else:
                    self._next_turn = max(self._next_turn, now - _BURST) + self._interval
                    return
        finally:
            was_first = next(iter(queue)) is alarm
            del queue[alarm]
            if was_first and queue:
                next(iter(queue)).stir()
