"""The team's own model picks who works next."""

from agentkit_client._definition.choices import DONE, members_named
from agentkit_client._engine import budgets
from agentkit_client._engine.chat import Chat
from agentkit_client._engine.endings import RunFailedError
from agentkit_client._engine.journal import entries as e
from agentkit_client._engine.scope import Scope
from agentkit_client._engine.strategies.talk import Talk
from agentkit_client._engine.turns import take_turns, unfinished

_COORDINATOR = """You are a coordinator. Read the conversation, and choose the agent to act next:
{roster}
Reply with that agent's name alone, or with {done} if the request has been met."""
_QUESTION = "Which agent is to act next? Reply with one word: {names} or {done}."


async def handoff(scope: Scope) -> e.Outcome:
    if scope.agent.tools:
        return await _with_tools(scope)
    team, talk = scope.agent, Talk(scope)
    while True:
        choice = await _choice(scope, talk)
        if isinstance(choice, e.Outcome):
            return choice
        if choice == DONE:
            break
        await talk.give_turn(team.member(choice))
        if await talk.is_over():
            break
    return await talk.answer(synthesize=team.synthesize)


async def _choice(scope: Scope, talk: Talk) -> str | e.Outcome:
    """Who is next, or how the team ends if its model's reply is not whole."""
    roster = "\n".join(f"- {member.name}: {member.summary}" for member in scope.agent.agents)
    instructions = [await scope.instructions(), _COORDINATOR.format(roster=roster, done=DONE)]
    names = [member.name for member in scope.agent.agents]
    options, question = [*names, DONE], _QUESTION.format(names=", ".join(names), done=DONE)
    # A small model that is shown its own unclear reply takes the request for met.
    for prompt in (talk.so_far, f"{talk.so_far}\n\n{question}"):
        chat = Chat(scope, "\n\n".join(filter(None, instructions)), prompt)
        reply = await chat.reply(key := chat.next_key())
        budgets.charge(scope, f"{key}.charge", reply, 0)
        if reason := unfinished(scope, reply):
            return e.Outcome(finish_reason=reply.finish_reason, reason=reason)
        if len(named := members_named(reply.text, options)) == 1:
            return named[0]
    reason = f"its model answered {reply.text!r}, which does not pick out exactly one of "
    raise RunFailedError(reason + ", ".join(options), may_retry=False)


async def _with_tools(scope: Scope) -> e.Outcome:
    """It works like a lone agent, and may transfer once to a member, whose answer is final."""
    outcome = await take_turns(scope, peers=scope.agent.agents)
    if outcome.transfer_to is None:
        return outcome
    prompt = f"{scope.task.prompt}\n\n[{scope.agent.name}]: {outcome.text}"
    return await scope.member("m0", scope.agent.member(outcome.transfer_to), prompt)
