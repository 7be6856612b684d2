"""Request bodies of the agent routes, with an agent in the form that the server compiles."""

from typing import Any

import msgspec

from agentkit_client.errors import DefinitionError
from agentkit_client.wire._base import Wire


class GuardrailConfig(Wire, kw_only=True):
    """A check on an agent's answer or a tool's arguments."""

    name: str
    guardrail_type: str | None = None
    position: str | None = None
    on_fail: str | None = None
    max_retries: int | None = None
    patterns: list[str] | None = None
    mode: str | None = None
    message: str | None = None
    model: str | None = None
    policy: str | None = None
    max_tokens: int | None = None
    task_name: str | None = None

    _printable = ("name", "guardrail_type")


class ToolConfig(Wire, kw_only=True):
    """A tool; what `config` holds depends on `tool_type`."""

    name: str
    description: str | None = None
    input_schema: dict[str, Any] | None = None
    output_schema: dict[str, Any] | None = None
    tool_type: str | None = None
    approval_required: bool = False
    stateful: bool = False
    timeout_seconds: int | None = None
    max_calls: int | None = None
    config: dict[str, Any] | None = None
    guardrails: list[GuardrailConfig] = []

    _printable = ("name", "tool_type")


class AgentConfig(Wire, kw_only=True):
    """An agent and its children. Text is sent as it is, so the server evaluates `${...}` in it."""

    name: str
    description: str | None = None
    model: str | None = None
    base_url: str | None = None
    instructions: str | dict[str, Any] | None = None
    tools: list[ToolConfig] = []
    agents: "list[AgentConfig]" = []
    strategy: str | None = None
    router: dict[str, Any] | None = None
    guardrails: list[GuardrailConfig] = []
    handoffs: list[dict[str, Any]] = []
    callbacks: list[dict[str, Any]] = []
    max_turns: int | None = None
    max_tokens: int | None = None
    temperature: float | None = None
    timeout_seconds: int | None = None
    reasoning_effort: str | None = None
    thinking_config: dict[str, Any] | None = None
    credentials: list[str] = []
    output_type: dict[str, Any] | None = None
    termination: dict[str, Any] | None = None
    stop_when: dict[str, Any] | None = None
    gate: dict[str, Any] | None = None
    allowed_transitions: dict[str, list[str]] | None = None
    introduction: str | None = None
    synthesize: bool | None = None
    planner: "AgentConfig | None" = None
    fallback: "AgentConfig | None" = None
    fallback_max_turns: int | None = None
    planner_context: list[dict[str, Any]] = []
    code_execution: dict[str, Any] | None = None
    cli_config: dict[str, Any] | None = None
    include_contents: str | None = None
    external: bool = False
    metadata: dict[str, Any] | None = None

    _printable = ("name", "model", "strategy")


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
