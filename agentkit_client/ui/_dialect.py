"""What a protocol has to supply: reading a page's request, and writing a turn for it."""

import base64
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, TypeAlias

from agentkit_client.models import File
from agentkit_client.results import Approve, Deny
from agentkit_client.ui._parts import Part, TurnView

Json: TypeAlias = dict[str, Any]


class RefusedError(Exception):
    """A request that cannot be served. The browser is shown the message."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


@dataclass(frozen=True)
class Prompt:
    id: str
    text: str
    files: Sequence[File] = ()


@dataclass(frozen=True)
class Wish:
    """All that is taken from a request. The rest of its messages are the page's own copy.

    Attributes:
        verdicts: By the id of the call.
        answers: By the id of the pause. `None` means that the person will give none.
    """

    prompt: Prompt | None = None
    verdicts: dict[str, Approve | Deny] = field(default_factory=dict)
    answers: dict[str, Any] = field(default_factory=dict)
    retries: bool = False


class Dialect(ABC):
    """Serves one response.

    Attributes:
        restates_history: Whether `restate` takes all the messages, or leaves the page its own.
    """

    headers: ClassVar[dict[str, str]] = {}
    last_line: ClassVar[bytes] = b""
    restates_history: ClassVar[bool] = False

    @abstractmethod
    def read(self, body: object) -> Wish: ...

    @abstractmethod
    def messages(self, run_id: str, prompt: Prompt, parts: Sequence[Part]) -> list[Json]:
        """A turn as the page keeps it."""

    @abstractmethod
    def begin(self, run_id: str | None) -> Iterator[Json]: ...

    @abstractmethod
    def restate(self, history: list[Json], shown: Sequence[Part]) -> Iterator[Json]:
        """Take back what the page has of this turn, which was `shown` or came from elsewhere."""

    @abstractmethod
    def change(self, before: Part | None, now: Part) -> Iterator[Json]: ...

    @abstractmethod
    def finish(self, view: TurnView | None) -> Iterator[Json]: ...

    @abstractmethod
    def fail(self, message: str) -> Iterator[Json]: ...


def file_of(encoded: str, media_type: str, name: str | None = None) -> File:
    try:
        return File(base64.b64decode(encoded, validate=True), media_type, name)
    except ValueError as error:
        raise RefusedError(422, f"An attachment is not in base64: {error}") from error


def not_inline() -> RefusedError:
    """Whoever fetched a page's URL would do so from inside the service's network."""
    return RefusedError(422, "An attachment must come as its data, and not as an address.")
