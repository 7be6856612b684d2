"""The strategies whose loop the server has, if not quite as the definition means it."""

from typing import TYPE_CHECKING, Any

import msgspec

from agentkit_client._definition import names
from agentkit_client._definition.agent import Agent
from agentkit_client._definition.helpers.base import SHARED
from agentkit_client._definition.helpers.directors import Selector, TeamStopper
from agentkit_client._definition.rewrites.directed import coordinated_by_us
from agentkit_client._definition.rewrites.shapes import pipeline
from agentkit_client._definition.rewrites.speakers import lone_agent, model_settings, turn_limit
from agentkit_client._definition.rewrites.tools import guarded_tool_configs
from agentkit_client._definition.strategy import Strategy
from agentkit_client.wire import AgentConfig

if TYPE_CHECKING:
    from agentkit_client._definition.compiler import Compiler

_SYNTHESIS = (
    "Several agents have worked on the user's request, and their answers follow it. "
    "Combine them into one answer that loses nothing the user needs."
)


def sequential(compiler: "Compiler", team: Agent[Any]) -> AgentConfig:
    *earlier, last = team.agents
    steps = [compiler.passed_on(member) for member in earlier]
    return pipeline(team.name, *steps, compiler.config(last._answering_for(team)))


def parallel(compiler: "Compiler", team: Agent[Any]) -> AgentConfig:
    members = [compiler.passed_on(member, keeps_json=True) for member in team.agents]
    config = AgentConfig(name=team.name, strategy=team.strategy, agents=members)
    return _then_synthesis(compiler, team, config) if team.synthesize else config


def handoff(compiler: "Compiler", team: Agent[Any]) -> AgentConfig:
    config = model_settings(compiler, team)
    config.strategy = team.strategy
    config.max_turns, termination = turn_limit(team)
    if team._tools:  # the members become transfer tools, and the one that is called answers
        config.tools = guarded_tool_configs(compiler, team)
        config.agents = [compiler.config(member._answering_for(team)) for member in team.agents]
        return config
    config.agents = [compiler.passed_on(member) for member in team.agents]
    config.synthesize = team.synthesize and config.output_type is None
    if termination is not None:
        config = coordinated_by_us(compiler, team, config, termination)
    # The server's own synthesis is never told the output type.
    return _then_synthesis(compiler, team, config) if config.output_type else config


def discussion(compiler: "Compiler", team: Agent[Any]) -> AgentConfig:
    members = [compiler.passed_on(member) for member in team.agents]
    max_turns, termination = turn_limit(team)
    config = AgentConfig(
        name=team.name, strategy=team.strategy, agents=members, max_turns=max_turns
    )
    if team.strategy is Strategy.MANUAL:
        compiler.serve(Selector(team.name))
    if team.strategy is Strategy.MANUAL or termination is not None:
        stopper = TeamStopper(SHARED if termination is None else team.name, termination)
        config.stop_when = {"taskName": compiler.serve(stopper)}
    return _start_with_first(config) if team.strategy is Strategy.ROUND_ROBIN else config


def _start_with_first(config: AgentConfig) -> AgentConfig:
    """The server's round robin starts at the second member."""
    *others, last = config.agents
    return msgspec.structs.replace(config, agents=[last, *others])


def _then_synthesis(compiler: "Compiler", team: Agent[Any], config: AgentConfig) -> AgentConfig:
    """The server ignores `synthesize` under parallel, so the team's model is a second step."""
    instructions = team.instructions
    if not callable(instructions):
        instructions = "\n\n".join(filter(None, [instructions, _SYNTHESIS]))
    alone = team.replace(
        instructions=instructions,
        agents=(),
        strategy=Strategy.HANDOFF,
        guardrails=(),
        termination=None,
        credentials=(),
        timeout=None,
    )
    writer = lone_agent(compiler, alone)
    writer.name = names.helper(team.name, "synthesis")
    return pipeline(team.name, config, writer)
