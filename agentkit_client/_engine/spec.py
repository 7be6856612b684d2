"""An agent as data, which a run keeps. Each function in it is a name, to find in today's code.

These are stored, so a new field needs a default and none may be renamed.
"""

from collections.abc import Iterator
from typing import Any, Literal, Self, TypeAlias

import msgspec

from agentkit_client._definition.guardrails import OnFail, Position
from agentkit_client._definition.strategy import Strategy
from agentkit_client.models import Settings

Named: TypeAlias = str  # something of the user's that is no data, as `Code` knows it


class _Data(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    pass


class ModelSpec(_Data, frozen=True, kw_only=True):
    """A model's `name`, or else its `code`. An address is code too, since a key is sent there."""

    name: str | None = None
    code: Named | None = None
    base_url: Named | None = None
    settings: Settings = Settings()


class GuardrailSpec(_Data, frozen=True, kw_only=True):
    """It has a `function`, or a `model` and a `policy`, or `patterns` with their flags."""

    name: str
    position: Position = "output"
    on_fail: OnFail = "raise"
    max_retries: int = 3
    function: Named | None = None
    model: ModelSpec | None = None
    policy: str = ""
    patterns: list[tuple[str, int]] = []
    mode: Literal["block", "allow"] = "block"
    message: str = ""
    replacement: str = ""


class ToolSpec(_Data, frozen=True, kw_only=True):
    """A tool, or a `service` that stands for the tools which it has when a run asks.

    Attributes:
        kind: `function`, `service`, or that of a `ServerTool`.
        code: The function's tool, or the service.
        approval: For the other kinds, a tool that has their rule.
    """

    name: str
    kind: str = "function"
    description: str = ""
    schema: dict[str, Any] = {}
    code: Named | None = None
    approval: Named | None = None
    agent: "AgentSpec | None" = None
    settings: dict[str, Any] = {}
    approval_required: bool = False
    approval_timeout: float | None = None
    max_calls: int | None = None
    guardrails: list[GuardrailSpec] = []
    credentials: list[str] = []


class TerminationSpec(_Data, frozen=True, kw_only=True):
    """One of our conditions by its class, fields and parts, or else the user's own `code`."""

    kind: str = ""
    fields: dict[str, Any] = {}
    parts: "list[TerminationSpec]" = []
    code: Named | None = None


class HandoffSpec(_Data, frozen=True, kw_only=True):
    """A `predicate`, or else `text` to find in the result of `tool` or in the answer."""

    target: str
    text: str = ""
    tool: str | None = None
    predicate: Named | None = None


class OutputSpec(_Data, frozen=True, kw_only=True):
    """The type itself is needed only to check an answer before a retry."""

    schema: dict[str, Any]
    retries: int = 0
    type: Named | None = None


class NoteSpec(_Data, frozen=True, kw_only=True):
    """Something for a planner to read."""

    text: str = ""
    document: Named | None = None


class AgentSpec(_Data, frozen=True, kw_only=True):
    """The fields of an `Agent`, with all that it inherits from its team filled in."""

    name: str
    summary: str = ""
    model: ModelSpec = ModelSpec()
    instructions: str = ""
    instructions_function: Named | None = None
    own_loop: Named | None = None
    tools: list[ToolSpec] = []
    agents: "list[AgentSpec]" = []
    strategy: Strategy = Strategy.HANDOFF
    synthesize: bool = True
    router: "AgentSpec | Named | None" = None
    handoffs: list[HandoffSpec] = []
    allowed_transitions: dict[str, list[str]] | None = None
    termination: TerminationSpec | None = None
    stop_when: Named | None = None
    gate: Named | None = None
    required_tools: list[str] = []
    planner: "AgentSpec | None" = None
    planner_context: list[NoteSpec] = []
    fallback: "AgentSpec | None" = None
    guardrails: list[GuardrailSpec] = []
    callbacks: dict[str, Named] = {}
    on_full_context: Named | None = None
    output: OutputSpec | None = None
    budget: dict[str, float] = {}
    max_turns: int = 100
    timeout: float | None = None
    credentials: list[str] = []
    sees_only_the_prompt: bool = False
    metadata: dict[str, Any] = {}

    def member(self, name: str) -> "AgentSpec":
        return next(each for each in self.agents if each.name == name)

    def guardrails_at(self, position: Position) -> list[GuardrailSpec]:
        return [each for each in self.guardrails if each.position == position]

    def walk(self) -> "Iterator[AgentSpec]":
        """This agent, and all within it."""
        yield self
        called = (tool.agent for tool in self.tools)
        for each in (*self.agents, self.router, self.planner, self.fallback, *called):
            if isinstance(each, AgentSpec):
                yield from each.walk()


class Spec(_Data, frozen=True, kw_only=True):
    """What `Definition.data` holds.

    Attributes:
        needs: All the code that its runs may look for.
        is_stateful: Whether each run belongs to the process that starts it.
    """

    format: int
    agent: AgentSpec
    needs: list[Named] = []
    is_stateful: bool = False

    @classmethod
    def read(cls, data: bytes) -> Self:
        return msgspec.json.decode(data, type=cls)
