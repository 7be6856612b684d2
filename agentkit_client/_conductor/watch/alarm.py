"""A sleep that can be cut short."""

import asyncio


class Alarm:
    """On a bare future: cancelling a scope for each event would cost a tenth of a run's CPU."""

    def __init__(self, *, rung: bool = False) -> None:
        self.rung = rung
        self._sleeper: asyncio.Future[None] | None = None

    def ring(self) -> None:
        """End the sleep under way, and any later one until `rung` is reset."""
        self.rung = True
        self.stir()

    async def sleep(self, seconds: float | None = None) -> None:
        if self.rung:
            return
        loop = asyncio.get_running_loop()
        self._sleeper = loop.create_future()
        timer = None if seconds is None else loop.call_later(seconds, self.stir)
        try:
            await self._sleeper
        finally:
            self._sleeper = None
            if timer:
                timer.cancel()

    async def next_ring(self, seconds: float | None = None) -> bool:
        """Wait for a ring from now on. False if `seconds` pass first."""
        self.rung = False
        await self.sleep(seconds)
        return self.rung

    def stir(self) -> None:
        """End the sleep under way, without ringing."""
        if self._sleeper and not self._sleeper.done():
            self._sleeper.set_result(None)
