"""Calling a function tool, with its context and its secrets."""

import time
from functools import partial
from typing import Any

from agentkit_client import _codec
from agentkit_client._definition.tool import Tool
from agentkit_client._engine.calls.call import PendingCall
from agentkit_client._engine.calls.durable import Steps
from agentkit_client._engine.scope import Scope
from agentkit_client._run.supervisor import describe
from agentkit_client._run.tool_calls import observed, with_retries
from agentkit_client._run.user_code import UserCall, log_failure


class CallFailedError(Exception):
    """A call has no result. The model is told why, and goes on."""


async def call_function(scope: Scope, call: PendingCall, tool: Tool[..., Any]) -> Any:
    run, call_id = scope.run, scope.run.ledger.id_of(call.key)
    if missing := [name for name in call.tool.credentials if name not in run.lease.secrets]:
        raise CallFailedError(call.refusal(f"there is no secret named {', '.join(missing)}"))
    user_call = UserCall(run)
    steps = Steps(run, call.key, user_call, may_retry=tool.retries > 0)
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
        raise CallFailedError(call.refusal(_codec.sendable(str(error)))) from error

    attempt, due = partial(steps.attempt, function, tool.timeout), time.monotonic()
    try:
        async with run.services.tool_slots:
            waited = round((time.monotonic() - due) * 1000)
            with observed(
                call.tool.name, call.args, run_id=run.id, call_id=call_id, waited_ms=waited
            ) as output:
                output["result"] = await with_retries(attempt, tool.retries)
                return output["result"]
    except Exception as error:
        log_failure(repr(tool.name), call_id, error)
        raise CallFailedError(describe(error)) from error
    finally:
        user_call.end()
