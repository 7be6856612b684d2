"""`status` and `list`: what the server holds now."""

from contextlib import aclosing, suppress
from datetime import UTC, datetime
from typing import Annotated, Any

import msgspec
import typer

from agentkit_client import AgentResult, AgentRuntime, RunSummary, Status
from agentkit_client._runtime.steps import steps_of
from agentkit_client.cli import _output, _views
from agentkit_client.cli._commands.show import LARGE_RECORDS
from agentkit_client.cli._options import Json, RunId, Url, age, existing
from agentkit_client.cli._output import line
from agentkit_client.cli._views import NextCommands

_STATUS_WIDTH = max(map(len, Status))


def _since(given: str) -> datetime:
    if (ago := age(given)) is not None:
        with suppress(OverflowError):
            return datetime.now(UTC) - ago
    try:
        return datetime.fromisoformat(given.strip())
    except ValueError:
        raise typer.BadParameter(
            "give an age such as 2h, or a time such as 2026-03-01 09:00"
        ) from None


async def status(run_id: RunId, url: Url = None, json: Json = False) -> None:
    """Say where a run stands, and what it waits for."""
    async with existing(url, http=LARGE_RECORDS) as runtime:
        handle = await runtime.attach(run_id)
        now = await handle.status()
        result = await handle.wait_for_result(check=False) if now.is_complete else None
        if result:
            now = msgspec.structs.replace(now, reason=await _why_not_ok(result, runtime))
    if json:
        _output.write_json(msgspec.structs.asdict(now) | {"ok": result and result.ok})
        return
    detail = now.reason or now.holdup
    _output.show(line(_views.status(now.status), f": {detail}" if detail else ""))
    offered = NextCommands(now.execution_id, url and runtime.url)
    for pause in now.pauses:
        _output.show(*_views.pause(pause), *offered.answer(pause))


async def _why_not_ok(result: AgentResult[Any], runtime: AgentRuntime) -> str | None:
    """A run is called completed even if it was rejected or cut short."""
    if result.ok or result.status is not Status.COMPLETED:
        return result.reason
    if result.rejected:
        return ": ".join(filter(None, ["rejected", result.reason]))
    if result.finish_reason == "TOOL_CALLS":  # in the server's loop, only the record tells why
        if result.reason:
            return f"cut short: {result.reason}"
        return (await steps_of(runtime, result.execution_id)).error
    return ": ".join(filter(None, [f"cut short ({result.finish_reason})", result.reason]))


async def list_runs(
    agent: Annotated[str | None, typer.Option(metavar="NAME", help="Only this agent's.")] = None,
    status: Annotated[
        str | None,
        typer.Option("--status", metavar="STATUS", help=f"Only these: {', '.join(Status)}."),
    ] = None,
    since: Annotated[
        datetime | None,
        typer.Option(parser=_since, metavar="WHEN", help="An age such as 2h or 7d, or a time."),
    ] = None,
    conversation: Annotated[
        str | None, typer.Option(metavar="ID", help="Only the turns of this conversation.")
    ] = None,
    schedule: Annotated[
        str | None, typer.Option(metavar="NAME", help="Only those that this schedule started.")
    ] = None,
    limit: Annotated[int, typer.Option(min=1, metavar="N", help="The most runs to list.")] = 20,
    url: Url = None,
    json: Json = False,
) -> None:
    """List runs, newest first."""
    runs: list[RunSummary] = []
    async with existing(url) as runtime:
        found = runtime.runs(
            agent=agent,
            status=status,
            since=since,
            conversation=conversation,
            schedule=schedule,
            members=agent is not None,
        )
        async with aclosing(found):
            async for run in found:
                # An execution comes after those inside it, which are then parts of the same run.
                runs = [each for each in runs if each.parent_id != run.execution_id]
                if len(runs) == limit:
                    break
                runs.append(run)
    for run in runs:
        _report(run, json)
    if not runs:
        _output.tell(line(("No runs.", "dim")))


def _report(run: RunSummary, json: bool) -> None:
    if json:
        row = {"execution_id": run.execution_id, "agent_name": run.agent_name, "status": run.status}
        _output.write_json(row | {"started": run.started_at})
        return
    started = (f"{run.started_at.astimezone():%Y-%m-%d %H:%M}", "dim")
    state = _views.status(run.status, _STATUS_WIDTH)
    inside = (f"  in {run.parent_id}" if run.parent_id else "", "dim")
    _output.show(line(run.execution_id, "  ", started, "  ", state, "  ", run.agent_name, inside))
