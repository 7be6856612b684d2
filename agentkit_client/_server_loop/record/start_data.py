"""What belongs to one start.

The server's start route takes no input of our own. It does pass on any JSON object as
`static_plan`, so the data travels in there.
"""

from collections.abc import Mapping
from typing import Any

import msgspec

OURS = "_agentkit"  # the key of what we add to a workflow's metadata or a run's input


class StartData(msgspec.Struct, kw_only=True, omit_defaults=True):
    """A run that another client starts has none, so every field must have a default.

    Attributes:
        history: Earlier turns in the server's form of a message. Only release 0.2.0 wrote them.
        private: Stays in the root's input, since the server copies a task's input into events.
        has_private: A workflow of release 0.2.0 passes this on to its workers.
        has_deps: Whether the run has a domain to itself, for `deps` that its start was given.
        nonce: Tells the start that made a run from one that joined it by its idempotency key.
    """

    history: list[dict[str, Any]] = []
    private: dict[str, Any] = {}
    has_private: bool = False
    has_deps: bool = False
    nonce: str | None = None


def with_start_data(plan: dict[str, Any] | None, data: StartData) -> dict[str, Any] | None:
    """The `static_plan` of a start."""
    encoded = msgspec.to_builtins(data)
    return (plan or {}) | {OURS: encoded} if encoded else plan


def start_data_in(workflow_input: Mapping[str, Any] | None) -> StartData:
    plan = (workflow_input or {}).get("static_plan")
    return msgspec.convert((isinstance(plan, dict) and plan.get(OURS)) or {}, StartData)
