"""Sequential and parallel teams, in which each member runs once."""

from typing import Any

import msgspec

from agentkit_client._definition import names
from agentkit_client._definition.agent import Agent
from agentkit_client._definition.strategy import Strategy
from agentkit_client._server_loop.compiler.builder import Builder, pipeline
from agentkit_client._server_loop.compiler.callbacks import model_callbacks
from agentkit_client._server_loop.compiler.lone_agent import lone_agent, model_settings
from agentkit_client._server_loop.compiler.stopping import PipelineGate
from agentkit_client.wire import AgentConfig

_SYNTHESIS = (
    "Several agents have worked on the user's request, and their answers follow it. "
    "Combine them into one answer that loses nothing the user needs."
)


def sequential(builder: Builder, team: Agent[Any]) -> AgentConfig:
    *earlier, last = team.agents
    steps = [_step(builder, member) for member in earlier]
    return pipeline(team.name, *steps, builder.config(last))


def _step(builder: Builder, member: Agent[Any]) -> AgentConfig:
    if member.gate is None:
        return builder.passed_on(member)
    config = builder.passed_on(member.replace(gate=None))
    config.gate = {"taskName": builder.serve(PipelineGate(member.name, member.gate))}
    return config


def parallel(builder: Builder, team: Agent[Any]) -> AgentConfig:
    members = [builder.passed_on(member, keeps_json=True) for member in team.agents]
    config = AgentConfig(name=team.name, strategy=team.strategy, agents=members)
    if not team.synthesize:
        return config
    if builder.profile.ignores_parallel_synthesis or model_callbacks(team) or team.output_retries:
        return then_synthesis(builder, team, config)
    settings = model_settings(builder, team)
    return msgspec.structs.replace(
        settings, strategy=team.strategy, agents=members, synthesize=True
    )


def then_synthesis(builder: Builder, team: Agent[Any], config: AgentConfig) -> AgentConfig:
    """Has the team's model write the answer in a second step, where the server's would not."""
    instructions = team.instructions
    if not callable(instructions):
        instructions = "\n\n".join(filter(None, [instructions, _SYNTHESIS]))
    alone = team.replace(
        instructions=instructions,
        agents=(),
        strategy=Strategy.HANDOFF,
        guardrails=(),
        callbacks=model_callbacks(team),
        termination=None,
        stop_when=None,
        credentials=(),
        timeout=None,
        budget=None,
    )
    writer = lone_agent(builder, alone)
    writer.name = names.added(team.name, "synthesis")
    return pipeline(team.name, config, writer)
