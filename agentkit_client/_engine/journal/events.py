"""The events that a journal's entries stand for."""

from collections.abc import Iterator

from agentkit_client import events
from agentkit_client._engine.journal import entries as e
from agentkit_client._engine.journal.ledger import Ledger
from agentkit_client._run.drafts import Piece


def events_of(entry: e.Entry, ledger: Ledger) -> Iterator[events.Event | Piece]:
    """`ledger` has just taken `entry` in. Open pauses and the result are state, and not here."""
    if isinstance(entry, e.Ended):
        return
    is_member = isinstance(entry, e.Began) and entry.role == "member"
    execution = ledger.execution_of(e.parent(e.parent(entry.key)) if is_member else entry.key)
    where: dict[str, str] = {"execution_id": execution.id, "agent_name": execution.agent_name}
    match entry:
        case e.Began(role="member"):
            yield events.HandoffEvent(target=entry.agent, **where)
        case e.Asked(turn=turn) if turn:
            yield events.ThinkingEvent(**where)
            if entry.is_shown and entry.attempt > 1:  # which voids the draft before it
                yield Piece(execution.id, execution.agent_name, turn, entry.attempt)
        case e.Replied(reply=reply):  # for a reader who missed its pieces, or the last of them
            asked = last_attempt(ledger, entry.key)
            for is_thought, text in ((True, reply.thinking), (False, reply.text)):
                if text and asked and asked.is_shown:
                    draft = execution.id, execution.agent_name, asked.turn, asked.attempt
                    yield Piece(*draft, is_thought, text)
        case e.Faulted():
            yield events.ErrorEvent(message=entry.message, **where)
        case e.Shortened():
            yield events.ShortenedEvent(what=entry.what, **where)
        case e.Checked(name=name, passed=passed, message=message):
            yield events.GuardrailEvent(name=name, passed=passed, message=message, **where)
        case e.Called():
            call = ledger.calls[e.parent(entry.key)].asked
            yield events.ToolCallEvent(name=call.name, args=call.args, call_id=call.id, **where)
        case e.Reported():
            record = ledger.calls[entry.call]
            name = record.called.name
            yield events.ProgressEvent(name=name, text=entry.text, call_id=record.id, **where)
        case e.Returned():
            call = ledger.calls[entry.key].made
            yield events.ToolResultEvent(
                name=call.name, result=call.result, error=call.error, call_id=call.id, **where
            )
        case e.Answered():
            for decision in ledger.decisions_in(entry):
                yield events.DecisionEvent(decision=decision, **where)


def attempt_key(call_key: str, attempt: int) -> str:
    return f"{call_key}.a{attempt}"


def last_attempt(ledger: Ledger, call_key: str) -> e.Asked | None:
    last = None
    while True:
        entry = ledger.entries.get(attempt_key(call_key, last.attempt + 1 if last else 1))
        if not isinstance(entry, e.Asked):
            return last
        last = entry
