"""An agent's loop: ask the model, make its calls, and ask again until it answers."""

from collections.abc import Sequence
from functools import partial

import msgspec

from agentkit_client._answer import answer_request
from agentkit_client._definition import termination
from agentkit_client._definition.handoffs import Turn
from agentkit_client._engine import budgets
from agentkit_client._engine.answers import AnswerCheck
from agentkit_client._engine.calls.batch import make_calls
from agentkit_client._engine.calls.toolbox import Toolbox
from agentkit_client._engine.calls.transfers import Transfers
from agentkit_client._engine.chat import Chat, shown_calls
from agentkit_client._engine.journal import entries as e
from agentkit_client._engine.scope import Scope
from agentkit_client._engine.spec import AgentSpec, GuardrailSpec, TerminationSpec
from agentkit_client.models import Reply
from agentkit_client.results import is_finished

_WHY_UNFINISHED = {
    "EMPTY": "gave no text",
    "ERROR": "reported that its reply had failed",
    "MAX_TOKENS": "reached its token limit",
    "CONTENT_FILTER": "refused to answer, or its provider's filter did",
}


async def take_turns(
    scope: Scope,
    *,
    checks: Sequence[GuardrailSpec] = (),
    peers: Sequence[AgentSpec] | None = None,
    prompt: str | None = None,
    duty: str = "",
) -> e.Outcome:
    """A team's own model writes from a `prompt` with the members' work, and is told its `duty`."""
    agent = scope.agent
    toolbox = await Toolbox.open(scope)
    transfers = Transfers(agent.name, scope.peers if peers is None else peers)
    schema = agent.output.schema if agent.output else None
    instructions = [await scope.instructions(), duty, answer_request(schema) if schema else ""]
    chat = Chat(
        scope,
        "\n\n".join(filter(None, instructions)),
        scope.task.prompt if prompt is None else prompt,
        tools=[*toolbox.schemas, *transfers.schemas],
        output_schema=schema,
    )
    check, turns = AnswerCheck(scope, checks), list[Turn]()
    for number in range(1, agent.max_turns + 1):
        key, may_go_on = chat.next_key(), number < agent.max_turns
        reply = await chat.reply(key, is_shown=True)
        calls = [call for call in reply.calls if call not in transfers]
        budgets.charge(scope, f"{key}.charge", reply, len(calls))

        if calls:
            await scope.notify(key, "before_tool", reply.text, partial(shown_calls, reply))
            batch = await make_calls(scope, toolbox, key, calls)
            if batch.is_rejected:
                return e.Outcome(finish_reason="TOOL_CALLS", reason=batch.rejection)
            await scope.notify(key, "after_tool", reply.text, batch.made)
            chat.add_results(batch.results)
            for note in batch.notes:
                chat.note(note)
            for result in batch.results:
                if not result.is_error:
                    check.on_success(result.call.name)
        chat.add_results(transfers.results(reply))

        outcome = transfers.outcome(reply) or (None if reply.calls else _answer(scope, reply))
        if outcome is None:
            if agent.stop_when or agent.termination:
                made = scope.run.ledger.calls_within(key)
                turns.append(Turn(agent_name=agent.name, text=reply.text, tool_calls=made))
                if await should_stop(scope, key, turns):
                    reason = f"agent {agent.name!r} was ended by its termination rule"
                    return e.Outcome(finish_reason="TOOL_CALLS", reason=reason)
            continue
        if outcome.text is None:
            return outcome
        is_final = is_finished(outcome.finish_reason) and not outcome.transfer_to
        may_end_run = is_final and may_go_on and not scope.is_called
        # A signal that came during the last reply, or during its guardrails, would be lost.
        if may_end_run and await chat.has_unheard_signals(f"{key}.late"):
            continue
        ruling = await check.rule(key, outcome.text, is_final=is_final, may_retry=may_go_on)
        if ruling.action:
            chat.note(ruling.message)
        elif not (checks and may_end_run and await chat.has_unheard_signals(f"{key}.later")):
            return msgspec.structs.replace(outcome, text=ruling.text)
    reason = f"agent {agent.name!r} used all of its max_turns, {agent.max_turns}"
    return e.Outcome(finish_reason="TOOL_CALLS", reason=reason, is_out_of_turns=True)


def unfinished(scope: Scope, reply: Reply) -> str | None:
    """What was wrong with a reply, if anything."""
    if is_finished(reply.finish_reason):
        return None
    why = _WHY_UNFINISHED.get(reply.finish_reason, f"stopped early with {reply.finish_reason}")
    return f"the model of {scope.agent.name!r} {why}"


def _answer(scope: Scope, reply: Reply) -> e.Outcome:
    has_text = reply.text and reply.finish_reason != "ERROR"
    return e.Outcome(
        text=reply.text if has_text else None,
        finish_reason=reply.finish_reason,
        reason=unfinished(scope, reply),
    )


async def should_stop(scope: Scope, key: str, turns: list[Turn]) -> bool:
    """Whether `stop_when` or `termination` ends the loop with the last turn, which is at `key`."""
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


async def _condition(scope: Scope, key: str, spec: TerminationSpec) -> termination.Termination:
    if spec.code:
        found: termination.Termination = await scope.run.code(spec.code, key)
    else:
        parts = [await _condition(scope, key, each) for each in spec.parts]
        found = getattr(termination, spec.kind)(*parts, **spec.fields)
    return found
