"""What depends on where an agent stands: what it inherits, and what is refused there."""

from collections.abc import Callable
from typing import Any

from agentkit_client._definition import names
from agentkit_client._definition.agent import Agent
from agentkit_client._definition.strategy import Strategy
from agentkit_client._definition.structure import (
    WITHOUT_LOOP,
    children_of,
    has_typed_answer,
    is_team,
    needs_plan,
    refusal,
    takes_own_turns,
    tools_of,
    walk,
)

DEFAULT_MAX_TURNS = 100
_LONGEST_TOOL_NAME = 64


def check(root: Agent[Any]) -> None:
    """Raise `DefinitionError` for the first part of `root` that cannot work where it is."""
    _check_position(root, None)
    for team in walk(root):
        for each in children_of(team):
            _check_position(each, team)
        if team.strategy is Strategy.SWARM:
            for member in team.agents:
                _check_transfers(member, team)


def with_inheritance(team: Agent[Any]) -> Agent[Any]:
    """The team, with what its members take from it set on them."""
    if has_typed_answer(team) and (speakers := _speakers(team)):
        agents = [_answering_for(each, team) if each in speakers else each for each in team.agents]
        team = team.replace(agents=agents)
    if (most := team.max_turns) and team.strategy in WITHOUT_LOOP:
        return with_staff(
            team, lambda each: each.replace(max_turns=min(most, each.max_turns or most))
        )
    return team


def _answering_for(member: Agent[Any], team: Agent[Any]) -> Agent[Any]:
    """A member whose answer is the team's must be told the team's output type."""
    if has_typed_answer(team) and member.output_type is None:
        member = member.replace(output_type=team.output_type)
    if team.output_retries > member.output_retries and has_typed_answer(member):
        member = member.replace(output_retries=team.output_retries)
    return member


def with_staff(team: Agent[Any], change: Callable[[Agent[Any]], Agent[Any]]) -> Agent[Any]:
    """The team with each agent that takes turns in it changed."""
    slots = {field: getattr(team, field) for field in ("router", "planner", "fallback")}
    changed = {field: change(each) for field, each in slots.items() if isinstance(each, Agent)}
    return team.replace(agents=[change(each) for each in team.agents], **changed)


def _speakers(team: Agent[Any]) -> list[Agent[Any]]:
    """The members whose answer may become the team's."""
    if team.strategy is Strategy.SEQUENTIAL:
        return [team.agents[-1]]
    passes_on = team.strategy in (Strategy.ROUTER, Strategy.SWARM) or takes_own_turns(team)
    return list(team.agents) if passes_on else []


def _check_position(agent: Agent[Any], team: Agent[Any] | None) -> None:
    strategy = team.strategy if team and agent in team.agents else None
    if agent.handoffs and Strategy.SWARM not in (strategy, agent.strategy):
        raise refusal(agent, "its handoffs work only in a team with Strategy.SWARM")
    if agent.gate and not (team and strategy is Strategy.SEQUENTIAL and agent in team.agents[:-1]):
        raise refusal(agent, "its gate works only if another step of a pipeline follows it")
    if team and needs_plan(agent):
        raise refusal(agent, "within another agent it gets no plan, so it needs a planner")


def _check_transfers(member: Agent[Any], swarm: Agent[Any]) -> None:
    if is_team(member):  # it has no model to call them
        return
    if any(tool.name.startswith(names.transfer_tool(member.name, "")) for tool in tools_of(member)):
        raise refusal(member, "one of its tools is named like a transfer tool: rename it")
    allowed = swarm.allowed_transitions
    peers = [each.name for each in swarm.agents if each is not member]
    for peer in peers if allowed is None else names.many(allowed.get(member.name, ())):
        if len(name := names.transfer_tool(member.name, peer)) > _LONGEST_TOOL_NAME:
            problem = f"the tool name {name!r} is too long for a model: shorten either name"
            raise refusal(member, problem)
