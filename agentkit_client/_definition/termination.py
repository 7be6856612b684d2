"""Conditions that end a loop of turns before `max_turns`."""

import abc
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import NamedTuple

from agentkit_client._definition.handoffs import Turn
from agentkit_client.errors import DefinitionError
from agentkit_client.results import TokenUsage


class Progress(NamedTuple):
    """A loop so far: a team's turns are its members', a lone agent's are its model's."""

    turns: Sequence[Turn]
    usage: TokenUsage


class Termination(abc.ABC):
    """Checked after each turn. Combine conditions with `|` and `&`.

    A condition that was met stays met, so the two sides of `&` need not hold at the same turn.
    The prompt is not a message: it is neither counted nor searched.
    """

    def __or__(self, other: "Termination") -> "Termination":
        return Either(self, other) if isinstance(other, Termination) else NotImplemented

    def __and__(self, other: "Termination") -> "Termination":
        return Both(self, other) if isinstance(other, Termination) else NotImplemented

    def __bool__(self) -> bool:
        raise DefinitionError("combine termination conditions with | and &, not `or` and `and`")

    @abc.abstractmethod
    def is_met(self, progress: Progress) -> bool:
        """Whether a loop ends here, given its `turns` and its token `usage` so far."""


@dataclass(frozen=True)
class MaxMessageTermination(Termination):
    """Stop after `max_messages` turns."""

    max_messages: int

    def __post_init__(self) -> None:
        if self.max_messages < 1:
            raise DefinitionError("MaxMessageTermination needs a count above zero")

    def is_met(self, progress: Progress) -> bool:
        return len(progress.turns) >= self.max_messages


@dataclass(frozen=True)
class TextMentionTermination(Termination):
    """Stop once an answer contains `text`, in any case unless `case_sensitive`."""

    text: str
    _: KW_ONLY
    case_sensitive: bool = False

    def __post_init__(self) -> None:
        _check_text(self, self.text)

    def is_met(self, progress: Progress) -> bool:
        fold = str if self.case_sensitive else str.casefold
        return any(fold(self.text) in fold(turn.text) for turn in progress.turns)


@dataclass(frozen=True)
class StopMessageTermination(Termination):
    """Stop once an answer contains `message`, exactly as it is written."""

    message: str

    def __post_init__(self) -> None:
        _check_text(self, self.message)

    def is_met(self, progress: Progress) -> bool:
        return any(self.message in turn.text for turn in progress.turns)


@dataclass(frozen=True)
class TokenUsageTermination(Termination):
    """Stop once the agent and its members have reached any of these token counts."""

    max_total_tokens: int | None = None
    _: KW_ONLY
    max_prompt_tokens: int | None = None
    max_completion_tokens: int | None = None

    def __post_init__(self) -> None:
        limits = [limit for limit in self._limits if limit is not None]
        if not limits or min(limits) < 1:
            raise DefinitionError("TokenUsageTermination needs a limit above zero")

    @property
    def _limits(self) -> tuple[int | None, ...]:
        return self.max_total_tokens, self.max_prompt_tokens, self.max_completion_tokens

    def is_met(self, progress: Progress) -> bool:
        usage = progress.usage
        spent = usage.total_tokens, usage.prompt_tokens, usage.completion_tokens
        return any(limit and used >= limit for used, limit in zip(spent, self._limits, strict=True))


@dataclass(frozen=True)
class Either(Termination):
    left: Termination
    right: Termination

    def is_met(self, progress: Progress) -> bool:
        return self.left.is_met(progress) or self.right.is_met(progress)


@dataclass(frozen=True)
class Both(Termination):
    left: Termination
    right: Termination

    def is_met(self, progress: Progress) -> bool:
        return self.left.is_met(progress) and self.right.is_met(progress)


def _check_text(condition: Termination, text: str) -> None:
    if not isinstance(text, str) or not text.strip():
        raise DefinitionError(f"{type(condition).__name__} needs some text to look for")
