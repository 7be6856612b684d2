"""An agent that calls its model itself."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, kw_only=True, eq=False)
class OwnLoop:
    """Another library's agent, whose whole run is one step of ours.

    Attributes:
        answer: From the prompt and a conversation's id to the answer, as text or JSON data.
    """

    name: str
    framework: str
    answer: Callable[[str, str], Awaitable[Any]]
