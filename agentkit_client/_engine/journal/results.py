"""The result of a run, and what it adds to a conversation, read from its ledger."""

import contextlib
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import Any

import msgspec

from agentkit_client import _codec
from agentkit_client._engine.journal import entries as e
from agentkit_client._engine.journal.ledger import Execution, Ledger
from agentkit_client.models import Reply
from agentkit_client.results import (
    AgentResult,
    Message,
    ModelUsage,
    Status,
    TokenUsage,
    ToolCall,
    is_finished,
    of_kind,
)

_REFUSED = "[A message that has not passed the checks is left out here.]"
_SAID_BY_OTHERS = re.compile(r"(?=\n\n(?:Previous agent output:\n|\[[\w-]+\]: ))")
_JSON_ALONE = re.compile(
    r"\s*(?:```(?:json)?\s*([\[{].*)```|([\[{].*))\s*", re.DOTALL | re.IGNORECASE
)


def result_of(
    ledger: Ledger, status: Status, reason: str | None, earlier: Sequence[Message], prompt: str
) -> AgentResult[Any]:
    """`status` and `reason` are the store's, which alone knows of a cancellation or a timeout."""
    outcome = _outcome(ledger, status)
    answered = (each for each in ledger.entries.values() if isinstance(each, e.Answered))
    decisions = [decision for each in answered for decision in ledger.decisions_in(each)]
    rejections = [each.comment for each in decisions if each.verdict == "rejected"]
    why = outcome.reason if status in (Status.COMPLETED, Status.FAILED) else None
    is_refused = _doubted(ledger) and not is_prompt_cleared(ledger, status)
    messages = [*earlier, *messages_of(ledger, status, None if is_refused else prompt)]
    usage = list(_usage(ledger))
    result = AgentResult[Any](
        execution_id=ledger.run_id,
        status=status,
        text=outcome.text or "",
        raw_output=None if outcome.text is None else as_data(outcome.text, outcome.is_data),
        finish_reason=outcome.finish_reason,
        reason=why or reason or next(filter(None, rejections), None),
        rejected=bool(rejections),
        sub_results={each.agent_name: _text_of(each) for each in _members(ledger)},
        token_usage=sum((each.tokens for each in usage), TokenUsage()),
        cost=ledger.spent_within(e.ROOT).cost,
        model_usage=usage,
        tool_calls=ledger.calls_within(e.ROOT),
        history=[Message(each.role, each.content) for each in messages if _is_talk(each)],
        messages=messages,
        decisions=decisions,
    )
    return of_kind(result, outcome.kind)


def messages_of(ledger: Ledger, status: Status, prompt: str | None) -> list[Message]:
    """The prompt, the signals, the calls and the answer. A `prompt` of `None` was refused.

    The calls of members are among them, but what an agent used as a tool did is its own affair.
    """
    prompt = _REFUSED if prompt is None else _as_fixed(ledger, prompt)
    messages = [Message("user", prompt)] if prompt else []
    heard: set[int] = set()
    turns: dict[str, list[ToolCall]] = {}
    for key, entry in ledger.entries.items():
        if isinstance(entry, e.Briefed) and not entry.halt:
            messages += [
                Message("user", text) for n, text in entry.signals.items() if n not in heard
            ]
            heard.update(entry.signals)
        elif isinstance(entry, e.Called) and not ledger.execution_of(key).is_called:
            if (turn := e.parent(e.parent(key))) not in turns:
                replied = ledger.entries.get(f"{turn}.model")
                remark = _remark(ledger, replied) if isinstance(replied, e.Replied) else ""
                messages.append(Message("assistant", remark, []))
                turns[turn] = messages[-1].tool_calls
            call = ledger.calls[e.parent(key)].made
            turns[turn].append(msgspec.structs.replace(call, id=entry.model_id))
    if answer := _outcome(ledger, status).text:
        messages.append(Message("assistant", answer))
    return messages


def as_data(text: str, is_data: bool = False) -> Any:
    """The value in an answer that is JSON and nothing else, and otherwise its text."""
    if is_data:
        return _codec.parse_json(text)
    if found := _JSON_ALONE.fullmatch(text):
        with contextlib.suppress(ValueError):
            return _codec.parse_json(found[1] or found[2])
    return text


def is_prompt_cleared(ledger: Ledger, status: Status) -> bool:
    """Whether an agent's input guardrails let it through, or else refused it or never saw it."""
    if status is Status.COMPLETED and _outcome(ledger, status).finish_reason != "BUDGET":
        return True
    return all(_has_asked(ledger, path) for path in [e.ROOT, *_doubted(ledger)])


def has_seen_prompt(ledger: Ledger, member: str) -> bool:
    """Whether a member got to work, and so its input guardrails had passed the prompt."""
    return any(
        _text_of(each) or _has_asked(ledger, path)
        for path, each in ledger.executions.items()
        if each.agent_name == member and not each.is_called
    )


def request_in(fixed: str, request: str) -> str:
    """A member is given the request and then what others have said, and a fix covers both."""
    return "".join(_SAID_BY_OTHERS.split(fixed)[: len(_SAID_BY_OTHERS.split(request))])


def with_members_faults(ledger: Ledger, path: str, outcome: e.Outcome) -> e.Outcome:
    """The answer of the root or of a called agent is not whole if it rests on one that was cut."""
    for within, each in ledger.executions.items() if is_finished(outcome.finish_reason) else ():
        has_fallen_back = f"{e.parent(within)}.fallback" in ledger.executions
        counts = each.top == path and not (has_fallen_back and within.endswith(".planner"))
        if (own := each.outcome) and counts and _spoils_a_team(own):
            return msgspec.structs.replace(
                outcome, finish_reason=own.finish_reason, reason=own.reason
            )
    return outcome


def _doubted(ledger: Ledger) -> list[str]:
    """The inputs that a guardrail neither passed nor fixed, by the paths of their agents."""
    agents = (
        ledger.execution_of(key)
        for key, each in ledger.entries.items()
        if isinstance(each, e.Checked) and ".input." in key and not (each.passed or each.fixed)
    )
    return [each.path for each in agents if not each.is_called]


def _has_asked(ledger: Ledger, path: str) -> bool:
    return any(
        isinstance(each, e.Asked) and each.turn and e.is_within(key, path)
        for key, each in ledger.entries.items()
    )


def _as_fixed(ledger: Ledger, prompt: str) -> str:
    """What a guardrail or a reviewer took out must not reach that model in a later turn."""
    fixes: dict[str, str] = {}
    for key, entry in ledger.entries.items():
        path, is_input, _ = key.rpartition(".input.")
        if is_input and isinstance(entry, e.Checked) and entry.fixed is not None:
            fixes[path] = entry.fixed
        elif is_input and isinstance(entry, e.Answered) and entry.decisions[0].edited_output:
            fixes[path] = entry.decisions[0].edited_output
    prompt = fixes.pop(e.ROOT, prompt)
    by_members = {
        request_in(fixed, prompt)
        for path, fixed in fixes.items()
        if not ledger.executions[path].is_called
    }
    first, *others = by_members - {prompt} or [prompt]
    return _REFUSED if others else first


def _is_talk(message: Message) -> bool:
    return bool(message.content) and not message.tool_calls


def _remark(ledger: Ledger, replied: e.Replied) -> str:
    """Text that a guardrail could have refused is kept from everybody."""
    asked = ledger.entries.get(f"{replied.key}.a1")
    return replied.reply.text if isinstance(asked, e.Asked) and asked.is_shown else ""


def _outcome(ledger: Ledger, status: Status) -> e.Outcome:
    if not (ledger.endings and ledger.endings[-1].status is status):
        return e.Outcome()
    outcome = ledger.endings[-1].outcome
    return with_members_faults(ledger, e.ROOT, outcome) if status is Status.COMPLETED else outcome


def _spoils_a_team(outcome: e.Outcome) -> bool:
    """A member that a termination rule ended has done what its author meant it to."""
    if outcome.finish_reason == "TOOL_CALLS":
        return outcome.is_out_of_turns
    return not is_finished(outcome.finish_reason)


def _members(ledger: Ledger) -> Iterator[Execution]:
    for path, each in ledger.executions.items():
        is_member = path != e.ROOT and not each.is_called
        if is_member and each.outcome and ledger.execution_of(e.parent(path)).path == e.ROOT:
            yield each


def _text_of(member: Execution) -> str:
    return (member.outcome and member.outcome.text) or ""


def _usage(ledger: Ledger) -> Iterator[ModelUsage]:
    replies: dict[tuple[str, str], list[Reply]] = defaultdict(list)
    for key, entry in ledger.entries.items():
        if isinstance(entry, e.Replied):
            replies[ledger.execution_of(key).agent_name, entry.reply.model].append(entry.reply)
    for (agent_name, model), each in replies.items():
        tokens = sum((reply.usage for reply in each), TokenUsage())
        costs = [reply.cost for reply in each if reply.cost is not None]
        cost = sum(costs, Decimal(0)) if len(costs) == len(each) else None
        yield ModelUsage(agent_name, model, len(each), tokens, cost)
