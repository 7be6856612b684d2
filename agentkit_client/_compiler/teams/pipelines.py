"""Sequential and parallel teams, in which each member runs once."""

from typing import Any

from agentkit_client._compiler.builder import Builder, answering_for, pipeline
from agentkit_client._compiler.lone_agent import lone_agent
from agentkit_client._definition import names
from agentkit_client._definition.agent import Agent
from agentkit_client._definition.strategy import Strategy
from agentkit_client.wire import AgentConfig

_SYNTHESIS = (
    "Several agents have worked on the user's request, and their answers follow it. "
    "Combine them into one answer that loses nothing the user needs."
)


def sequential(builder: Builder, team: Agent[Any]) -> AgentConfig:
    *earlier, last = team.agents
    steps = [builder.passed_on(member) for member in earlier]
    return pipeline(team.name, *steps, builder.config(answering_for(last, team)))


def parallel(builder: Builder, team: Agent[Any]) -> AgentConfig:
    members = [builder.passed_on(member, keeps_json=True) for member in team.agents]
    config = AgentConfig(name=team.name, strategy=team.strategy, agents=members)
    return then_synthesis(builder, team, config) if team.synthesize else config


def then_synthesis(builder: Builder, team: Agent[Any], config: AgentConfig) -> AgentConfig:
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
        budget=None,
    )
    writer = lone_agent(builder, alone)
    writer.name = names.added(team.name, "synthesis")
    return pipeline(team.name, config, writer)
