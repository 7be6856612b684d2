"""`inbox`, `approve`, `deny`, `reject` and `respond`: answering pauses from any process."""

import contextlib
from collections.abc import AsyncIterator
from datetime import UTC, datetime
from typing import Annotated, Any

import typer
from rich.text import Text

from agentkit_client import AgentHandle, AgentRuntime, Approve, Deny, Pause, ToolCall
from agentkit_client._run.answers import pick
from agentkit_client.cli import _output, _views
from agentkit_client.cli._asking import Outcome, ask, can_ask
from agentkit_client.cli._exits import CommandError
from agentkit_client.cli._options import (
    By,
    Json,
    Reason,
    RunId,
    Url,
    attached,
    existing,
    json_object,
)
from agentkit_client.cli._output import line

_UNITS = (("d", 86_400), ("h", 3_600), ("min", 60), ("s", 1))

_Verdicts = dict[str, Approve | Deny]

PauseId = Annotated[
    str | None,
    typer.Option("--pause", metavar="ID", help="Answer only this pause, and never a later one."),
]


async def inbox(
    agent: Annotated[
        str | None, typer.Option(metavar="NAME", help="Only this agent's, and its members'.")
    ] = None,
    only_list: Annotated[bool, typer.Option("--list", help="Ask for no verdicts.")] = False,
    limit: Annotated[int, typer.Option(min=1, metavar="N", help="The most pauses to take.")] = 100,
    by: By = None,
    url: Url = None,
    json: Json = False,
) -> None:
    """Show what waits for a person, oldest first. At a terminal, ask about each."""
    async with existing(url) as runtime:
        pauses: list[Pause] = []
        async with contextlib.aclosing(runtime.pauses(agent=agent)) as found:
            async for pause in found:
                pauses.append(pause)
                if len(pauses) > limit:
                    break
        pauses, has_more = pauses[:limit], len(pauses) > limit
        if json:
            for pause in pauses:
                _output.write_json(pause)
        elif only_list or not (can_ask() and _output.results_reach_a_terminal()):
            for pause in pauses:
                offered = _views.NextCommands(pause.root_id, url and runtime.url)
                _output.show(_heading(pause), *_views.pause(pause), *offered.answer(pause), line())
        elif pauses:
            await _walk_through(runtime, pauses, by)
    if has_more or not pauses:
        _output.note("More are waiting: raise --limit." if has_more else "Nothing is waiting.")


async def _walk_through(runtime: AgentRuntime, pauses: list[Pause], by: str | None) -> None:
    answered = 0
    for number, pause in enumerate(pauses, 1):
        _output.tell(line(f"{number} of {len(pauses)} · ") + _heading(pause), *_views.pause(pause))
        outcome = await ask(await runtime.attach(pause.root_id), pause, by=by, in_inbox=True)
        if outcome is Outcome.INPUT_ENDED:
            break
        if outcome is Outcome.ANSWERED:
            answered += 1
            _output.tell(line(("✓ sent", "green")))
        _output.tell(line())
    _output.tell(line(f"You answered {answered} of {len(pauses)}."))


def _heading(pause: Pause) -> Text:
    waited = f" · waiting for {_age(pause.created_at)}" if pause.created_at else ""
    return line((f"run {pause.root_id}{waited}", "dim"))


def _age(since: datetime) -> str:
    seconds = max(1, (datetime.now(UTC) - since).total_seconds())
    return next(f"{seconds // size:.0f} {unit}" for unit, size in _UNITS if seconds >= size)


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
        verdicts = {call.id: Deny(reason) for call in pause.tool_calls}
        await handle.decide(verdicts, pause=pause, by=by)
    _confirm("denied", pause, json)


async def reject(
    run_id: RunId,
    reason: Reason = None,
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
    async with attached(url, run_id) as handle:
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
    report: dict[str, object] = {"execution_id": pause.root_id, "action": action, "pause": pause}
    outcome = [line((f"✓ {action}", "green"))]
    if verdicts:
        report["verdicts"] = verdicts
        outcome = [_verdict_line(call, verdicts[call.id]) for call in pause.tool_calls]
    _output.report(json, report, *_views.pause(pause), *outcome)


def _verdict_line(call: ToolCall, verdict: Approve | Deny) -> Text:
    if isinstance(verdict, Deny):
        return line(("✗ denied ", "red"), *_views.call(call.name, call.args))
    return line(("✓ approved ", "green"), *_views.call(call.name, verdict.args or call.args))
