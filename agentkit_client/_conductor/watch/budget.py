"""One rate for all routine checks, however many runs there are."""

import anyio


class RateBudget:
    """Hands out turns in order of arrival, evenly spaced after a first burst."""

    def __init__(self, per_second: float) -> None:
        self._interval = 1 / per_second
        self._queue = anyio.Lock(fast_acquire=True)
        self._next_turn = 0.0

    async def spend(self) -> None:
        async with self._queue:
            if self._next_turn > anyio.current_time():
                await anyio.sleep_until(self._next_turn)
            self._next_turn = max(self._next_turn, anyio.current_time() - 0.5) + self._interval
