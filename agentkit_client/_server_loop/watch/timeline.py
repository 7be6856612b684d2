"""Merges the record and the stream into one series of events, each once. No I/O.

Whatever the record can tell is taken from it, so streaming and polling give the same events.
A streamed event is passed on only if the record turns out to know nothing of it, as with a
model's passing error or an event that a worker pushed.
"""

from typing import Any

import msgspec

from agentkit_client import _codec
from agentkit_client._definition import names
from agentkit_client._definition.escaping import user_arguments
from agentkit_client._run.feed import Feed
from agentkit_client._server_loop.record.calls import invocations
from agentkit_client._server_loop.record.events import EventKey, recorded_events
from agentkit_client._server_loop.record.execution import OPEN, Execution
from agentkit_client.events import (
    ErrorEvent,
    Event,
    GuardrailEvent,
    HandoffEvent,
    ThinkingEvent,
    ToolCallEvent,
    ToolResultEvent,
)
from agentkit_client.wire import ServerEvent


class Timeline:
    """Publishes one run's events to its feed."""

    def __init__(self, feed: Feed) -> None:
        self._feed = feed
        self._published: set[EventKey] = set()
        self._heard: set[int] = set()
        self._held: list[ServerEvent] = []

    @property
    def held(self) -> int:
        """How many streamed events wait to be compared with the record."""
        return len(self._held)

    def hold(self, event: ServerEvent) -> None:
        """A new connection replays the events of the last one."""
        if (fingerprint := hash(msgspec.json.encode(event))) not in self._heard:
            self._heard.add(fingerprint)
            self._held.append(event)

    def on_record(self, root: Execution, held_before: int) -> bool:
        """Take in a record that was asked for after `held_before` events. True if it has news."""
        recorded = {key: each for key, each in recorded_events(root) if key not in self._published}
        self._published.update(recorded)
        streamed = map(_Coverage(root).passed_on, self._held[:held_before])
        del self._held[:held_before]
        for event in (*recorded.values(), *filter(None, streamed)):
            self._feed.publish(event, len(msgspec.json.encode(event)))
        return bool(recorded)


class _Coverage:
    """Which streamed events a record speaks for, be it by an event of its own or by hiding one."""

    def __init__(self, root: Execution) -> None:
        self._root = root
        self._executions = {execution.id: execution for execution in root.walk()}
        self._names: dict[str, set[str]] = {}

    def passed_on(self, event: ServerEvent) -> Event | None:
        execution = self._executions.get(event.execution_id or self._root.id)
        if execution is None or self._covers(event, execution):
            return None
        return _translate(event, {"execution_id": execution.id, "agent_name": execution.agent_name})

    def _covers(self, event: ServerEvent, execution: Execution) -> bool:
        if event.type == "handoff":
            return execution.has_members
        known = self._names_in(execution)
        if event.type == "thinking":
            return str(event.content).lower() in known
        if event.type in ("tool_call", "tool_result"):
            return (event.tool_name or "").lower() in known
        return event.type == "error" and _is_told_otherwise(execution, event.tool_name or "")

    def _names_in(self, execution: Execution) -> set[str]:
        if execution.id not in self._names:
            found = [task.task_type for task in execution.tasks]
            found += [task.reference_task_name for task in execution.tasks]
            for task in execution.tasks:
                found += [call.get("name", "") for call in task.output_data.get("toolCalls") or ()]
            self._names[execution.id] = {name.lower() for name in found}
        return self._names[execution.id]


def _is_told_otherwise(execution: Execution, reference: str) -> bool:
    """Whether a failure is a call's `error` or the run's `reason`, rather than a passing one."""
    if invocation := invocations(execution).get(reference):
        return invocation.call.error is not None or invocation.task.status in OPEN
    failed = [task for task in execution.tasks if task.reference_task_name == reference]
    is_ours = any(task.sub_workflow_id or names.is_added(task.task_type) for task in failed)
    return is_ours or reference == "workflow"  # the end of a member


def _translate(event: ServerEvent, where: dict[str, Any]) -> Event | None:
    text = _codec.to_text(event.content or "")
    match event.type:
        case "thinking":
            return ThinkingEvent(text=text, **where)
        case "tool_call":
            args = user_arguments(event.args) if isinstance(event.args, dict) else {}
            return ToolCallEvent(name=event.tool_name or "", args=args, **where)
        case "tool_result":
            return ToolResultEvent(name=event.tool_name or "", result=event.result, **where)
        case "handoff" | "subagent_start":
            return HandoffEvent(target=event.target or "", **where)
        case "error":
            return ErrorEvent(message=text, **where)
        case "guardrail_pass" | "guardrail_fail" if not names.is_added(event.guardrail_name or ""):
            passed = event.type == "guardrail_pass"
            return GuardrailEvent(
                name=event.guardrail_name or "", passed=passed, message=text, **where
            )
    return None
