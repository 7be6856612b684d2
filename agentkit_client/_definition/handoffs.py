"""Rules that pass a swarm's conversation from one member to another."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from agentkit_client.errors import DefinitionError
from agentkit_client.results import ToolCall


@dataclass(frozen=True, kw_only=True)
class Turn:
    """What an agent did when it last spoke.

    Attributes:
        agent_name: Who spoke.
        text: Its answer; JSON text if it answered with data.
        tool_calls: The calls that it made on the way, with their results.
        transfer_to: The member that its model chose to pass the conversation to, if any.
    """

    agent_name: str
    text: str = field(default="", repr=False)
    tool_calls: Sequence[ToolCall] = ()
    transfer_to: str | None = None


@dataclass(frozen=True)
class OnTextMention:
    """Hand over to the member named `target` when an answer contains `text`, in any case."""

    text: str
    target: str

    def __post_init__(self) -> None:
        _name_target(self)
        if not isinstance(self.text, str) or not self.text.strip():
            raise DefinitionError("OnTextMention needs some text to look for")


@dataclass(frozen=True)
class OnToolResult:
    """Hand over to `target` after a turn in which the tool `tool_name` returned a result.

    With `contains`, the result must hold that text, in any case. A failed call never counts.
    """

    tool_name: str
    target: str
    contains: str | None = None

    def __post_init__(self) -> None:
        _name_target(self)


@dataclass(frozen=True)
class OnCondition:
    """Hand over to `target` when `predicate`, plain or async, is true of a `Turn`."""

    target: str
    predicate: Callable[[Turn], bool | Awaitable[bool]]

    def __post_init__(self) -> None:
        if not callable(self.predicate):
            raise DefinitionError("OnCondition takes a member's name and then a function")
        _name_target(self)


Handoff: TypeAlias = OnTextMention | OnToolResult | OnCondition


def _name_target(rule: Handoff) -> None:
    """An agent will do in place of its name."""
    object.__setattr__(rule, "target", getattr(rule.target, "name", rule.target))
