"""Making one call, and putting what came of it on record."""

import contextlib
import time
from functools import partial
from typing import Any

import msgspec

from agentkit_client import _codec
from agentkit_client._definition.tool import Tool
from agentkit_client._engine import pauses
from agentkit_client._engine.calls import messages
from agentkit_client._engine.calls.call import PendingCall
from agentkit_client._engine.calls.durable import Steps
from agentkit_client._engine.calls.toolbox import Toolbox
from agentkit_client._engine.endings import RunFailedError
from agentkit_client._engine.journal import entries as e
from agentkit_client._engine.journal.results import as_data, with_members_faults
from agentkit_client._engine.scope import Scope
from agentkit_client._engine.spec import AgentSpec
from agentkit_client._engine.store import MAX_ENTRY_BYTES
from agentkit_client._run.supervisor import describe
from agentkit_client._run.tool_calls import observed, with_retries
from agentkit_client._run.user_code import UserCall, log_failure
from agentkit_client.errors import AgentError
from agentkit_client.models import File
from agentkit_client.results import is_finished

_ROOM = MAX_ENTRY_BYTES - 10_000
_KEPT_OF_TOO_MUCH = 100_000
_LISTS_OF_FIELDS = ("__struct_fields__", "__dataclass_fields__", "model_fields", "__attrs_attrs__")
_QUESTION = pauses.form("response", response="string")


class _CallFailedError(Exception):
    """A call has no result. The model is told why, and goes on."""


async def make(scope: Scope, toolbox: Toolbox, call: PendingCall) -> None:
    run = scope.run
    try:
        returned = as_entry(call.key, await _carry_out(scope, toolbox, call))
    except _CallFailedError as failure:
        returned = e.Returned(call.key, error=str(failure)[:_KEPT_OF_TOO_MUCH])
    try:
        run.store_state(call.key)
    finally:  # the tool has acted, even if its change to the context is too large to keep
        run.journal.add(returned)


async def _carry_out(scope: Scope, toolbox: Toolbox, call: PendingCall) -> Any:
    tool = call.tool
    if function := await toolbox.function(tool, call.key):
        return await _call_function(scope, call, function)
    if tool.agent:
        return await _call_agent(scope, call, tool.agent)
    if tool.kind == "human":
        return await _ask(scope, call)
    if tool.kind == "pull_workflow_messages":
        return await _pull_messages(scope, call, tool.settings.get("batchSize", 1))
    # A model may add arguments of its own, which must not override the tool's settings.
    known = {key: value for key, value in call.args.items() if key in tool.schema["properties"]}
    try:
        call_id = scope.run.ledger.id_of(call.key)
        return await scope.run.services.store.run_task(call_id, tool.kind, known | tool.settings)
    except AgentError as error:
        raise _CallFailedError(str(error)) from error


async def _call_function(scope: Scope, call: PendingCall, tool: Tool[..., Any]) -> Any:
    run, call_id = scope.run, scope.run.ledger.id_of(call.key)
    if missing := [name for name in call.tool.credentials if name not in run.lease.secrets]:
        raise _CallFailedError(call.refusal(f"there is no secret named {', '.join(missing)}"))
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
        raise _CallFailedError(call.refusal(_codec.sendable(str(error)))) from error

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
        raise _CallFailedError(describe(error)) from error
    finally:
        user_call.end()


async def _call_agent(scope: Scope, call: PendingCall, agent: AgentSpec) -> Any:
    try:
        outcome = await scope.callee(call.key, agent, _codec.to_text(call.args.get("request", "")))
    except RunFailedError as failure:
        raise _CallFailedError(f"The agent gave no answer: {failure}") from failure
    if outcome.text is None:
        raise _CallFailedError(f"The agent gave no answer: {outcome.reason or 'it was rejected'}")
    judged = with_members_faults(scope.run.ledger, f"{call.key}.agent", outcome)
    if not is_finished(judged.finish_reason):
        raise _CallFailedError(
            f"The agent's answer is not whole, as {judged.reason}: {judged.text}"
        )
    return as_data(outcome.text, outcome.is_data)


async def _ask(scope: Scope, call: PendingCall) -> Any:
    key, question = f"{call.key}.ask", _codec.to_text(call.args.get("question", ""))
    answer = await pauses.ask_person(
        scope, key, "question", question=question, response_schema=_QUESTION
    )
    pauses.close(scope, key)
    return answer.body


async def _pull_messages(scope: Scope, call: PendingCall, most: int) -> Any:
    """It waits for the first, and takes more only if they are there."""
    run, taken = scope.run, list[Any]()
    while len(taken) < most:
        woken = run.journal.find(key := f"{call.key}.m{len(taken)}", e.Woken)
        while woken is None:
            wait = messages.MessageWait(run, key, None, 0 if taken else None)
            await wait.until_over()
            woken = wait.end()
        if woken.letter_id is None:
            break
        taken.append({"payload": messages.data_in(run, woken.letter_id)})
    return {"messages": taken, "count": len(taken)}


def as_entry(key: str, value: Any) -> e.Returned:
    """The tool has acted, so a result that is too large is cut, and never taken for a failure."""
    files, room = list[File](), _ROOM - _KEPT_OF_TOO_MUCH * 6

    def without_files(part: Any) -> Any:
        nonlocal room
        if not _holds_file(part):
            return part
        if not isinstance(part, File):
            parts = {key: without_files(each) for key, each in _parts_of(part).items()}
            return list(parts.values()) if isinstance(part, list | tuple) else parts
        if (size := len(msgspec.json.encode(part))) > room:
            return f"[{_described(part)} was too large to keep, and is left out]"
        files.append(part)
        room -= size
        return f"[{_described(part)}]"

    parts = value if isinstance(value, list | tuple) else [value]
    with contextlib.suppress(RecursionError):  # `sendable` tells the model of that
        value = without_files(value)
    if any(isinstance(each, File) for each in parts):
        lines = value if isinstance(value, list) else [value]
        value = "\n".join(_codec.to_text(_codec.sendable(each)) for each in lines)
    data = _codec.sendable(value)
    result = msgspec.json.encode(data) if isinstance(data, str) else _codec.to_text(data).encode()
    if is_cut := len(result) > (room + _KEPT_OF_TOO_MUCH * 6):
        note = (
            f"[The call succeeded, but its result has {len(result):,} bytes, and {_ROOM:,} can be "
            f"kept. All after its first {_KEPT_OF_TOO_MUCH:,} characters was left out.]"
        )
        result = msgspec.json.encode(f"{_codec.to_text(data)[:_KEPT_OF_TOO_MUCH]}\n{note}")
    return e.Returned(key, result=msgspec.Raw(result), is_cut=is_cut, files=files)


def _parts_of(value: Any) -> dict[Any, Any]:
    """Those of a container or a record, by their keys."""
    if isinstance(value, dict | list | tuple):
        return value if isinstance(value, dict) else dict(enumerate(value))
    kind = type(value)
    fields = next(filter(None, (getattr(kind, each, ()) for each in _LISTS_OF_FIELDS)), ())
    if isinstance(fields, dict):  # of a dataclass or of pydantic, which may keep one from its JSON
        fields = [name for name, field in fields.items() if not getattr(field, "exclude", False)]
    names = [getattr(each, "name", each) for each in fields]
    return {name: getattr(value, name, None) for name in names}


def _holds_file(value: Any) -> bool:
    return isinstance(value, File) or any(map(_holds_file, _parts_of(value).values()))


def _described(file: File) -> str:
    return f"{file.name or 'A file'} of type {file.media_type}, {len(file.data):,} bytes"
