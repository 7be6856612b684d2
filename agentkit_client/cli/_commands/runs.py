"""`status`, `list`, `delete` and `prune`: the runs that are stored."""

from contextlib import aclosing, suppress
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any

import msgspec
import typer

from agentkit_client import AgentResult, AgentRuntime, RunSummary, Status
from agentkit_client._runtime.steps import steps_of
from agentkit_client.cli import _output, _views
from agentkit_client.cli._commands.show import LARGE_RECORDS
from agentkit_client.cli._options import Json, OfAgent, RunId, Url, age, attached, existing
from agentkit_client.cli._output import line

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


def _older_than(given: str) -> timedelta:
    if (found := age(given)) is None or given.strip().endswith("m"):  # which may mean months
        raise typer.BadParameter("give an age such as 90min, 12h or 30d")
    return found


async def status(run_id: RunId, url: Url = None, json: Json = False) -> None:
    """Say where a run stands, and what it waits for."""
    async with existing(url, http=LARGE_RECORDS) as runtime:
        handle = await runtime.attach(run_id)
        now = await handle.status()
        result = await handle.wait_for_result(check=False) if now.is_complete else None
        if result:
            now = msgspec.structs.replace(now, reason=await _why_not_ok(result, runtime))
    drawn = [_views.standing(now.status, now.reason or now.holdup)]
    offered = _views.NextCommands(now.execution_id, url and runtime.url)
    for pause in now.pauses:
        drawn += [*_views.pause(pause), *offered.answer(pause)]
    _output.report(json, msgspec.structs.asdict(now) | {"ok": result and result.ok}, *drawn)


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


async def list_(
    agent: OfAgent = None,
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
        _report_run(run, json)
    if not runs:
        _output.note("No runs.")


async def delete(run_id: RunId, url: Url = None, json: Json = False) -> None:
    """Remove all that is stored of a run that has ended."""
    async with attached(url, run_id) as handle:
        await handle.delete()
    _report_deleted([handle.execution_id], json)


async def prune(
    older_than: Annotated[
        timedelta, typer.Option(parser=_older_than, metavar="AGE", help="Such as 12h or 30d.")
    ],
    agent: OfAgent = None,
    url: Url = None,
    json: Json = False,
) -> None:
    """Delete the runs that ended that long ago, apart from the turns of live conversations."""
    async with existing(url) as runtime:
        _report_deleted(await runtime.prune(older_than, agent=agent), json)


def _report_run(run: RunSummary, json: bool) -> None:
    row = {"execution_id": run.execution_id, "agent_name": run.agent_name, "status": run.status}
    started = (f"{run.started_at.astimezone():%Y-%m-%d %H:%M}", "dim")
    state = _views.status(run.status, _STATUS_WIDTH)
    inside = (f"  in {run.parent_id}" if run.parent_id else "", "dim")
    drawn = line(run.execution_id, "  ", started, "  ", state, "  ", run.agent_name, inside)
    _output.report(json, row | {"started": run.started_at}, drawn)


def _report_deleted(deleted: list[str], json: bool) -> None:
    count = f"{len(deleted):,} run{'' if len(deleted) == 1 else 's'}"
    _output.report(json, {"deleted": deleted}, line((f"✓ deleted {count}", "green")))
