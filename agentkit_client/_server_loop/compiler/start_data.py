"""What belongs to one start, and how it reaches every execution of the run.

The server's start route takes no input of our own. It does pass on any JSON object as
`static_plan`, so the data travels in there. A team passes it to its members under `OURS`.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import msgspec

from agentkit_client._server_loop.compiler.workflow import OURS, Json

_INHERITED = ("has_private", "relay")


class StartData(msgspec.Struct, kw_only=True, omit_defaults=True):
    """A run that another client starts has none, so every field must have a default.

    Attributes:
        history: Earlier turns, in the server's form of a message.
        private: Stays in the root's input, since the server copies a task's input into events.
        has_private: Spares a worker the request for `private` where there is none.
        budget: Limits on `tokens`, `model_calls` and `tool_calls`.
        model: Replaces the model of a lone agent that is started by name.
        has_deps: Whether the run has a domain to itself, for `deps` that its start was given.
        nonce: Tells the start that made a run from one that joined it by its idempotency key.
        turns: In a conversation, the number of each earlier turn and how many messages it has.
        relay: The address to which model calls are sent.
    """

    history: list[Json] = []
    private: Json = {}
    has_private: bool = False
    budget: dict[str, int] = {}
    model: str | None = None
    has_deps: bool = False
    nonce: str | None = None
    turns: list[tuple[int, int]] | None = None
    relay: str | None = None


def with_start_data(plan: Json | None, data: StartData) -> Json | None:
    """The `static_plan` of a start."""
    encoded = msgspec.to_builtins(data)
    return (plan or {}) | {OURS: encoded} if encoded else plan


def start_data_in(workflow_input: Mapping[str, Any]) -> StartData:
    """Of a root, or the part of it that a descendant was given."""
    plan = workflow_input.get("static_plan")
    found = (plan if isinstance(plan, dict) else workflow_input).get(OURS)
    return msgspec.convert(found or {}, StartData)


@dataclass(frozen=True)
class Place:
    """Where a workflow stands in its run, which decides where it finds the start's data."""

    is_root: bool
    checks_answer: bool = False

    def given(self, key: str) -> str:
        """A reference to a field of `StartData`, or to one that `passed_down` adds."""
        holder = f"static_plan.{OURS}" if self.is_root else OURS
        return f"${{workflow.input.{holder}.{key}}}"

    @property
    def root_id(self) -> str:
        return "${workflow.workflowId}" if self.is_root else self.given("root_id")

    @property
    def holds_text(self) -> bool | str:
        """Whether an output guardrail, here or further up, has yet to pass what a model writes."""
        return self.checks_answer or self.given("holds_text")

    def passed_down(self) -> Json:
        """What every child is given, be it a member or an agent used as a tool."""
        own = {"root_id": self.root_id, "holds_text": self.holds_text}
        return {key: self.given(key) for key in _INHERITED} | own
