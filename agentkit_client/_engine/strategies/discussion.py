"""Round robin, random and manual: the members speak in turn until a limit."""

import random

from agentkit_client._definition.choices import DONE, members_named
from agentkit_client._definition.strategy import Strategy
from agentkit_client._engine import pauses
from agentkit_client._engine.endings import RunFailedError
from agentkit_client._engine.journal import entries as e
from agentkit_client._engine.scope import Scope
from agentkit_client._engine.strategies.talk import Talk


async def discussion(scope: Scope) -> e.Outcome:
    talk = Talk(scope)
    while (speaker := await _next_speaker(scope, talk)) != DONE:
        await talk.give_turn(scope.agent.member(speaker))
        if await talk.is_over():
            break
    return await talk.answer(synthesize=scope.agent.output is not None)


async def _next_speaker(scope: Scope, talk: Talk) -> str:
    names, key = [each.name for each in scope.agent.agents], scope.key(f"pick{len(talk.turns)}")
    if scope.agent.strategy is Strategy.ROUND_ROBIN:
        return names[len(talk.turns) % len(names)]
    if scope.agent.strategy is Strategy.RANDOM:
        return scope.run.once(key, random.choice(names))
    return await _selected(scope, key, [*names, DONE], talk)


async def _selected(scope: Scope, key: str, options: list[str], talk: Talk) -> str:
    if await scope.run.was_stopped_before(key):
        return DONE
    question = f"Who speaks next? One of: {', '.join(options)}"
    answer = await pauses.ask_person(
        scope,
        key,
        "selection",
        on_stop={"selected": DONE},
        question="\n\n".join([*talk.paragraphs[-1:], question]),
        response_schema=pauses.form("selected", selected={"type": "string", "enum": options}),
    )
    pauses.close(scope, key)
    selected = answer.text("selected") or ""
    if len(named := members_named(selected, options)) != 1:
        reason = f"{selected!r} was selected, but is none of {', '.join(options)}"
        raise RunFailedError(reason, may_retry=False)
    return named[0]
