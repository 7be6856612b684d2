"""The calls of one turn, from the model's reply to their results."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import msgspec

from agentkit_client._engine.branches import together
from agentkit_client._engine.calls import approvals, checking
from agentkit_client._engine.calls.call import PendingCall
from agentkit_client._engine.calls.making import make
from agentkit_client._engine.calls.toolbox import Toolbox
from agentkit_client._engine.endings import RunFailedError
from agentkit_client._engine.journal import entries as e
from agentkit_client._engine.scope import Scope
from agentkit_client.models import Call, ToolResult
from agentkit_client.results import ToolCall

MAX_JOURNAL_BYTES = 128 * 2**20  # a worker holds it all in memory, and reads it at each resume


@dataclass(frozen=True)
class Batch:
    """What came of the calls. If a person rejected them, none ran."""

    results: list[ToolResult]
    notes: list[str]
    made: Callable[[], list[ToolCall]]
    has_cut_result: bool
    is_rejected: bool
    rejection: str | None


async def make_calls(
    scope: Scope, toolbox: Toolbox, key: str, asked: Sequence[Call], *, may_retry: bool = True
) -> Batch:
    """`may_retry` says whether a guardrail can send a call back to whoever wrote it."""
    run = scope.run
    calls = await checking.checked(scope, toolbox, key, asked, may_retry=may_retry)
    verdicts = approvals.Verdicts()
    if gated := [call for call in calls if call.needs_approval]:
        verdicts = await approvals.approve(scope, f"{key}.approval", gated)
    for call in calls:
        if not verdicts.is_rejected and await checking.needs_approval_now(scope, toolbox, call):
            late = await approvals.approve(scope, f"{call.key}.approval", [call])
            late.notes[:0] = verdicts.notes
            verdicts = late
    for call in calls:
        if verdicts.is_rejected:
            call.refuse("a person rejected another call of the same turn.")
        elif call.is_edited and call.tool.guardrails:
            await checking.check_edit(scope, call)

    if unended := [call for call in calls if not run.journal.find(call.key, e.Returned)]:
        if any(not call.error for call in unended):
            await _start(scope, unended)
        for call in unended:
            if call.error:
                refused = e.Returned(call.key, error=call.error, is_rejected=verdicts.is_rejected)
                run.journal.add(refused)
        await together([partial(make, scope, toolbox, each) for each in unended if not each.error])

    records = [run.ledger.calls[call.key] for call in calls]
    ended = zip(calls, (each.returned for each in records), strict=True)
    return Batch(
        results=[_for_the_model(call.asked, returned) for call, returned in ended if returned],
        notes=verdicts.notes,
        made=lambda: [each.made for each in records],
        has_cut_result=any(each.returned and each.returned.is_cut for each in records),
        is_rejected=verdicts.is_rejected,
        rejection=verdicts.reason,
    )


async def _start(scope: Scope, calls: Sequence[PendingCall]) -> None:
    """Put on record that they run. Only the run's one true holder gets past the fence."""
    run = scope.run
    if run.journal.size > MAX_JOURNAL_BYTES:
        sizes = f"{run.journal.size:,} bytes, and a run may store {MAX_JOURNAL_BYTES:,}"
        raise RunFailedError(f"its steps have grown to {sizes}", may_retry=False)
    await run.before_step()
    for call in calls:
        key, name, most = f"{call.key}.start", call.tool.name, call.tool.max_calls
        if most and run.ledger.runs_of[name] >= most and not run.journal.find(key, e.Started):
            call.refuse(f"a run may make only {most} call(s) of {name}.")
        if not call.error:
            run.journal.add(e.Started(key, edited=call.arguments if call.is_edited else None))
    await run.journal.flush(fence=True)


def _for_the_model(call: Call, returned: e.Returned) -> ToolResult:
    if returned.error is not None:
        return ToolResult(call, returned.error, is_error=True)
    stored = bytes(returned.result)
    text = msgspec.json.decode(stored) if stored.startswith(b'"') else stored.decode()
    return ToolResult(call, text, returned.files)
