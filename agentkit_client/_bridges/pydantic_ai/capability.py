"""Our engine, through pydantic-ai's interface for durable ones."""

import dataclasses
from collections.abc import AsyncIterable
from functools import partial
from typing import Any

from pydantic_ai import durable_exec

from agentkit_client._bridges.pydantic_ai import calls
from agentkit_client._bridges.pydantic_ai.units import Body, Position, moved_to, position
from agentkit_client._definition import names
from agentkit_client._engine.calls.durable import Steps
from agentkit_client._run.user_code import UserCall
from agentkit_client.models._pydantic_ai import show_piece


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
        if here := _here():
            calls.refused(here.units, call, error)
        raise error

    async def wrap_tool_execute(self, ctx: Any, *, call: Any, **rest: Any) -> Any:
        execute = partial(super().wrap_tool_execute, ctx, call=call, **rest)
        here = _here()
        return await (calls.shown(here.units, call, execute) if here else execute())

    async def handle_deferred_tool_calls(self, ctx: Any, *, requests: Any) -> Any:
        here = _here()
        if here and requests.approvals:
            return await calls.approved(here.units, ctx, requests.approvals)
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
