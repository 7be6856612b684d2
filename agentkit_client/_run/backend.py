"""What a backend provides for each of its runs."""

from contextlib import AbstractContextManager
from typing import Any, Protocol

from agentkit_client._run.feed import Feed
from agentkit_client.results import Pause, RunStatus


class Run(Protocol):
    """One run on one server. What the server cannot do raises `UnsupportedError`."""

    @property
    def feed(self) -> Feed: ...

    def followed(self, *, events: bool) -> AbstractContextManager[None]:
        """Keep the feed's pauses and result current during the block, and its events if asked."""

    def doubt_pauses(self) -> None:
        """Withhold the feed's pauses until a new look, if others could have answered them."""

    def check_soon(self) -> None:
        """A wait is about to time out: take a last look, so that `holdup` is recent."""

    def holdup(self) -> str | None:
        """What the run seems to be stuck on, for a timeout's message."""

    async def status(self) -> RunStatus:
        """The state now, which also brings the feed's pauses up to date."""

    async def answer(self, pause: Pause, answer: dict[str, Any]) -> None:
        """Have the run take the answer at most once, and take the pause out of the feed.

        That of an approval has `approved`, and may have `reason` and `by`. From `decide` it also
        has `verdicts`: by call id, `approved`, perhaps `reason`, and `args` if they were edited.
        """

    async def signal(self, message: str) -> None: ...

    async def stop(self) -> None: ...

    async def cancel(self, reason: str | None) -> None: ...

    async def suspend(self) -> None: ...

    async def resume(self) -> None: ...
