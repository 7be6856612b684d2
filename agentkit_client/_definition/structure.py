"""Questions about a definition: its tools, its members, and all that lies within it."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias, cast

from agentkit_client._definition.guardrails import Guardrail
from agentkit_client._definition.server_tools import ServerTool
from agentkit_client._definition.strategy import Strategy
from agentkit_client._definition.tool import Tool
from agentkit_client.errors import DefinitionError

if TYPE_CHECKING:
    from agentkit_client._definition.agent import Agent

Definition: TypeAlias = "Agent[Any]"  # for the modules that `Agent` itself imports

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


def staff_of(agent: Definition) -> list[Definition]:
    """The agents that take turns within this one."""
    router = None if callable(agent.router) else agent.router
    return [*agent.agents, *filter(None, (router, agent.planner, agent.fallback))]


def children_of(agent: Definition) -> list[Definition]:
    """Its staff, and the agents that it uses as tools."""
    called = [tool.agent for tool in agent.tools if isinstance(tool, ServerTool) and tool.agent]
    return [*staff_of(agent), *called]


def walk(agent: Definition) -> Iterator[Definition]:
    """The agent, and every member and agent used as a tool within it."""
    yield agent
    for each in children_of(agent):
        yield from walk(each)


def refusal(agent: Definition, problem: str) -> DefinitionError:
    return DefinitionError(f"agent {agent.name!r}: {problem}")
