"""What ends a loop of turns early: an agent's `termination` and its `stop_when`."""

from agentkit_client._definition import termination
from agentkit_client._definition.handoffs import Turn
from agentkit_client._engine.journal import entries as e
from agentkit_client._engine.scope import Scope
from agentkit_client._engine.spec import TerminationSpec


async def should_stop(scope: Scope, key: str, turns: list[Turn]) -> bool:
    """Whether the loop ends with the last of `turns`, which is the step at `key`."""
    agent, run = scope.agent, scope.run
    if rule := agent.stop_when:
        says_stop: bool = await scope.consult(f"{key}.stop_when", rule, turns[-1], bool, bool)
        if says_stop:
            return True
    if (described := agent.termination) is None:
        return False

    async def is_met() -> bool:
        condition = await _condition(scope, f"{key}.over", described)
        usage = run.ledger.spent_within(scope.path).tokens
        return bool(condition.is_met(termination.Progress(turns, usage)))

    return await run.step(f"{key}.over", bool, is_met)


def turn_of(scope: Scope, step: str, name: str, outcome: e.Outcome) -> Turn:
    """What the member `name` did in its turn."""
    return Turn(
        agent_name=name,
        text=outcome.text or "",
        tool_calls=scope.run.ledger.calls_within(scope.key(step)),
        transfer_to=outcome.transfer_to,
    )


async def _condition(scope: Scope, key: str, spec: TerminationSpec) -> termination.Termination:
    if spec.code:
        found: termination.Termination = await scope.run.code(spec.code, key)
    else:
        parts = [await _condition(scope, key, each) for each in spec.parts]
        found = getattr(termination, spec.kind)(*parts, **spec.fields)
    return found
