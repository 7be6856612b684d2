"""What happens to a call before anybody is asked about it: guardrails, validation and the rule."""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import Any

import msgspec

from agentkit_client import _codec
from agentkit_client._definition.tool import Tool
from agentkit_client._engine import guardrails
from agentkit_client._engine.calls.call import NOT_MADE, PendingCall
from agentkit_client._engine.calls.toolbox import Toolbox
from agentkit_client._engine.journal import entries as e
from agentkit_client._engine.scope import Scope
from agentkit_client._engine.spec import ToolSpec
from agentkit_client._run import user_code
from agentkit_client._run.schema_check import mismatches
from agentkit_client.models import Call


async def checked(
    scope: Scope, toolbox: Toolbox, key: str, asked: Sequence[Call], *, may_retry: bool
) -> list[PendingCall]:
    """If a guardrail fails the run for one of the calls, none of them has been put on record."""
    calls = [_read(toolbox, f"{key}.c{index}", each) for index, each in enumerate(asked)]
    doubts: list[tuple[PendingCall, guardrails.Ruling]] = []
    for call in calls:
        retries = toolbox.retries[call.tool.name] if may_retry else None
        if call.tool.guardrails and not call.error:
            ruling = await _screen(scope, call, "check", retries)
            ruling.enforce()
            call.arguments = ruling.text
            if ruling.action == "retry":
                call.error = f"{NOT_MADE}, as {ruling.message}"
            elif ruling.action == "human":
                doubts.append((call, ruling))
    for call in calls:
        called = scope.run.journal.find(f"{call.key}.call", e.Called)
        called = called or await _put_on_record(scope, toolbox, call)
        call.error, call.needs_approval = called.error, called.needs_approval
        call.is_ruled = called.is_ruled
        call.has_begun = bool(scope.run.journal.find(f"{call.key}.start", e.Started))
    for call, ruling in doubts:
        if not call.error:
            await guardrails.review(scope, call.key, ruling, [call.key])
    return calls


async def needs_approval_now(scope: Scope, toolbox: Toolbox, call: PendingCall) -> bool:
    """For a call that earlier code let through, and that has yet to end."""
    run, key = scope.run, f"{call.key}.vetted_again"
    if call.error or call.is_approved or call.is_vetted:
        return False
    if noted := run.journal.find(key, e.Noted):
        return msgspec.json.decode(noted.value, type=bool)
    if run.journal.find(call.key, e.Returned):
        return False
    function = await toolbox.function(call.tool, call.key)
    if not (function and function.approval_required) or (call.is_ruled and function.approval_rule):
        return False
    return await run.step(key, bool, partial(_demands_approval, scope, call, function))


async def check_edit(scope: Scope, call: PendingCall) -> None:
    """What a person approved must pass the tool's guardrails, and none of them may change it."""
    ruling = await _screen(scope, call, "edit", None)
    if ruling.action or ruling.text != call.arguments:
        call.error = f"{NOT_MADE}, as its edit failed a guardrail. {ruling.message}".strip()


def _read(toolbox: Toolbox, key: str, asked: Call) -> PendingCall:
    tool = toolbox.tools.get(asked.name)
    arguments = asked.arguments if asked.arguments.strip() else "{}"  # as some write "none"
    call = PendingCall(key=key, asked=asked, tool=tool or ToolSpec(name=""), arguments=arguments)
    if tool is None:
        offered = f"The tools are: {', '.join(toolbox.tools)}." if toolbox.tools else ""
        call.refuse(f"there is no tool named {asked.name!r}. {offered}".strip())
    try:
        is_object = isinstance(_codec.parse_json(arguments), dict)
    except ValueError:
        is_object = False
    if not is_object:
        call.refuse("its arguments must be one JSON object. Send it again.")
    return call


async def _screen(
    scope: Scope, call: PendingCall, step: str, retries: Counter[int] | None
) -> guardrails.Ruling:
    key, checks = f"{call.key}.{step}", call.tool.guardrails
    call.arguments = _codec.to_text(call.args)  # so that no escape hides a word from a function
    return await guardrails.screen(
        scope, key, checks, call.arguments, retries=retries, is_arguments=True
    )


async def _put_on_record(scope: Scope, toolbox: Toolbox, call: PendingCall) -> e.Called:
    function = None if call.error else await _validated(scope, toolbox, call)
    is_ruled = bool(function and function.approval_rule)
    # A person is asked if today's code says so, whatever the run's definition says.
    needs_approval = bool(function and await _demands_approval(scope, call, function))
    needs_approval |= call.tool.approval_required and not (is_ruled or call.error)
    call.is_vetted = True
    called = e.Called(
        f"{call.key}.call",
        name=call.asked.name,
        arguments=call.arguments,
        model_id=call.asked.id,
        needs_approval=needs_approval,
        is_ruled=is_ruled,
        error=call.error,
    )
    return scope.run.journal.add(called)


async def _validated(scope: Scope, toolbox: Toolbox, call: PendingCall) -> Tool[..., Any] | None:
    """Refuse arguments that do not fit. Gives what knows whether the call needs approval."""
    function = await toolbox.function(call.tool, f"{call.key}.call")
    if function is None and (problems := mismatches(call.args, call.tool.schema)):
        call.refuse("; ".join(problems))
    elif function := function or scope.run.todays_code.find(call.tool.approval or ""):
        try:
            function.validate(call.args)
        except Exception as error:  # a validator of the user's may raise anything
            call.refuse(str(_codec.sendable(str(error))))
    return None if call.error else function


async def _demands_approval(scope: Scope, call: PendingCall, function: Tool[..., Any]) -> bool:
    if not function.approval_rule:
        return function.approval_required
    context = scope.context(call_id=scope.run.ledger.id_of(call.key))
    try:
        rule = function.prepare_approval_check(call.args, context)
        return bool(await user_code.call(scope.run, rule))
    except Exception as error:
        user_code.log_failure(f"the approval rule of {function.name!r}", context.call_id, error)
        return True
