"""An agent that calls its model itself."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, kw_only=True, eq=False)
class OwnLoop:
    """Another library's agent. It has either an `answer`, or a `stepwise` way to run.

    Attributes:
        answer: From the prompt and a conversation's id to the answer, as text or JSON data. All
            of that is one step.
        stepwise: From the engine's `Scope` to an `Outcome`. It writes its own steps.
    """

    name: str
    framework: str
    answer: Callable[[str, str], Awaitable[Any]] | None = None
    stepwise: Callable[[Any], Awaitable[Any]] | None = None
    output_type: Any = None
