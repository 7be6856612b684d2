"""The members pass the conversation to each other."""

from agentkit_client import _codec
from agentkit_client._definition.handoffs import Turn
from agentkit_client._definition.strategy import Strategy
from agentkit_client._engine.journal import entries as e
from agentkit_client._engine.scope import Scope
from agentkit_client._engine.spec import AgentSpec, HandoffSpec
from agentkit_client._engine.strategies.talk import Talk


async def swarm(scope: Scope) -> e.Outcome:
    team, talk = scope.agent, Talk(scope)
    speaker = team.agents[0]
    while True:
        outcome = await talk.give_turn(speaker, _peers(team, speaker))
        following = None if await talk.is_over() else await _next(scope, speaker, talk.turns)
        if following is None and outcome.transfer_to:  # whose text is meant for that member
            reason = f"swarm {team.name!r} ended during a transfer to {outcome.transfer_to!r}"
            return e.Outcome(
                finish_reason="TOOL_CALLS", reason=reason, is_out_of_turns=talk.is_out_of_turns
            )
        if following is None:
            return outcome
        speaker = team.member(following)


def _peers(team: AgentSpec, speaker: AgentSpec) -> list[AgentSpec]:
    others = [member for member in team.agents if member is not speaker]
    if team.allowed_transitions is None:
        return others
    return [each for each in others if each.name in team.allowed_transitions.get(speaker.name, ())]


async def _next(scope: Scope, speaker: AgentSpec, turns: list[Turn]) -> str | None:
    """The model's own transfer comes first, then the speaker's rules, then the team's."""
    turn = turns[-1]
    if turn.transfer_to:
        return turn.transfer_to
    # The rules of a swarm within this one are about its own members.
    own = [] if speaker.strategy is Strategy.SWARM else speaker.handoffs
    for index, rule in enumerate([*own, *scope.agent.handoffs]):
        key = scope.key(f"after{len(turns)}.rule{index}")
        if rule.target != speaker.name and await _fires(scope, key, rule, turn):
            return rule.target
    return None


async def _fires(scope: Scope, key: str, rule: HandoffSpec, turn: Turn) -> bool:
    if rule.predicate:
        return await scope.consult(key, rule.predicate, turn, bool, bool)
    calls = (each for each in turn.tool_calls if each.name == rule.tool and each.error is None)
    texts = [_codec.to_text(call.result) for call in calls] if rule.tool else [turn.text]
    return any(rule.text.casefold() in text.casefold() for text in texts)
