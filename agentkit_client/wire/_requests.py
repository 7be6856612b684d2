"""Request bodies of the agent routes."""

from typing import Any

import msgspec

from agentkit_client.errors import DefinitionError
from agentkit_client.wire._base import Wire
from agentkit_client.wire._definitions import AgentConfig


class AgentRequest(Wire, kw_only=True):
    """The body of a compile, deploy or start, in one of three forms.

    - deployed: `name`, and optionally `version`
    - native: `agent_config`
    - framework: `framework`, with `raw_config` or `skill_ref`
    """

    name: str | None = None
    version: int | None = None
    agent_config: AgentConfig | dict[str, Any] | None = None
    framework: str | None = None
    raw_config: dict[str, Any] | None = None
    skill_ref: dict[str, Any] | None = None
    model: str | None = None
    prompt: str | None = None
    session_id: str | None = None
    run_id: str | None = None
    static_plan: dict[str, Any] | None = msgspec.field(default=None, name="static_plan")
    media: list[str] | None = None
    context: dict[str, Any] | None = None
    idempotency_key: str | None = None
    credentials: list[str] | None = None
    timeout_seconds: int | None = None

    _printable = ("name", "agent_config", "framework")

    def __post_init__(self) -> None:
        if (self.name, self.agent_config, self.framework).count(None) != 2:
            raise DefinitionError("a request takes exactly one of name, agent_config and framework")
        if self.version is not None and self.name is None:
            raise DefinitionError("version selects a deployed agent, so it needs a name")
        sources = 2 - (self.raw_config, self.skill_ref).count(None)
        if sources != (self.framework is not None):
            raise DefinitionError("framework goes with exactly one of raw_config and skill_ref")


class RespondBody(Wire, kw_only=True):
    """The answer to an approval. Other pauses are answered with a plain mapping."""

    approved: bool
    reason: str | None = None

    _printable = ("approved",)


class SignalBody(Wire):
    """A message for a running agent."""

    message: str


class InspectPlanRequest(Wire, kw_only=True):
    """A plan to compile against an agent's tools, without running it."""

    agent_config: AgentConfig | dict[str, Any]
    plan: dict[str, Any]
