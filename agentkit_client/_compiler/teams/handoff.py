"""Handoff teams, whose own model picks each member."""

from typing import Any

import msgspec

from agentkit_client._compiler.builder import (
    DEFAULT_MAX_TURNS,
    Builder,
    answering_for,
    turn_limit,
)
from agentkit_client._compiler.lone_agent import model_settings
from agentkit_client._compiler.rule_worker import RuleWorker
from agentkit_client._compiler.teams.pipelines import then_synthesis
from agentkit_client._compiler.teams.router import DONE, member_names, members_named
from agentkit_client._compiler.tools import guarded_tool_configs
from agentkit_client._compiler.worker import Job, Record
from agentkit_client._definition.agent import Agent
from agentkit_client._definition.escaping import literal
from agentkit_client._definition.strategy import Strategy
from agentkit_client._definition.structure import (
    summary_of,
    tools_of,
)
from agentkit_client._definition.termination import Termination
from agentkit_client.wire import AgentConfig

_COORDINATOR = """You are a coordinator. Read the conversation, and choose the agent to act next:

{roster}

Reply with that agent's name alone, or with {done} if the request has been met."""


def handoff(builder: Builder, team: Agent[Any]) -> AgentConfig:
    config = model_settings(builder, team)
    config.strategy = team.strategy
    config.max_turns, termination = turn_limit(team)
    if tools_of(team):  # the members become transfer tools, and the one that is called answers
        config.tools = guarded_tool_configs(builder, team)
        config.agents = [builder.config(answering_for(member, team)) for member in team.agents]
        return config
    config.agents = [builder.passed_on(member) for member in team.agents]
    config.synthesize = team.synthesize and config.output_type is None
    if termination is not None:
        config = coordinated_by_us(builder, team, config, termination)
    # The server's own synthesis is never told the output type.
    return then_synthesis(builder, team, config) if config.output_type else config


def coordinated_by_us(
    builder: Builder, team: Agent[Any], config: AgentConfig, termination: Termination
) -> AgentConfig:
    """The server's handoff loop checks no termination, so its coordinator becomes a member."""
    roster = "\n".join(f"- {member.name}: {summary_of(member)}" for member in team.agents)
    duty = literal(_COORDINATOR.format(roster=roster, done=DONE))
    instructions = f"{config.instructions}\n\n{duty}" if config.instructions else duty
    coordinator = AgentConfig(name=team.name, model=team.model, instructions=instructions)
    return msgspec.structs.replace(
        config,
        strategy=Strategy.ROUTER,
        router={
            "taskName": builder.serve(HandoffDirector(team.name, member_names(team), termination))
        },
        agents=[coordinator, *config.agents],
        max_turns=2 * (config.max_turns or DEFAULT_MAX_TURNS),
    )


class HandoffDirector(RuleWorker, frozen=True):
    """Alternates between a coordinator, which has the team's name, and the member that it picks."""

    role = "handoff"
    tag = "HandoffDirector"
    members: tuple[str, ...]
    termination: Termination

    async def handle(self, job: Job, record: Record) -> dict[str, Any]:
        turn = await record.last_turn()
        if turn and turn.agent_name == self.owner:
            named = members_named(turn.text, [*self.members, DONE])
            return {"result": named[0] if len(named) == 1 else DONE}
        is_over = turn and self.termination.is_met(await record.progress())
        return {"result": DONE if is_over else self.owner}
