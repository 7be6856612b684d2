"""The events that a run's record implies."""

from collections.abc import Iterator
from typing import TypeAlias

from agentkit_client._server_loop.record.calls import invocations
from agentkit_client._server_loop.record.execution import MODEL_CALL, Execution
from agentkit_client._server_loop.record.pauses import decisions_at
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

    def keyed(place: str, event: Event) -> tuple[EventKey, Event]:
        return (event.type, execution.id, place), event

    for task in execution.tasks:
        reference = task.reference_task_name
        invocation = calls.get(reference)
        if task.task_type == MODEL_CALL:
            yield keyed(reference, ThinkingEvent(**where))
        if invocation:
            call = invocation.call
            asked = ToolCallEvent(name=call.name, args=call.args, call_id=call.id, **where)
            yield keyed(reference, asked)
        for index, each in enumerate(verdicts_of(task)):
            said = GuardrailEvent(name=each.name, passed=each.passed, message=each.message, **where)
            yield keyed(f"{reference}:{index}", said)
        for index, decision in enumerate(decisions_at(execution, task)):
            yield keyed(f"{reference}:{index}", DecisionEvent(decision=decision, **where))
        if child := execution.child_of(task):
            if not (child.is_part_of(execution) or invocation):
                yield ("handoff", child.id, ""), HandoffEvent(target=child.agent_name, **where)
            yield from recorded_events(child)
        if invocation and invocation.finished:
            outcome = ToolResultEvent(
                name=call.name, result=call.result, error=call.error, call_id=call.id, **where
            )
            yield keyed(reference, outcome)
