"""`approve`, `deny`, `reject` and `respond`: answering a pause from any process."""

import contextlib
from collections.abc import AsyncIterator
from typing import Annotated, Any

import typer

from agentkit_client import AgentHandle, Approve, Deny, Pause
from agentkit_client._run.answers import pick
from agentkit_client.cli import _output, _views
from agentkit_client.cli._exits import CommandError
from agentkit_client.cli._options import By, Json, RunId, Url, existing, json_object
from agentkit_client.cli._output import line

_Verdicts = dict[str, Approve | Deny]

PauseId = Annotated[
    str | None,
    typer.Option("--pause", metavar="ID", help="Answer only this pause, and never a later one."),
]


async def approve(
    run_id: RunId,
    comment: Annotated[str | None, typer.Option(metavar="TEXT", help="For the model.")] = None,
    edit: Annotated[
        list[str] | None,
        typer.Option(metavar="CALL=JSON", help="Change these arguments of a call. Repeatable."),
    ] = None,
    deny: Annotated[
        list[str] | None,
        typer.Option(metavar="CALL[=REASON]", help="Keep a call from running. Repeatable."),
    ] = None,
    by: By = None,
    pause_id: PauseId = None,
    url: Url = None,
    json: Json = False,
) -> None:
    """Allow the calls that a run waits with. CALL is a call's number or id."""
    verdicts: _Verdicts = {}
    async with _open_pause(url, run_id, pause_id) as (handle, pause):
        _check_takes_verdict(pause)
        if edit or deny:
            verdicts = _verdicts(pause, comment, edit or [], deny or [])
            await handle.decide(verdicts, pause=pause, by=by)
        else:
            await handle.approve(comment, pause=pause, by=by)
    _confirm("decided" if verdicts else "approved", pause, json, verdicts)


async def deny(
    run_id: RunId,
    reason: Annotated[str | None, typer.Option(metavar="TEXT", help="For the model.")] = None,
    by: By = None,
    pause_id: PauseId = None,
    url: Url = None,
    json: Json = False,
) -> None:
    """Keep the calls that a run waits with from running, and let the agent go on."""
    async with _open_pause(url, run_id, pause_id) as (handle, pause):
        _check_has_calls(pause)
        await handle.decide(
            {call.id: Deny(reason) for call in pause.tool_calls}, pause=pause, by=by
        )
    _confirm("denied", pause, json)


async def reject(
    run_id: RunId,
    reason: Annotated[str | None, typer.Option(metavar="TEXT", help="Kept in the result.")] = None,
    by: By = None,
    pause_id: PauseId = None,
    url: Url = None,
    json: Json = False,
) -> None:
    """Refuse the calls that a run waits with, and end the agent that asked."""
    async with _open_pause(url, run_id, pause_id) as (handle, pause):
        _check_takes_verdict(pause)
        await handle.reject(reason, pause=pause, by=by)
    _confirm("rejected", pause, json)


async def respond(
    run_id: RunId,
    answer: Annotated[
        str | None, typer.Argument(metavar="ANSWER", help="Text, or a member's name.")
    ] = None,
    data: Annotated[
        str | None, typer.Option(metavar="JSON", help="An object in the pause's response_schema.")
    ] = None,
    pause_id: PauseId = None,
    url: Url = None,
    json: Json = False,
) -> None:
    """Answer a run's question, or pick who goes next."""
    if (answer is None) == (data is None):
        raise CommandError("give either an answer or --data")
    reply = (answer or "").strip() if data is None else json_object("--data", data)
    if reply == "":
        raise CommandError("the answer is blank")
    async with _open_pause(url, run_id, pause_id) as (handle, pause):
        if isinstance(reply, str) and _views.takes_verdict(pause):
            raise CommandError(f"this {pause.kind} takes `approve`, `reject` or `respond --data`")
        await handle.respond(reply, pause=pause)
    _confirm("answered", pause, json)


@contextlib.asynccontextmanager
async def _open_pause(
    url: str | None, run_id: str, pause_id: str | None
) -> AsyncIterator[tuple[AgentHandle[Any], Pause]]:
    async with existing(url) as runtime:
        handle = await runtime.attach(run_id)
        pauses = await handle.pauses()
        if pause_id is None and len(pauses) > 1:
            options = "".join(f"\n--pause {each.id}  ({each.agent_name})" for each in pauses)
            raise CommandError(f"several pauses are open, so choose one:{options}")
        yield handle, pick(handle.execution_id, pauses, pause_id and pause_id.strip())


def _check_takes_verdict(pause: Pause) -> None:
    if not _views.takes_verdict(pause):
        raise CommandError(f"this {pause.kind} takes `respond`, not a yes or no")


def _check_has_calls(pause: Pause) -> None:
    _check_takes_verdict(pause)
    if pause.kind != "approval":
        raise CommandError(f"this {pause.kind} takes one verdict: `approve` alone, or `reject`")


def _verdicts(pause: Pause, comment: str | None, edits: list[str], denials: list[str]) -> _Verdicts:
    _check_has_calls(pause)
    calls = {str(number): call for number, call in enumerate(pause.tool_calls, 1)}
    calls |= {call.id: call for call in pause.tool_calls}
    verdicts: _Verdicts = {}
    for option, given in [*(("--edit", e) for e in edits), *(("--deny", d) for d in denials)]:
        named, _, rest = (part.strip() for part in given.partition("="))
        if (call := calls.get(named)) is None:
            count = len(pause.tool_calls)
            raise CommandError(f"{option}: this pause has no call {named!r}, only 1 to {count}")
        if call.id in verdicts:
            raise CommandError(f"call {named} is given two verdicts")
        if option == "--edit":
            verdicts[call.id] = Approve(comment, call.args | json_object(f"--edit {named}=", rest))
        else:
            verdicts[call.id] = Deny(rest or None)
    return {call.id: verdicts.get(call.id, Approve(comment)) for call in pause.tool_calls}


def _confirm(action: str, pause: Pause, json: bool, verdicts: _Verdicts | None = None) -> None:
    if json:
        report = {"execution_id": pause.root_id, "action": action, "pause": pause}
        _output.write_json(report | ({"verdicts": verdicts} if verdicts else {}))
        return
    _output.show(*_views.pause(pause))
    if not verdicts:
        _output.show(line((f"✓ {action}", "green")))
        return
    for call in pause.tool_calls:
        match verdicts[call.id]:
            case Approve(args=args):
                _output.show(
                    line(("✓ approved ", "green"), *_views.call(call.name, args or call.args))
                )
            case Deny():
                _output.show(line(("✗ denied ", "red"), *_views.call(call.name, call.args)))
