"""What passes between the agents of a run: the server's context, or an amended run's carry."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from agentkit_client import _codec
from agentkit_client._server_loop.compiler.workflow import OURS
from agentkit_client.testing._stub import definitions
from agentkit_client.testing._stub.state import Json, Run

_COUNTS = ("tokens", "model_calls", "tool_calls")
_NOT_INHERITED = ("history", "private", "budget", "model", "carry", "share")


class Context:
    """The server's own way, in which a team turns each value into text."""

    is_over = False

    def __init__(self, run: Run) -> None:
        self.state: Json = dict(run.input.get("context") or {})

    @property
    def output(self) -> Json:
        return {"context": self.state}

    def for_member(self, share: int = 1) -> Json:
        return {"context": self.state}

    def for_callee(self, share: int) -> Json:
        return {}

    def for_worker(self) -> Json:
        return {}

    def rejoin(self, output: Json) -> None:
        self.state = _as_text(self.state | (output.get("context") or {}))

    def rejoin_parallel(self, outputs: Mapping[str, Json]) -> None:
        own = {name: output.get("context") or {} for name, output in outputs.items()}
        self.state = _as_text(self.state) | own


class Carry:
    """The changes to the state, what was spent, and the counts at which the run must end.

    It follows `_compiler/carry/carry.js`.

    Attributes:
        given: The start's data, or the part of it that this run was passed.
        holds_text: Whether a guardrail, here or above, has yet to pass what the model writes.
    """

    def __init__(self, run: Run) -> None:
        holder = run.input if run.caller else run.input.get("static_plan") or {}
        self.given: Json = holder.get(OURS) or {}
        if definitions.hides_conversation(run.config):
            self.given = self.given | {"history": None}
        inherited = self.given.get("carry", {})
        self.changes: Json = inherited.get("state", {})
        self.spent: dict[str, int] = dict.fromkeys(_COUNTS, 0) | inherited.get("spent", {})
        self.is_over: bool = inherited.get("over", False)
        self._run, run.spent = run, self.spent
        left = {
            count: (ceiling - self.spent[count]) // (self.given.get("share") or 1)
            for count, ceiling in inherited.get("ceiling", {}).items()
        }
        own = run.config.get("metadata", {}).get(OURS, {})
        self.holds_text = bool(own.get("checks_answer") or self.given.get("holds_text"))
        budgets = left, self.given.get("budget", {}), own.get("budget", {})
        self._ceiling: dict[str, int] = {
            count: self.spent[count] + min(limits)
            for count in _COUNTS
            if (limits := [each[count] for each in budgets if each.get(count) is not None])
        }

    @property
    def state(self) -> Json:
        return dict(self._context | self.changes)

    @property
    def output(self) -> Json:
        return {"carry": self._carried()} | ({} if self._run.caller else {"context": self.state})

    def left(self, count: str) -> float:
        return self._ceiling.get(count, float("inf")) - self.spent[count]

    def for_member(self, share: int = 1) -> Json:
        inputs = self.for_callee(share)
        inputs[OURS]["history"] = self.given.get("history")
        return inputs

    def for_callee(self, share: int) -> Json:
        inherited = {key: value for key, value in self.given.items() if key not in _NOT_INHERITED}
        ours = {"root_id": self._run.root.id, "carry": self._carried(), "share": share}
        ours["holds_text"] = self.holds_text
        session = self._run.input.get("session_id")
        return {"context": self._context, "session_id": session, OURS: inherited | ours}

    def for_worker(self) -> Json:
        """The metadata of a tool's task."""
        return {"root_id": self._run.root.id, "has_private": bool(self.given.get("has_private"))}

    def rejoin(self, *outputs: Json) -> None:
        """Each child began with this carry. One that is only a worker returns none."""
        before = self._carried()
        for child in filter(None, (output.get("carry") for output in outputs)):
            for count in _COUNTS:
                self.spent[count] += child["spent"][count] - before["spent"][count]
            changed = {k: v for k, v in child["state"].items() if before["state"].get(k, ...) != v}
            self.changes = self.changes | changed
            self.is_over = self.is_over or child["over"]

    def charge(self, callees: Iterable[Run]) -> None:
        """An agent used as a tool hands back only what it spent. That counts even if it failed."""
        before = dict(self.spent)
        for callee in callees:
            for count in _COUNTS:
                highest = max(each.get(count, 0) for each in (before, *_spending(callee)))
                self.spent[count] += highest - before[count]

    def rejoin_parallel(self, outputs: Mapping[str, Json]) -> None:
        self.rejoin(*outputs.values())

    @property
    def _context(self) -> Json:
        return self._run.input.get("context") or {}

    def _carried(self) -> Json:
        spent = dict(self.spent)
        return {
            "state": self.changes,
            "spent": spent,
            "ceiling": self._ceiling,
            "over": self.is_over,
        }


def _spending(run: Run) -> Iterator[Mapping[str, int]]:
    yield run.spent
    for task in run.tasks:
        yield from _spending(task.child) if task.child else ()


def java_text(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}={java_text(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(java_text, value)) + "]"
    return _codec.to_text(value)


def _as_text(state: Json) -> Json:
    return {key: java_text(value) for key, value in state.items() if value is not None}
