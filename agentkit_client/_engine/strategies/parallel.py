"""All members at once, and then the team's model."""

from functools import partial

from agentkit_client._engine.branches import together
from agentkit_client._engine.journal import entries as e
from agentkit_client._engine.scope import Scope
from agentkit_client._engine.strategies.talk import Talk


async def parallel(scope: Scope) -> e.Outcome:
    steps = {f"m{index}": member for index, member in enumerate(scope.agent.agents)}
    outcomes = await together(
        [partial(scope.member, step, member, scope.task.prompt) for step, member in steps.items()]
    )
    talk = Talk(scope)
    for (step, member), outcome in zip(steps.items(), outcomes, strict=True):
        talk.add(step, member, outcome)
    return await talk.answer(synthesize=scope.agent.synthesize)
