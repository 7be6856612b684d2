"""What every model is, and what it is given for one call."""

import random
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Protocol, runtime_checkable

from yarl import URL

from agentkit_client._codec.writing import well_formed
from agentkit_client._transport.http import Transport
from agentkit_client._transport.options import HttpOptions
from agentkit_client.errors import DefinitionError, ModelError
from agentkit_client.models._messages import Reply, Request

_OPTIONS = HttpOptions(connect_timeout=15.0)


class Connections:
    """A pool without a limit for each address, opened when it is first used."""

    def __init__(self) -> None:
        self._transports: dict[URL, Transport] = {}

    def to(self, url: URL) -> Transport:
        if url not in self._transports:
            transport = Transport(url, _OPTIONS)
            transport.open()
            self._transports[url] = transport
        return self._transports[url]

    async def aclose(self) -> None:
        while self._transports:
            await self._transports.popitem()[1].close()


class Listener(Protocol):
    """Is told of a reply while it is written."""

    def on_text(self, text: str) -> None: ...

    def on_thinking(self, text: str) -> None: ...

    async def on_retry(self, error: ModelError) -> None:
        """Awaited before each further attempt. The text and thinking so far are void."""


@dataclass(frozen=True, slots=True)
class ModelContext:
    """The surroundings of one call. A model that wraps another passes it on."""

    connections: Connections
    secrets: Mapping[str, str] = field(repr=False)
    listener: Listener
    base_url: str | None = field(default=None, repr=False)

    def on_text(self, text: str) -> None:
        """Show readers the next piece of the answer."""
        if text:
            self.listener.on_text(well_formed(text))

    def on_thinking(self, text: str) -> None:
        """Show readers the next piece of the model's thinking."""
        if text:
            self.listener.on_thinking(well_formed(text))


@runtime_checkable
class Model(Protocol):
    """Anything that replies to a request. It may also have `retries`, which is a `Retries`."""

    @property
    def name(self) -> str:
        """`provider/name`."""

    async def reply(self, request: Request, context: ModelContext) -> Reply:
        """Make one attempt. A `ModelError` with `is_transient` leads to another."""


@dataclass(frozen=True, kw_only=True)
class Retries:
    """How a model is asked again after a failure that may pass.

    Attributes:
        attempts: The most requests for one reply, the first included.
        first_wait: The most seconds before the second attempt. Each later wait is twice as long.
            A provider's `Retry-After` takes the place of these waits.
        longest_wait: No wait is longer. If the provider asks for more, the call fails at once.
    """

    attempts: int = 4
    first_wait: float = 0.5
    longest_wait: float = 60.0

    def __post_init__(self) -> None:
        if self.attempts < 1 or min(self.first_wait, self.longest_wait) < 0:
            raise DefinitionError("Retries needs at least one attempt, and no wait below zero")

    def wait_after(self, error: ModelError) -> float | None:
        """The seconds until the next attempt, or `None` if there is to be none."""
        if not error.is_transient or error.attempts >= self.attempts:
            return None
        if error.retry_after is not None:
            return error.retry_after if error.retry_after <= self.longest_wait else None
        doubled = self.first_wait * 2.0 ** min(error.attempts - 1, 32)
        return min(doubled, self.longest_wait) * random.uniform(0.5, 1.0)
