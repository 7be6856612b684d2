"""Calling a function tool: its context, its attempts, and what it leaves in traces and metrics."""

import contextlib
import time
from collections.abc import Callable, Iterator
from typing import Any

import anyio

from agentkit_client import _codec, _tracing
from agentkit_client._definition.tool import Tool
from agentkit_client._engine.calls.call import NOT_MADE, PendingCall
from agentkit_client._engine.calls.durable import Steps
from agentkit_client._engine.journal import entries as e
from agentkit_client._engine.scope import Scope
from agentkit_client._engine.user_code import UserCall, log_failure
from agentkit_client._run import metrics
from agentkit_client._run.supervisor import describe

_FIRST_RETRY_DELAY = 0.1
_LONGEST_RETRY_DELAY = 5.0


class CallFailedError(Exception):
    """A call has no result. The model is told why, and goes on."""


async def call_function(scope: Scope, call: PendingCall, tool: Tool[..., Any]) -> Any:
    run, call_id = scope.run, e.public_id(scope.run.id, call.key)
    if tool.approval_required and not (tool.approval_rule or call.is_approved):
        # The call was let through under code that did not ask for approval.
        raise CallFailedError(f"{NOT_MADE}: it now needs approval. Send it again.")
    if missing := [name for name in call.tool.credentials if name not in run.lease.secrets]:
        raise CallFailedError(f"{NOT_MADE}: there is no secret named {', '.join(missing)}")
    user_call = UserCall(run)
    steps = Steps(run, call.key, user_call)
    context = scope.context(
        call_id=call_id,
        approved_by=call.approved_by,
        credentials=scope.secrets([*call.tool.credentials, *scope.agent.credentials]),
        should_stop=user_call.should_stop,
        _steps=steps,
    )
    try:
        function = tool.prepare(call.args, context)
    except Exception as error:  # a person's edit is first validated here
        raise CallFailedError(f"{NOT_MADE}: {_codec.sendable(str(error))}") from error

    due = time.monotonic()
    try:
        async with run.services.tool_slots:
            with _observed(run.id, call_id, call, due) as output:
                output["result"] = await _with_retries(tool, function, user_call, steps)
                return output["result"]
    except Exception as error:
        log_failure(repr(tool.name), call_id, error)
        raise CallFailedError(describe(error)) from error
    finally:
        user_call.end()


async def _with_retries(
    tool: Tool[..., Any], function: Callable[[], Any], user_call: UserCall, steps: Steps
) -> Any:
    for attempt in range(tool.retries):
        with contextlib.suppress(Exception):
            return await user_call.attempt(function, tool.timeout)
        await anyio.sleep(min(_FIRST_RETRY_DELAY * 2**attempt, _LONGEST_RETRY_DELAY))
        if not user_call.is_on_thread:
            steps.begin_again()
    return await user_call.attempt(function, tool.timeout)


@contextlib.contextmanager
def _observed(run_id: str, call_id: str, call: PendingCall, due: float) -> Iterator[dict[str, Any]]:
    name, began = call.tool.name, time.monotonic()
    metrics.on_tool_begun(name, round((began - due) * 1000))
    span: contextlib.AbstractContextManager[dict[str, Any]] = contextlib.nullcontext({})
    if _tracing.is_on():
        span = _tracing.tool_span(name, call_id, call.args, _tracing.open_runs.get(run_id))
    try:
        with span as output:
            yield output
    except BaseException as error:
        metrics.on_tool_ended(name, time.monotonic() - began, error)
        raise
    metrics.on_tool_ended(name, time.monotonic() - began, None)
