"""Our engine, with its events and pauses, through pydantic-ai's interface for durable ones."""

import dataclasses
from collections.abc import AsyncIterable
from functools import partial
from typing import Any

from pydantic_ai import (
    DeferredToolResults,
    ModelRetry,
    ToolApproved,
    ToolDenied,
    ToolReturn,
    durable_exec,
)
from pydantic_ai.exceptions import ToolFailed, ToolFailedError, ToolRetryError

from agentkit_client import _codec
from agentkit_client._bridges.pydantic_ai.units import Body, Position, Units, moved_to, position
from agentkit_client._definition import names
from agentkit_client._engine.calls import approvals
from agentkit_client._engine.calls.call import NOT_MADE, PendingCall
from agentkit_client._engine.calls.durable import Steps
from agentkit_client._engine.calls.making import as_entry
from agentkit_client._engine.journal import entries as e
from agentkit_client._engine.spec import ToolSpec
from agentkit_client._run.user_code import UserCall
from agentkit_client.models import Call
from agentkit_client.models._pydantic_ai import show_piece


class TurnRejectedError(Exception):
    """A person refused a whole turn, which ends the agent."""

    def __init__(self, reason: str | None) -> None:
        self.reason = reason


class Durability(durable_exec.BaseDurabilityCapability):  # type: ignore[misc]
    """It does nothing outside a run of ours."""

    engine_spec = durable_exec.DurabilityEngineSpec(
        engine_name="agentkit_client",
        durable_unit_noun="step",
        durable_container_noun="run",
        codec=durable_exec.JSON_CODEC,
    )

    def __init__(self, *, name: str | None = None, streams: bool = False) -> None:
        super().__init__(name=name, event_stream_handler=_show_text if streams else None)

    @property
    def in_durable_context(self) -> bool:
        return _here() is not None

    def get_durable_operation_backend(self) -> Any:
        nothing = durable_exec.RoleBasedOperationConfig(model={}, event={}, capability={}, tool={})
        return _Backend(agent_name="", default_model_id=self.default_model_id, config=nothing)

    async def before_tool_execute(self, ctx: Any, *, call: Any, tool_def: Any, args: Any) -> Any:
        """Calls that run at once have a task each, whose later hooks keep this position."""
        if (here := _here()) and (key := here.units.call_keys.get(call.tool_call_id)):
            position.set(dataclasses.replace(here, prefix=key))
        return args

    async def on_tool_validate_error(
        self, ctx: Any, *, call: Any, error: Exception, **_: Any
    ) -> Any:
        """Put on record a call whose arguments do not fit."""
        if (here := _here()) and (key := here.units.call_keys.get(call.tool_call_id)):
            _announce(here.units, key, call, needs_approval=False)
            refusal = e.Returned(key, error=_codec.sendable(f"{NOT_MADE}: {error}"))
            here.units.scope.run.journal.add(refusal)
        raise error

    async def wrap_tool_execute(self, ctx: Any, *, call: Any, **rest: Any) -> Any:
        execute = partial(super().wrap_tool_execute, ctx, call=call, **rest)
        here = _here()
        return await (_shown(here.units, call, execute) if here else execute())

    async def handle_deferred_tool_calls(self, ctx: Any, *, requests: Any) -> Any:
        here = _here()
        if here and requests.approvals:
            return await _approved(here.units, ctx, requests.approvals)
        return None

    async def dispatch_concurrent_unit(self, ctx: Any, key: str) -> Any:
        if (here := _here()) is None:
            return None
        prefix = here.units.scope.key(f"beside{names.digest(key)}")

        async def run_beside(work: Body) -> Any:
            with moved_to(Position(here.units, prefix, is_beside_the_loop=True)):
                return await work()

        return run_beside

    async def durable_sleep(self, seconds: float) -> None:
        here = _here()
        assert here is not None
        run = here.units.scope.run
        await Steps(run, here.units.next_key(here, "sleep"), UserCall(run)).sleep(seconds)


class _Backend(durable_exec.JournalCallableOperationBackend):  # type: ignore[misc]
    async def execute(self, *, operation_id: Any, name: str, body: Body, **_: Any) -> Any:
        here = _here()
        if here is None or isinstance(operation_id, durable_exec.EventStreamHandlerId):
            return await body()
        if isinstance(operation_id, durable_exec.ModelRequestId) and not here.is_beside_the_loop:
            return await here.units.ask_model(here, body)
        return await here.units.take(here, name, body)


def _here() -> Position | None:
    here = position.get()
    return None if here is None or here.is_in_unit else here


async def _show_text(ctx: Any, events: AsyncIterable[Any]) -> None:
    async for event in events:
        if (here := position.get()) and here.model_call:
            show_piece(event, here.model_call)


async def _shown(units: Units, call: Any, execute: Body) -> Any:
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


async def _approved(units: Units, context: Any, asked: list[Any]) -> Any:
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
