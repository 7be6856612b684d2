"""`approve`, `reject` and `respond`: answering a pause from any process."""

import contextlib
from collections.abc import AsyncIterator
from typing import Annotated, Any

import msgspec
import typer

from agentkit_client import AgentHandle, AgentRuntime, Pause
from agentkit_client._run.answers import pick
from agentkit_client.cli import _output, _views
from agentkit_client.cli._exits import CommandError
from agentkit_client.cli._options import Json, RunId, Url
from agentkit_client.cli._output import line

PauseId = Annotated[
    str | None,
    typer.Option("--pause", metavar="ID", help="Answer only this pause, and never a later one."),
]


async def approve(
    run_id: RunId,
    comment: Annotated[str | None, typer.Option(metavar="TEXT", help="For the model.")] = None,
    pause_id: PauseId = None,
    url: Url = None,
    json: Json = False,
) -> None:
    """Allow the calls that a run waits with."""
    async with _open_pause(url, run_id, pause_id) as (handle, pause):
        _check_takes_verdict(pause)
        await handle.approve(comment, pause=pause)
    _confirm("approved", pause, json)


async def reject(
    run_id: RunId,
    reason: Annotated[str | None, typer.Option(metavar="TEXT", help="Kept in the result.")] = None,
    pause_id: PauseId = None,
    url: Url = None,
    json: Json = False,
) -> None:
    """Refuse the calls that a run waits with."""
    async with _open_pause(url, run_id, pause_id) as (handle, pause):
        _check_takes_verdict(pause)
        await handle.reject(reason, pause=pause)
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
    reply = (answer or "").strip() if data is None else _json_object(data)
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
    async with AgentRuntime(url) as runtime:
        handle = await runtime.attach(run_id)
        pauses = await handle.pauses()
        if pause_id is None and len(pauses) > 1:
            options = "".join(f"\n--pause {each.id}  ({each.agent_name})" for each in pauses)
            raise CommandError(f"several pauses are open, so choose one:{options}")
        yield handle, pick(handle.execution_id, pauses, pause_id and pause_id.strip())


def _check_takes_verdict(pause: Pause) -> None:
    if not _views.takes_verdict(pause):
        raise CommandError(f"this {pause.kind} takes `respond`, not a yes or no")


def _json_object(data: str) -> dict[str, Any]:
    try:
        return msgspec.json.decode(data, type=dict[str, Any])
    except msgspec.DecodeError as error:
        raise CommandError(f"--data must be a JSON object: {error}") from error


def _confirm(action: str, pause: Pause, json: bool) -> None:
    if json:
        _output.write_json({"execution_id": pause.root_id, "action": action, "pause": pause})
    else:
        _output.show(*_views.pause(pause), line((f"✓ {action}", "green")))
