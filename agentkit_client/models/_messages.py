"""What a model is sent and what it replies, in a form that belongs to no provider.

Journals store `Reply` and `File` as JSON, so a new field needs a default and none may be renamed.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, ClassVar, TypeAlias

import msgspec

from agentkit_client._redacted import Redacted
from agentkit_client.results import TokenUsage

Json: TypeAlias = dict[str, Any]


class File(Redacted, msgspec.Struct, frozen=True, omit_defaults=True):
    """An image or a document for a model. A tool may return one, and `media=` takes them."""

    data: bytes
    media_type: str
    name: str | None = None

    _printable: ClassVar[tuple[str, ...]] = ("media_type", "name")


class Call(msgspec.Struct, frozen=True):
    """A tool call, with the model's own id and its arguments exactly as the model wrote them."""

    id: str
    name: str
    arguments: str


class Reply(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One whole reply of a model, or an assistant's message from a history.

    Attributes:
        finish_reason: `STOP`, `TOOL_CALLS`, `MAX_TOKENS`, `CONTENT_FILTER`, `EMPTY`, or the
            provider's own word in capitals. Only with `TOOL_CALLS` are there any `calls`.
        model: `provider/name`.
        cache_write_tokens: The part of the prompt that was put in a cache, at a higher price.
        hour_cache_tokens: The part of those that is kept for an hour, at a higher price still.
        cost: In US dollars, if the model's prices are known.
        native: What the provider sent and wants back, beyond the other fields.
        origin: A digest of the model's own `base_url`. No other address gets `native`.
    """

    text: str = ""
    thinking: str = ""
    calls: list[Call] = []
    finish_reason: str = "STOP"
    model: str = ""
    usage: TokenUsage = TokenUsage()
    cache_write_tokens: int = 0
    hour_cache_tokens: int = 0
    cost: Decimal | None = None
    native: Any = None
    origin: str = ""


@dataclass(frozen=True, slots=True)
class UserMessage:
    """Text from the user, with files and the URLs of files."""

    text: str
    media: Sequence[File | str] = ()


@dataclass(frozen=True, slots=True)
class SystemMessage:
    """Instructions in the middle of a history."""

    text: str


@dataclass(frozen=True, slots=True)
class ToolResult:
    """What came of one call. The results of a reply's calls follow it directly, in order."""

    call: Call
    text: str
    files: Sequence[File] = ()
    is_error: bool = False


ModelMessage: TypeAlias = UserMessage | SystemMessage | Reply | ToolResult


@dataclass(frozen=True, slots=True)
class ToolSchema:
    """A tool as a model is told of it."""

    name: str
    description: str
    parameters: dict[str, Any]


class Settings(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What the agent asks of its model. A provider is sent none that is `None`.

    Attributes:
        timeout: Seconds for one attempt.
    """

    max_tokens: int | None = None
    temperature: float | None = None
    reasoning_effort: str | None = None
    thinking_budget_tokens: int | None = None
    timeout: float | None = None


@dataclass(frozen=True, kw_only=True, slots=True)
class Request:
    """One call of a model.

    Attributes:
        output_schema: What an answer must fit. `instructions` already show it to the model.
        thread: The same for each request of one agent's turn in one run, also after a crash. A
            provider is sent its digest, by which a scripted model keeps the run's place.
    """

    instructions: str = ""
    messages: Sequence[ModelMessage]
    tools: Sequence[ToolSchema] = ()
    output_schema: dict[str, Any] | None = None
    settings: Settings = Settings()  # noqa: RUF009
    thread: str = ""
