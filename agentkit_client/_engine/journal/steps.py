"""A run as a tree of the steps that its user would recognise, read from its ledger."""

from collections.abc import Iterator
from typing import Any

import msgspec

from agentkit_client._engine.journal import entries as e
from agentkit_client._engine.journal.events import attempt_key
from agentkit_client._engine.journal.ledger import Ledger, arguments_in
from agentkit_client._engine.pauses import moment
from agentkit_client._run.steps import Step
from agentkit_client.results import AgentResult, ToolCall


def tree_of(ledger: Ledger, name: str, prompt: str, result: AgentResult[Any]) -> Step:
    """`result` is the run's so far."""
    steps = _Steps(ledger, result.status if result.status.ended else "RUNNING")
    began, ended = ledger.entries.get(f"{e.ROOT}.began"), ledger.endings[-1:]
    return Step(
        kind="agent",
        name=name,
        status=result.status,
        execution_id=ledger.run_id,
        tokens=result.token_usage,
        input=prompt,
        output=result.text or None,
        error=None if result.ok else result.reason,
        steps=list(steps.within(e.ROOT)),
        **(_times(began, ended[0] if ended and result.status.ended else None) if began else {}),
    )


class _Steps:
    """`unended` is the status of a step that has no outcome."""

    def __init__(self, ledger: Ledger, unended: str) -> None:
        self._ledger = ledger
        self._find = ledger.entries.get
        self._unended = unended

    def within(self, path: str) -> Iterator[Step]:
        for key, entry in self._ledger.entries.items():
            holder = e.parent(e.parent(key)) if isinstance(entry, e.Began) else key
            is_own = e.is_within(holder, path) and self._ledger.execution_of(holder).path == path
            if is_own and (step := self._step(entry)):
                yield step

    def _step(self, entry: e.Entry) -> Step | None:
        match entry:
            case e.Began():
                return self._agent(entry)
            case e.Asked():
                return self._model_call(entry)
            case e.Started():
                return self._tool(e.parent(entry.key), entry)
            case e.Returned() if self._ledger.calls[entry.key].started is None:
                return self._tool(entry.key, entry)
            case e.Checked(name=name, passed=passed, message=message):
                status = "COMPLETED" if passed else "FAILED"
                return Step(kind="guardrail", name=name, status=status, error=message or None)
            case e.Paused():
                return self._pause(entry)
            case e.Waiting(what=what) if entry.key in self._ledger.waits:
                return Step(kind="worker", name=what, status="WAITING", **_times(entry, None))
        return None

    def _agent(self, began: e.Began) -> Step:
        execution = self._ledger.executions[path := e.parent(began.key)]
        outcome = execution.outcome
        return Step(
            kind="agent",
            name=began.agent,
            status="COMPLETED" if outcome else self._unended,
            execution_id=execution.id,
            tokens=self._ledger.spent_within(path).tokens,
            output=outcome and outcome.text,
            error=outcome.reason if outcome else None,
            steps=list(self.within(path)),
            **_times(began, self._find(path)),
        )

    def _model_call(self, asked: e.Asked) -> Step:
        """A journal keeps no request, since each follows from the steps before it."""
        call, fault = e.parent(asked.key), self._find(f"{asked.key}.fault")
        is_last = self._find(attempt_key(call, asked.attempt + 1)) is None
        status = self._unended if is_last else "TERMINATED"
        step = Step(kind="model", name="call", status=status, attempt=asked.attempt, input=[])
        briefed, replied = self._find(f"{e.parent(call)}.brief"), self._find(call)
        if isinstance(briefed, e.Briefed):
            step.input = [{"role": "user", "content": each} for each in briefed.signals.values()]
        if isinstance(fault, e.Faulted):
            step.status, step.error = "FAILED", fault.message
        elif is_last and isinstance(replied, e.Replied):
            reply = replied.reply
            step.name, step.status, step.tokens = reply.model, "COMPLETED", reply.usage
            step.output = reply.text or None
            step.tool_calls = [ToolCall(c.name, arguments_in(c.arguments)) for c in reply.calls]
        return msgspec.structs.replace(
            step, **_times(asked, fault or (replied if is_last else None))
        )

    def _tool(self, key: str, first: e.Entry) -> Step:
        record = self._ledger.calls[key]
        made, returned = record.made, record.returned
        outcome = "REFUSED" if not record.started else "FAILED" if made.error else "COMPLETED"
        return Step(
            kind="tool",
            name=made.name,
            status=outcome if returned else self._unended,
            input=made.args,
            output=made.result,
            error=returned.error if returned else None,
            **_times(first, returned),
        )

    def _pause(self, paused: e.Paused) -> Step:
        answered = self._find(e.parent(paused.key))
        unanswered = "WAITING" if self._unended == "RUNNING" else self._unended
        step = Step(kind="pause", name="a person", status=unanswered, **_times(paused, answered))
        if isinstance(answered, e.Answered):
            step.status, step.decisions = "COMPLETED", list(self._ledger.decisions_in(answered))
        return step


def _times(first: e.Entry, last: e.Entry | None) -> dict[str, Any]:
    return {"started_at": moment(first.at), "seconds": last and round(last.at - first.at, 3)}
