"""Questions about a definition: its tools, its members, and all that lies within it."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeVar, cast

from agentkit_client._definition.callbacks import Callbacks
from agentkit_client._definition.commands import CliConfig, CodeExecutionConfig
from agentkit_client._definition.guardrails import Guardrail
from agentkit_client._definition.handoffs import Handoff
from agentkit_client._definition.server_tools import ServerTool
from agentkit_client._definition.strategy import Strategy
from agentkit_client._definition.termination import Termination
from agentkit_client._definition.tool import Tool
from agentkit_client.errors import DefinitionError


class Definition:
    """An `Agent`, as the modules that `Agent` itself imports see it."""

    name: str
    model: object
    instructions: object
    description: str | None
    tools: Sequence[object]
    agents: "Sequence[Definition]"
    strategy: Strategy
    synthesize: bool
    router: object
    handoffs: Sequence[Handoff]
    allowed_transitions: Mapping[str, Sequence[str]] | None
    termination: Termination | None
    stop_when: object
    gate: object
    required_tools: Sequence[str]
    prefill_tools: object
    planner: "Definition | None"
    planner_context: Sequence[object]
    fallback: "Definition | None"
    guardrails: Sequence[object]
    callbacks: Callbacks | None
    output_type: object
    output_retries: int
    budget: object
    max_turns: int | None
    max_tokens: int | None
    temperature: float | None
    reasoning_effort: str | None
    thinking_budget_tokens: int | None
    model_timeout: int | None
    credentials: Sequence[str]
    code_execution: CodeExecutionConfig | None
    cli_config: CliConfig | None
    include_contents: str | None
    metadata: Mapping[str, Any] | None
    on_server: bool


AgentT = TypeVar("AgentT", bound=Definition)

DEFAULT_MAX_TOKENS = 16384  # the server's
DISCUSSIONS = (Strategy.ROUND_ROBIN, Strategy.RANDOM, Strategy.MANUAL)
WITHOUT_LOOP = (Strategy.SEQUENTIAL, Strategy.PARALLEL, Strategy.ROUTER, Strategy.PLAN_EXECUTE)


def tools_of(agent: Definition) -> list[Tool[..., Any] | ServerTool]:
    """Those that were listed, and those that run code and commands."""
    configs = (agent.code_execution, agent.cli_config)
    local = [config.tool_for(agent.name) for config in configs if config]
    return [*cast("Sequence[Tool[..., Any] | ServerTool]", agent.tools), *local]


def guardrails_of(agent: Definition) -> tuple[Guardrail, ...]:
    """An agent makes a `Guardrail` of each plain function that it is given."""
    return cast("tuple[Guardrail, ...]", agent.guardrails)


def is_team(agent: Definition) -> bool:
    return bool(agent.agents) or agent.strategy is Strategy.PLAN_EXECUTE


def has_typed_answer(agent: Definition) -> bool:
    return agent.output_type not in (None, str)


def takes_own_turns(agent: Definition) -> bool:
    """Whether its own model does the work, as that of a handoff team with tools does too."""
    return not is_team(agent) or (agent.strategy is Strategy.HANDOFF and bool(tools_of(agent)))


def needs_plan(agent: Definition) -> bool:
    return agent.strategy is Strategy.PLAN_EXECUTE and agent.planner is None


def summary_of(agent: Definition) -> str:
    """What other agents read when they choose this one."""
    written = agent.instructions if isinstance(agent.instructions, str) else None
    return agent.description or written or agent.name


def staff_of(agent: AgentT) -> list[AgentT]:
    """The agents that take turns within this one."""
    router = None if callable(agent.router) else agent.router
    others = filter(None, (router, agent.planner, agent.fallback))
    return cast("list[AgentT]", [*agent.agents, *others])


def walk(agent: AgentT) -> Iterator[AgentT]:
    """The agent, and every member and agent used as a tool within it."""
    yield agent
    called = [tool.agent for tool in agent.tools if isinstance(tool, ServerTool) and tool.agent]
    for each in (*staff_of(agent), *called):
        yield from walk(each)


def refusal(agent: Definition, problem: str) -> DefinitionError:
    return DefinitionError(f"agent {agent.name!r}: {problem}")
