"""What a tool can know about the call that it serves."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True, kw_only=True)
class ToolContext:
    """Passed to any tool parameter of this type, and hidden from the model.

    A test can build one: every field has a default.

    Attributes:
        execution_id: The execution that calls; for a member of a team, the member's own.
        call_id: Unique to the call, and the same if it runs again because a process died.
            Use it as the idempotency key of a side effect.
        credentials: The server's secrets that the tool or its agent asked for, by name.
        state: The run's `context`. Keys that the tool sets are kept for the agent's later turns.
    """

    execution_id: str = ""
    call_id: str = ""
    credentials: Mapping[str, str] = field(default_factory=dict, repr=False)
    state: dict[str, Any] = field(default_factory=dict, repr=False)
