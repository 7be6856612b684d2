"""Merges the record and the stream into one series of events, each once. No I/O.

Whatever the record can tell is taken from it, so streaming and polling give the same events.
A streamed event is passed on only if the record turns out to know nothing of it, as with a
task's error or an event that a worker pushed.
"""

import re

from agentkit_client import _codec
from agentkit_client._conductor.record.events import EventKey, recorded_events
from agentkit_client._conductor.record.execution import Execution
from agentkit_client._definition import names
from agentkit_client._definition.escaping import user_arguments
from agentkit_client._run.feed import MAX_BYTES, MAX_EVENTS, Feed
from agentkit_client.events import (
    ErrorEvent,
    Event,
    GapEvent,
    GuardrailEvent,
    HandoffEvent,
    ThinkingEvent,
    ToolCallEvent,
    ToolResultEvent,
)
from agentkit_client.wire import ServerEvent

_MAY_BE_ON_RECORD = frozenset({"tool_call", "tool_result", "handoff"})
_TASK_REFERENCE = re.compile(r"\w+_\w+")


class Timeline:
    """Publishes one run's events to its feed."""

    def __init__(self, feed: Feed) -> None:
        self._feed = feed
        self._agent_name = ""
        self._published: set[EventKey] = set()
        self._held: list[tuple[ServerEvent, int]] = []
        self._held_bytes = 0
        self._dropped = 0

    @property
    def held(self) -> int:
        """How many streamed events wait to be compared with the record."""
        return len(self._held)

    @property
    def is_full(self) -> bool:
        return len(self._held) >= MAX_EVENTS // 2 or self._held_bytes >= MAX_BYTES // 2

    def on_streamed(self, event: ServerEvent, size: int) -> None:
        if not (self._held or self._needs_record(event)):
            self._pass_on(event, size, self._agent_name)
        elif len(self._held) < MAX_EVENTS and self._held_bytes < MAX_BYTES:
            self._held.append((event, size))
            self._held_bytes += size
        else:
            self._dropped += 1

    def on_record(self, root: Execution, held_before: int) -> bool:
        """Take in a record that was asked for after `held_before` events. True if it has news."""
        self._agent_name = root.agent_name
        known = len(self._published)
        for key, event in recorded_events(root):
            if key not in self._published:
                self._published.add(key)
                self._feed.publish(event)
        count = len(self._held) if root.status.ended else held_before
        self._release(_Coverage(root), count)
        return len(self._published) > known

    def _needs_record(self, event: ServerEvent) -> bool:
        if event.execution_id not in (self._feed.execution_id, None):
            return True  # for its agent's name
        if event.type == "thinking":
            return isinstance(event.content, str) and bool(_TASK_REFERENCE.fullmatch(event.content))
        return event.type in _MAY_BE_ON_RECORD

    def _release(self, coverage: "_Coverage", count: int) -> None:
        released, self._held = self._held[:count], self._held[count:]
        for event, size in released:
            self._held_bytes -= size
            if not coverage.covers(event):
                self._pass_on(event, size, coverage.agent_name(event))
        if self._dropped and not self._held:
            self._feed.publish(GapEvent(execution_id=self._feed.execution_id, missed=self._dropped))
            self._dropped = 0

    def _pass_on(self, event: ServerEvent, size: int, agent_name: str) -> None:
        if translated := _translate(
            event, event.execution_id or self._feed.execution_id, agent_name
        ):
            self._feed.publish(translated, size)


class _Coverage:
    """Which streamed events a record speaks for, be it by an event of its own or by hiding one."""

    def __init__(self, root: Execution) -> None:
        self._root = root
        self._executions = {execution.id: execution for execution in root.walk()}
        self._names: dict[str, set[str]] = {}

    def covers(self, event: ServerEvent) -> bool:
        execution = self._executions.get(event.execution_id or self._root.id)
        if execution is None:  # a child so new that a later record will tell
            return self._root.has_members and event.type in (*_MAY_BE_ON_RECORD, "thinking")
        if event.type == "handoff":
            return execution.has_members
        if event.type == "thinking":
            return str(event.content).lower() in self._names_in(execution)
        if event.type in _MAY_BE_ON_RECORD:
            return (event.tool_name or "").lower() in self._names_in(execution)
        return False

    def agent_name(self, event: ServerEvent) -> str:
        return self._executions.get(event.execution_id or "", self._root).agent_name

    def _names_in(self, execution: Execution) -> set[str]:
        if execution.id not in self._names:
            found = [task.task_type for task in execution.tasks]
            found += [task.reference_task_name for task in execution.tasks]
            for task in execution.tasks:
                found += [call.get("name", "") for call in task.output_data.get("toolCalls") or ()]
            self._names[execution.id] = {name.lower() for name in found}
        return self._names[execution.id]


def _translate(event: ServerEvent, execution_id: str, agent_name: str) -> Event | None:
    where = {"execution_id": execution_id, "agent_name": agent_name}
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
        case "guardrail_pass" | "guardrail_fail" if not names.is_helper(event.guardrail_name or ""):
            passed = event.type == "guardrail_pass"
            return GuardrailEvent(
                name=event.guardrail_name or "", passed=passed, message=text, **where
            )
    return None
