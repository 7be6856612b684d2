"""What a journal's entries add up to. The worker and every reader keep one for a run."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any, Self

import msgspec

from agentkit_client import _codec
from agentkit_client._engine.journal import entries as e
from agentkit_client._engine.journal.entries import Entry, is_within, parent
from agentkit_client.results import Decision, Pause, TokenUsage, ToolCall

_UNKNOWN = "The run ended while this call was under way. It may or may not have taken effect."
_NOT_MADE = "The call was not made: the run ended first."


@dataclass(slots=True)
class Spent:
    """A model call counts from when it is allowed, so that parallel ones cannot overdraw."""

    tokens: TokenUsage = field(default_factory=TokenUsage)
    model_calls: int = 0
    tool_calls: int = 0
    cost: Decimal | None = Decimal(0)

    def __add__(self, other: "Spent") -> "Spent":
        return Spent(
            self.tokens + other.tokens,
            self.model_calls + other.model_calls,
            self.tool_calls + other.tool_calls,
            None if self.cost is None or other.cost is None else self.cost + other.cost,
        )


@dataclass(slots=True)
class Execution:
    """One agent's part in a run. `top` is the path of the root, or of the tool that it is in."""

    path: str
    id: str
    agent_name: str
    top: str
    spent: Spent = field(default_factory=Spent)
    outcome: e.Outcome | None = None

    @property
    def is_called(self) -> bool:
        return self.top != e.ROOT


@dataclass(slots=True)
class CallRecord:
    id: str
    called: e.Called
    started: e.Started | None = None
    returned: e.Returned | None = None

    @property
    def asked(self) -> ToolCall:
        """As a person is shown it."""
        return ToolCall(self.called.name, arguments_in(self.called.arguments), id=self.id)

    @property
    def made(self) -> ToolCall:
        """With the arguments that it ran with, and what came of it."""
        edited, returned = self.started and self.started.edited, self.returned
        args = arguments_in(edited or self.called.arguments)
        if returned is None:
            return ToolCall(
                self.called.name, args, None, _UNKNOWN if self.started else _NOT_MADE, self.id
            )
        result = _codec.parse_json(bytes(returned.result))
        return ToolCall(self.called.name, args, result, returned.error, self.id)


class Ledger:
    """Takes in entries in their order.

    Attributes:
        waits: The `Paused` and `Waiting` entries that are still open, by key.
        runs_of: How often each tool has been started.
    """

    def __init__(self, run_id: str) -> None:
        self.run_id = self._stem = run_id
        self.entries: dict[str, Entry] = {}
        self.executions: dict[str, Execution] = {}
        self.calls: dict[str, CallRecord] = {}
        self.waits: dict[str, e.Paused | e.Waiting] = {}
        self.runs_of: Counter[str] = Counter()
        self.taken_letters: set[str] = set()
        self.endings: list[e.Ended] = []

    @classmethod
    def of(cls, run_id: str, stored: Iterable[bytes]) -> Self:
        ledger = cls(run_id)
        for each in stored:
            ledger.add(e.decode(each))
        return ledger

    def add(self, entry: Entry) -> None:
        key = entry.key
        self.entries[key] = entry
        if self.waits:
            self.waits = {
                each: wait for each, wait in self.waits.items() if not is_within(each, key)
            }
        match entry:
            case e.Began():
                path, self._stem = parent(key), self.run_id + entry.nonce
                top = self.execution_of(path).top if entry.role == "member" else path
                self.executions[path] = Execution(path, self.id_of(path), entry.agent, top)
            case e.Finished():
                self.executions[key].outcome = entry.outcome
            case e.Briefed(halt=None):
                self.execution_of(key).spent.model_calls += 1
            case e.Replied(reply=reply):
                self.execution_of(key).spent += Spent(reply.usage, cost=reply.cost)
            case e.Charged():
                self.execution_of(key).spent.tool_calls += entry.tool_calls
            case e.Called():
                self.calls[parent(key)] = CallRecord(self.id_of(parent(key)), entry)
            case e.Started():
                self.calls[parent(key)].started = entry
                self.runs_of[self.calls[parent(key)].called.name] += 1
            case e.Returned():
                self.calls[key].returned = entry
            case e.Paused() | e.Waiting():
                self.waits[key] = entry
            case e.Woken(letter_id=str(letter_id)):
                self.taken_letters.add(letter_id)
            case e.Ended():
                self.endings.append(entry)

    def id_of(self, key: str) -> str:
        """The id by which users know an execution, a call or a pause."""
        return self.run_id if key == e.ROOT else f"{self._stem}:{key}"

    def execution_of(self, key: str) -> Execution:
        """The innermost one that the step belongs to."""
        while key not in self.executions and key:
            key = parent(key)
        return self.executions[key]

    def spent_within(self, path: str) -> Spent:
        spent = (each.spent for key, each in self.executions.items() if is_within(key, path))
        return sum(spent, Spent())

    def calls_within(self, path: str) -> list[ToolCall]:
        """Those that ran or were answered, at any depth. A rejected one is a decision instead."""
        return [
            call.made
            for key, call in self.calls.items()
            if is_within(key, path)
            and (not call.returned.is_rejected if call.returned else call.started)
        ]

    def has_rejection_within(self, path: str) -> bool:
        return any(
            decision.verdict == "rejected"
            for key, entry in self.entries.items()
            if isinstance(entry, e.Answered) and is_within(key, path)
            for decision in entry.decisions
        )

    def pauses(self) -> list[Pause]:
        """Those that the run has yet to close, though the mail may have their answers."""
        return [self.pause_in(each) for each in self.waits.values() if isinstance(each, e.Paused)]

    def pause_in(self, entry: e.Paused) -> Pause:
        calls = [self._asked(each) for each in entry.pause.tool_calls]
        return msgspec.structs.replace(entry.pause, tool_calls=calls)

    def decisions_in(self, entry: e.Answered) -> Iterator[Decision]:
        for each in entry.decisions:
            call = each.tool_call and self._asked(each.tool_call)
            yield msgspec.structs.replace(each, tool_call=call)

    def _asked(self, named: ToolCall) -> ToolCall:
        return self.calls[named.id.removeprefix(f"{self._stem}:")].asked


def arguments_in(text: str) -> dict[str, Any]:
    """For people to read. Arguments that are no JSON object never reach a tool."""
    try:
        found = _codec.parse_json(text)
    except ValueError:
        return {}
    return found if isinstance(found, dict) else {}
