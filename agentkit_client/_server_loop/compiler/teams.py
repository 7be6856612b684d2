"""Teams in wire form, rewritten where the server would not keep to their strategy."""

import copy
from typing import Any

import msgspec

from agentkit_client._definition import names
from agentkit_client._definition.agent import Agent
from agentkit_client._definition.callbacks import Callbacks, by_position
from agentkit_client._definition.choices import DONE
from agentkit_client._definition.handoffs import Handoff
from agentkit_client._definition.placement import DEFAULT_MAX_TURNS
from agentkit_client._definition.strategy import Strategy
from agentkit_client._definition.structure import has_typed_answer, is_team, summary_of, tools_of
from agentkit_client._definition.tool import Tool
from agentkit_client._server_loop.compiler.builder import Builder, model_name, pipeline
from agentkit_client._server_loop.compiler.lone_agent import (
    callback_tasks,
    lone_agent,
    model_settings,
)
from agentkit_client._server_loop.compiler.steering import (
    HandoffDirector,
    PipelineGate,
    Router,
    Selector,
    StopRule,
    SwarmDirector,
    TeamStopper,
    transfer,
    turn_limit,
)
from agentkit_client._server_loop.compiler.tool_configs import guarded_tool_configs
from agentkit_client._server_loop.compiler.worker import SHARED, RuleWorker
from agentkit_client.wire import AgentConfig

_SYNTHESIS = (
    "Several agents have worked on the user's request, and their answers follow it. "
    "Combine them into one answer that loses nothing the user needs."
)
_COORDINATOR = """You are a coordinator. Read the conversation, and choose the agent to act next:

{roster}

Reply with that agent's name alone, or with {done} if the request has been met."""
_TRANSFER = Tool(transfer)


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
    if builder.profile.ignores_parallel_synthesis or _model_callbacks(team) or team.output_retries:
        return _then_synthesis(builder, team, config)
    config = model_settings(builder, team)
    return msgspec.structs.replace(config, strategy=team.strategy, agents=members, synthesize=True)


def discussion(builder: Builder, team: Agent[Any]) -> AgentConfig:
    members = [builder.passed_on(member) for member in team.agents]
    max_turns, termination = turn_limit(team)
    config = AgentConfig(
        name=team.name, strategy=team.strategy, agents=members, max_turns=max_turns
    )
    if team.strategy is Strategy.MANUAL:
        builder.serve(Selector(team.name))
    if team.strategy is Strategy.MANUAL or termination is not None:
        stopper = TeamStopper(SHARED if termination is None else team.name, termination)
        config.stop_when = {"taskName": builder.serve(stopper)}
    if team.strategy is Strategy.ROUND_ROBIN and builder.profile.skips_first_member:
        config.agents = [members[-1], *members[:-1]]  # the server starts with the second
    return _then_synthesis(builder, team, config) if has_typed_answer(team) else config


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
    writes_itself = team.synthesize and bool(config.output_type or _model_callbacks(team))
    config.synthesize = team.synthesize and not writes_itself
    if termination is not None and not builder.profile.ignores_handoff_termination:
        config.stop_when = {"taskName": builder.serve(TeamStopper(team.name, termination))}
        termination = None
    if termination is not None or _model_callbacks(team):
        config = _with_own_coordinator(builder, team, config, termination)
    return _then_synthesis(builder, team, config) if writes_itself else config


def _with_own_coordinator(
    builder: Builder, team: Agent[Any], config: AgentConfig, termination: StopRule
) -> AgentConfig:
    """The server's coordinator has no termination and no callbacks, so ours is a member."""
    roster = "\n".join(f"- {member.name}: {summary_of(member)}" for member in team.agents)
    coordinator = model_settings(builder, team, _COORDINATOR.format(roster=roster, done=DONE))
    coordinator.output_type = None
    coordinator.max_tokens = team.max_tokens if coordinator.thinking_config else None
    coordinator.callbacks = callback_tasks(builder, team.name, _model_callbacks(team))
    director = HandoffDirector(team.name, _member_names(team), termination)
    return msgspec.structs.replace(
        config,
        strategy=Strategy.ROUTER,
        router={"taskName": builder.serve(director)},
        agents=[coordinator, *config.agents],
        max_turns=2 * (config.max_turns or DEFAULT_MAX_TURNS),
    )


def router(builder: Builder, team: Agent[Any]) -> AgentConfig:
    """The server's router takes `math` for DONE, and would ask again after each answer."""
    members = [builder.config(member) for member in team.agents]
    function = None if isinstance(team.router, Agent) else team.router
    director = Router(team.name, _member_names(team), function)
    dispatch = _routed_loop(builder, team, director, members, 1)
    if isinstance(team.router, Agent):
        return pipeline(team.name, builder.config(team.router), dispatch)
    return dispatch


def swarm(builder: Builder, team: Agent[Any]) -> AgentConfig:
    """In the server's swarm the parent speaks first, and members lose rules and guardrails."""
    # A swarm within this one keeps its rules, which are about its own members.
    outer = [member for member in team.agents if member.strategy is not Strategy.SWARM]
    rules: list[tuple[str | None, Handoff]] = [
        (member.name, rule) for member in outer for rule in member.handoffs
    ]
    rules += [(None, rule) for rule in team.handoffs]
    max_turns, termination = turn_limit(team)
    director = SwarmDirector(team.name, _member_names(team), tuple(rules), termination)
    members = [
        builder.config(_with_transfers(team, member), as_text=True, in_swarm=True)
        for member in team.agents
    ]
    return _routed_loop(builder, team, director, members, max_turns)


def _with_transfers(team: Agent[Any], member: Agent[Any]) -> Agent[Any]:
    if is_team(member):  # it has no model to call them
        return member
    allowed = team.allowed_transitions
    targets = _member_names(team) if allowed is None else names.many(allowed.get(member.name, ()))
    peers = [peer for peer in team.agents if peer.name in targets and peer.name != member.name]
    return member.replace(tools=[*member.tools, *(_transfer_tool(member, to) for to in peers)])


def _transfer_tool(member: Agent[Any], peer: Agent[Any]) -> Tool[..., Any]:
    name = names.transfer_tool(member.name, peer.name)
    purpose = f"Pass the conversation to {peer.name}, with a message on what is left to do."
    tool = copy.copy(_TRANSFER)  # there is one for each pair, and reading a signature is slow
    tool.name, tool.description = name, f"{purpose} About that agent: {summary_of(peer)}"
    tool.options = {"name": tool.name, "description": tool.description}
    return tool


def _routed_loop(
    builder: Builder,
    team: Agent[Any],
    director: RuleWorker,
    members: list[AgentConfig],
    max_turns: int | None,
) -> AgentConfig:
    """The server's router loop, in which `director` names each speaker."""
    return AgentConfig(
        name=team.name,
        model=model_name(team) or "openai/unused",  # the server insists on one, and never calls it
        strategy=Strategy.ROUTER,
        router={"taskName": builder.serve(director)},
        agents=members,
        max_turns=max_turns,
        synthesize=False,
    )


def _then_synthesis(builder: Builder, team: Agent[Any], config: AgentConfig) -> AgentConfig:
    """Has the team's model write the answer in a second step, where the server's would not."""
    instructions = team.instructions
    if not callable(instructions):
        instructions = "\n\n".join(filter(None, [instructions, _SYNTHESIS]))
    alone = team.replace(
        instructions=instructions,
        agents=(),
        strategy=Strategy.HANDOFF,
        guardrails=(),
        callbacks=_model_callbacks(team),
        termination=None,
        stop_when=None,
        credentials=(),
        timeout=None,
        budget=None,
    )
    writer = lone_agent(builder, alone)
    writer.name = names.added(team.name, "synthesis")
    return pipeline(team.name, config, writer)


def _model_callbacks(team: Agent[Any]) -> Callbacks | None:
    """Those of a team that go to an agent which we add to speak for it."""
    given = team.callbacks or Callbacks()
    on_model = Callbacks(before_model=given.before_model, after_model=given.after_model)
    return on_model if by_position(on_model) else None


def _member_names(team: Agent[Any]) -> tuple[str, ...]:
    return tuple(member.name for member in team.agents)
