"""Handoff teams, whose own model picks each member."""

from typing import Any

import msgspec

from agentkit_client._definition.agent import Agent
from agentkit_client._definition.choices import DONE, members_named
from agentkit_client._definition.escaping import literal
from agentkit_client._definition.placement import DEFAULT_MAX_TURNS
from agentkit_client._definition.strategy import Strategy
from agentkit_client._definition.structure import (
    summary_of,
    tools_of,
)
from agentkit_client._server_loop.compiler.blueprint import Json
from agentkit_client._server_loop.compiler.builder import Builder
from agentkit_client._server_loop.compiler.callbacks import (
    Instructor,
    model_callbacks,
    observer_tasks,
)
from agentkit_client._server_loop.compiler.lone_agent import model_settings
from agentkit_client._server_loop.compiler.rule_worker import RuleWorker
from agentkit_client._server_loop.compiler.stopping import StopRule, should_stop, turn_limit
from agentkit_client._server_loop.compiler.teams.discussion import TeamStopper
from agentkit_client._server_loop.compiler.teams.pipelines import then_synthesis
from agentkit_client._server_loop.compiler.teams.router import member_names
from agentkit_client._server_loop.compiler.tools import guarded_tool_configs
from agentkit_client._server_loop.compiler.worker import Job, Record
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
        config.agents = [builder.config(member) for member in team.agents]
        return config
    config.agents = [builder.passed_on(member) for member in team.agents]
    # The server's own synthesis is never told the output type, and calls no callback.
    writes_itself = team.synthesize and bool(config.output_type or model_callbacks(team))
    config.synthesize = team.synthesize and not writes_itself
    if termination is not None and not builder.profile.ignores_handoff_termination:
        config.stop_when = {"taskName": builder.serve(TeamStopper(team.name, termination))}
        termination = None
    if termination is not None or model_callbacks(team):
        config = _with_own_coordinator(builder, team, config, termination)
    return then_synthesis(builder, team, config) if writes_itself else config


def _with_own_coordinator(
    builder: Builder, team: Agent[Any], config: AgentConfig, termination: StopRule
) -> AgentConfig:
    """The server's coordinator has no termination and no callbacks, so ours is a member."""
    roster = "\n".join(f"- {member.name}: {summary_of(member)}" for member in team.agents)
    duty = _COORDINATOR.format(roster=roster, done=DONE)
    instructions: str | Json
    if callable(team.instructions):
        instructions = {
            "_worker_ref": builder.serve(Instructor(team.name, team.instructions, duty))
        }
    else:
        instructions = literal(f"{team.instructions}\n\n{duty}" if team.instructions else duty)
    coordinator = AgentConfig(
        name=team.name,
        model=config.model,
        instructions=instructions,
        base_url=config.base_url,
        temperature=config.temperature,
        reasoning_effort=config.reasoning_effort,
        thinking_config=config.thinking_config,
        max_tokens=config.max_tokens if config.thinking_config else None,
        callbacks=observer_tasks(builder, team.name, model_callbacks(team)),
    )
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
    termination: StopRule

    async def handle(self, job: Job, record: Record) -> dict[str, Any]:
        turn = await record.last_turn()
        if turn and turn.agent_name == self.owner:
            named = members_named(turn.text, [*self.members, DONE])
            return {"result": named[0] if len(named) == 1 else DONE}
        is_over = turn and await should_stop(self.termination, turn, job, record)
        return {"result": DONE if is_over else self.owner}
