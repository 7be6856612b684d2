"""The events that a run's record implies."""

from collections.abc import Iterator
from typing import TypeAlias

from agentkit_client._server_loop.record.calls import invocations
from agentkit_client._server_loop.record.decisions import decisions_at
from agentkit_client._server_loop.record.execution import MODEL_CALL, Execution
from agentkit_client._server_loop.record.rulings import verdicts_of
from agentkit_client.events import (
    DecisionEvent,
    Event,
    GuardrailEvent,
    HandoffEvent,
    ThinkingEvent,
    ToolCallEvent,
    ToolResultEvent,
)

EventKey: TypeAlias = tuple[str, str, str]  # event type, execution id, task reference


def recorded_events(execution: Execution) -> Iterator[tuple[EventKey, Event]]:
    """The run so far, in order. An event has the same key in every later record."""
    calls = invocations(execution)
    where = {"execution_id": execution.id, "agent_name": execution.agent_name}
    for task in execution.tasks:
        reference = task.reference_task_name
        invocation = calls.get(reference)
        if task.task_type == MODEL_CALL:
            yield ("thinking", execution.id, reference), ThinkingEvent(**where)
        if invocation:
            call = invocation.call
            yield (
                ("tool_call", execution.id, reference),
                ToolCallEvent(name=call.name, args=call.args, call_id=call.id, **where),
            )
        for place, verdict in enumerate(verdicts_of(task)):
            yield (
                ("guardrail", execution.id, f"{reference}:{place}"),
                GuardrailEvent(
                    name=verdict.name, passed=verdict.passed, message=verdict.message, **where
                ),
            )
        for place, decision in enumerate(decisions_at(execution, task)):
            yield (
                ("decision", execution.id, f"{reference}:{place}"),
                DecisionEvent(decision=decision, **where),
            )
        if child := execution.child_of(task):
            if not (child.is_part_of(execution) or invocation):
                yield ("handoff", child.id, ""), HandoffEvent(target=child.agent_name, **where)
            yield from recorded_events(child)
        if invocation and invocation.finished:
            yield (
                ("tool_result", execution.id, reference),
                ToolResultEvent(
                    name=call.name, result=call.result, error=call.error, call_id=call.id, **where
                ),
            )
