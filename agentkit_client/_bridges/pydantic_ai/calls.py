"""A pydantic-ai agent's tool calls and approvals, as events and pauses of ours."""

from collections.abc import Awaitable, Callable
from typing import Any

from pydantic_ai import DeferredToolResults, ModelRetry, ToolApproved, ToolDenied, ToolReturn
from pydantic_ai.exceptions import ToolFailed, ToolFailedError, ToolRetryError

from agentkit_client import _codec
from agentkit_client._bridges.pydantic_ai.units import Units
from agentkit_client._engine.calls import approvals
from agentkit_client._engine.calls.call import NOT_MADE, PendingCall
from agentkit_client._engine.calls.making import as_entry
from agentkit_client._engine.journal import entries as e
from agentkit_client._engine.spec import ToolSpec
from agentkit_client.models import Call


class TurnRejectedError(Exception):
    """A person refused a whole turn, which ends the agent."""

    def __init__(self, reason: str | None) -> None:
        self.reason = reason


async def shown(units: Units, call: Any, execute: Callable[[], Awaitable[Any]]) -> Any:
    """Put a call on record around its unit. One that a tool makes itself has no key."""
    if (key := units.call_keys.get(call.tool_call_id)) is None:
        return await execute()
    journal = units.scope.run.journal
    _announce(units, key, call, needs_approval=False)
    journal.add(e.Started(f"{key}.start"))
    try:
        result = await execute()
    except (ModelRetry, ToolRetryError, ToolFailed, ToolFailedError) as error:
        journal.add(e.Returned(key, error=_codec.sendable(str(error))))
        raise
    journal.add(as_entry(key, result.return_value if isinstance(result, ToolReturn) else result))
    return result


def refused(units: Units, call: Any, error: Exception) -> None:
    """Put on record a call whose arguments do not fit."""
    if key := units.call_keys.get(call.tool_call_id):
        _announce(units, key, call, needs_approval=False)
        units.scope.run.journal.add(e.Returned(key, error=_codec.sendable(f"{NOT_MADE}: {error}")))


async def approved(units: Units, context: Any, asked: list[Any]) -> Any:
    """The `DeferredToolResults` of what a person decides."""
    journal, calls = units.scope.run.journal, []
    for each in asked:
        key, arguments = units.call_keys[each.tool_call_id], each.args_as_json_str()
        _announce(units, key, each, needs_approval=True)
        schema = context.tool_manager.get_tool_def(each.tool_name).parameters_json_schema
        written = Call(each.tool_call_id, each.tool_name, arguments)
        tool = ToolSpec(name=each.tool_name, schema=schema)
        calls.append(PendingCall(key=key, asked=written, tool=tool, arguments=arguments))
    units.keep_failures()
    verdicts = await approvals.approve(units.scope, f"{calls[0].key}.approval", calls)
    for call in calls:
        if call.error:
            journal.add(e.Returned(call.key, error=call.error, is_rejected=verdicts.is_rejected))
        elif call.is_edited:
            journal.add(e.Started(f"{call.key}.start", edited=call.arguments))
    if verdicts.is_rejected:
        raise TurnRejectedError(verdicts.reason)
    for note in verdicts.notes:
        context.enqueue(note)
    return DeferredToolResults(approvals={call.asked.id: _verdict(call) for call in calls})


def _verdict(call: PendingCall) -> Any:
    if call.error:
        return ToolDenied(call.error)
    return ToolApproved(override_args=call.args if call.is_edited else None)


def _announce(units: Units, key: str, call: Any, *, needs_approval: bool) -> None:
    called = e.Called(
        f"{key}.call",
        name=call.tool_name,
        arguments=call.args_as_json_str(),
        model_id=call.tool_call_id,
        needs_approval=needs_approval,
    )
    units.scope.run.journal.add(called)
