"""The strategies in which a worker of ours names each speaker, in the server's router loop."""

from typing import TYPE_CHECKING, Any

import msgspec

from agentkit_client._definition import names
from agentkit_client._definition.agent import Agent
from agentkit_client._definition.escaping import literal
from agentkit_client._definition.handoffs import Handoff
from agentkit_client._definition.helpers.base import Helper
from agentkit_client._definition.helpers.directors import (
    DONE,
    HandoffDirector,
    Router,
    SwarmDirector,
)
from agentkit_client._definition.rewrites.shapes import pipeline
from agentkit_client._definition.rewrites.speakers import DEFAULT_MAX_TURNS, turn_limit
from agentkit_client._definition.strategy import Strategy
from agentkit_client._definition.termination import Termination
from agentkit_client._definition.tool import Tool
from agentkit_client.wire import AgentConfig

if TYPE_CHECKING:
    from agentkit_client._definition.compiler import Compiler

_LONGEST_TOOL_NAME = 64
_COORDINATOR = """You are a coordinator. Read the conversation, and choose the agent to act next:

{roster}

Reply with that agent's name alone, or with {done} if the request has been met."""


def router(compiler: "Compiler", team: Agent[Any]) -> AgentConfig:
    """The server's router takes `math` for DONE, and would ask again after each answer."""
    members = [compiler.config(member._answering_for(team)) for member in team.agents]
    if not isinstance(team.router, Agent):
        return _loop(compiler, team, Router(team.name, _names(team), team.router), members, 1)
    dispatch = _loop(compiler, team, Router(team.name, _names(team)), members, 1)
    return pipeline(team.name, compiler.config(team.router), dispatch)


def swarm(compiler: "Compiler", team: Agent[Any]) -> AgentConfig:
    """In the server's swarm the parent speaks first, and members lose rules and guardrails."""
    # A swarm within this one keeps its rules, which are about its own members.
    outer = [member for member in team.agents if member.strategy is not Strategy.SWARM]
    rules: list[tuple[str | None, Handoff]] = [
        (member.name, rule) for member in outer for rule in member.handoffs
    ]
    rules += [(None, rule) for rule in team.handoffs]
    max_turns, termination = turn_limit(team)
    director = SwarmDirector(team.name, _names(team), tuple(rules), termination)
    members = [
        compiler.config(_with_transfers(team, member), as_text=True, in_swarm=True)
        for member in team.agents
    ]
    return _loop(compiler, team, director, members, max_turns)


def coordinated_by_us(
    compiler: "Compiler", team: Agent[Any], config: AgentConfig, termination: Termination
) -> AgentConfig:
    """The server's handoff loop checks no termination, so its coordinator becomes a member."""
    roster = "\n".join(f"- {member.name}: {member._summary}" for member in team.agents)
    duty = literal(_COORDINATOR.format(roster=roster, done=DONE))
    instructions = f"{config.instructions}\n\n{duty}" if config.instructions else duty
    coordinator = AgentConfig(name=team.name, model=team.model, instructions=instructions)
    return msgspec.structs.replace(
        config,
        strategy=Strategy.ROUTER,
        router={"taskName": compiler.serve(HandoffDirector(team.name, _names(team), termination))},
        agents=[coordinator, *config.agents],
        max_turns=2 * (config.max_turns or DEFAULT_MAX_TURNS),
    )


def transfer(message: str = "") -> str:
    """The function of every transfer tool. The director reads the call from the record."""
    return "Transferred."


def _with_transfers(team: Agent[Any], member: Agent[Any]) -> Agent[Any]:
    member = member._answering_for(team)
    if member._is_team:  # it has no model to call them
        return member
    if any(tool.name.startswith(names.transfer_tool(member.name, "")) for tool in member._tools):
        raise member._error("one of its tools is named like a transfer tool: rename it")
    allowed = team.allowed_transitions
    targets = _names(team) if allowed is None else names.many(allowed.get(member.name, ()))
    peers = [peer for peer in team.agents if peer.name in targets and peer.name != member.name]
    return member.replace(tools=[*member.tools, *(_transfer_tool(member, to) for to in peers)])


def _transfer_tool(member: Agent[Any], peer: Agent[Any]) -> Tool[..., Any]:
    name = names.transfer_tool(member.name, peer.name)
    if len(name) > _LONGEST_TOOL_NAME:
        raise member._error(f"the tool name {name!r} is too long for a model: shorten either name")
    purpose = f"Pass the conversation to {peer.name}, with a message on what is left to do."
    return Tool(transfer, name=name, description=f"{purpose} About that agent: {peer._summary}")


def _loop(
    compiler: "Compiler",
    team: Agent[Any],
    director: Helper,
    members: list[AgentConfig],
    max_turns: int | None,
) -> AgentConfig:
    return AgentConfig(
        name=team.name,
        model=team.model or "openai/unused",  # the server insists on one, and never calls it
        strategy=Strategy.ROUTER,
        router={"taskName": compiler.serve(director)},
        agents=members,
        max_turns=max_turns,
        synthesize=False,
    )


def _names(team: Agent[Any]) -> tuple[str, ...]:
    return tuple(member.name for member in team.agents)
