"""Merges the record and the stream into one series of events, each once. No I/O.

Whatever the record can tell is taken from it, so streaming and polling give the same events.
A streamed event is passed on only if the record turns out to know nothing of it, as with a
model's passing error or an event that a worker pushed.
"""

import re
from collections.abc import Sequence

import msgspec

from agentkit_client import _codec
from agentkit_client._definition import names
from agentkit_client._definition.escaping import user_arguments
from agentkit_client._run.feed import MAX_BYTES, MAX_EVENTS, Feed
from agentkit_client._server_loop.compiler.calls import invocations
from agentkit_client._server_loop.compiler.execution import OPEN, Execution
from agentkit_client._server_loop.record.events import EventKey, recorded_events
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
        self._final: _Coverage | None = None
        self._has_passed_on = False

    @property
    def held(self) -> int:
        """How many streamed events wait to be compared with the record."""
        return len(self._held)

    @property
    def has_streamed_events(self) -> bool:
        """Whether any event so far has, or may have, the stream as its only source."""
        return self._has_passed_on or bool(self._held)

    @property
    def is_full(self) -> bool:
        """Whether the stream should wait for a record; what it releases must fit in the feed."""
        return len(self._held) >= MAX_EVENTS // 2 or self._held_bytes >= MAX_BYTES // 2

    def on_streamed(self, streamed: Sequence[tuple[ServerEvent, int]]) -> None:
        """Take in events, each with its size."""
        if self._final:
            self._settle(streamed, self._final)
            return
        for event, size in streamed:
            if self._held or self._needs_record(event):
                self._held.append((event, size))
                self._held_bytes += size
            elif translated := _translate(event, self._feed.execution_id, self._agent_name):
                self._has_passed_on = True
                self._feed.publish(translated, size)

    def on_record(self, root: Execution, held_before: int) -> bool:
        """Take in a record that was asked for after `held_before` events. True if it has news."""
        self._agent_name = root.agent_name
        known = len(self._published)
        for key, event in recorded_events(root):
            if key not in self._published:
                self._published.add(key)
                self._feed.publish(event, _size_of(event))
        coverage = _Coverage(root)
        if root.status.ended:
            self._final, held_before = coverage, len(self._held)
        released, self._held = self._held[:held_before], self._held[held_before:]
        self._held_bytes = sum(size for _, size in self._held)
        self._settle(released, coverage)
        return len(self._published) > known

    def _needs_record(self, event: ServerEvent) -> bool:
        if event.execution_id not in (self._feed.execution_id, None):
            return True  # for its agent's name
        if event.type == "thinking":
            return isinstance(event.content, str) and bool(_TASK_REFERENCE.fullmatch(event.content))
        return event.type in _MAY_BE_ON_RECORD or (event.type == "error" and bool(event.tool_name))

    def _settle(self, streamed: Sequence[tuple[ServerEvent, int]], coverage: "_Coverage") -> None:
        """Pass streamed events on, but for those that the record speaks for."""
        events, sizes = [], []
        for event, size in streamed:
            execution_id = event.execution_id or self._feed.execution_id
            if not coverage.covers(event, execution_id):
                agent_name = coverage.agent_names.get(execution_id, self._agent_name)
                if translated := _translate(event, execution_id, agent_name):
                    events.append(translated)
                    sizes.append(size)
        self._has_passed_on |= bool(events)
        self._feed.publish_all(events, sizes)


class _Coverage:
    """Which streamed events a record speaks for, be it by an event of its own or by hiding one."""

    def __init__(self, root: Execution) -> None:
        self._root = root
        self._executions = {execution.id: execution for execution in root.walk()}
        self.agent_names = {key: each.agent_name for key, each in self._executions.items()}
        self._names: dict[str, set[str]] = {}

    def covers(self, event: ServerEvent, execution_id: str) -> bool:
        execution = self._executions.get(execution_id)
        if execution is None:  # a child so new that a later record will tell
            return self._root.has_members and event.type in (
                *_MAY_BE_ON_RECORD,
                "thinking",
                "error",
            )
        if event.type == "handoff":
            return execution.has_members
        known = self._names.get(execution_id) or self._names_in(execution)
        if event.type == "thinking":
            return str(event.content).lower() in known
        if event.type in _MAY_BE_ON_RECORD:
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


def _size_of(event: Event) -> int:
    """Only a call's arguments and its outcome can be large."""
    is_of_call = isinstance(event, ToolCallEvent | ToolResultEvent)
    return len(msgspec.json.encode(event)) if is_of_call else 0


def _is_told_otherwise(execution: Execution, reference: str) -> bool:
    """Whether a failure is a call's `error` or the run's `reason`, rather than a passing one."""
    if invocation := invocations(execution).get(reference):
        return invocation.call.error is not None or invocation.task.status in OPEN
    failed = [task for task in execution.tasks if task.reference_task_name == reference]
    is_ours = any(task.sub_workflow_id or names.is_added(task.task_type) for task in failed)
    return is_ours or reference == "workflow"  # the end of a member


def _translate(event: ServerEvent, execution_id: str, agent_name: str) -> Event | None:
    match event.type:
        case "thinking":
            text = _codec.to_text(event.content or "")
            return ThinkingEvent(execution_id=execution_id, agent_name=agent_name, text=text)
        case "tool_call":
            return ToolCallEvent(
                execution_id=execution_id,
                agent_name=agent_name,
                name=event.tool_name or "",
                args=user_arguments(event.args) if isinstance(event.args, dict) else {},
            )
        case "tool_result":
            return ToolResultEvent(
                execution_id=execution_id,
                agent_name=agent_name,
                name=event.tool_name or "",
                result=event.result,
            )
    where = {"execution_id": execution_id, "agent_name": agent_name}
    text = _codec.to_text(event.content or "")
    match event.type:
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
