"""Each member in order, given the prompt and the answer before."""

from agentkit_client._engine.endings import RunFailedError
from agentkit_client._engine.journal import entries as e
from agentkit_client._engine.scope import Scope
from agentkit_client._engine.strategies.talk import passed_on


async def sequential(scope: Scope) -> e.Outcome:
    prompt = scope.task.prompt
    for index, member in enumerate(scope.agent.agents):
        outcome = await scope.member(f"m{index}", member, prompt)
        answer, key = outcome.text or "", scope.key(f"gate{index}")
        if member.gate and not await scope.consult(key, member.gate, answer, bool, _as_bool):
            break
        prompt = f"{scope.task.prompt}\n\nPrevious agent output:\n{passed_on(outcome)}"
    return outcome


def _as_bool(returned: object) -> bool:
    if not isinstance(returned, bool):
        raise RunFailedError(f"a gate must return a bool, not {returned!r}")
    return returned
