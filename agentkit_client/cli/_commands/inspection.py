"""`status` and `list`: what the server holds now."""

from contextlib import aclosing
from datetime import UTC, datetime
from typing import Annotated

import msgspec
import typer

from agentkit_client import AgentClient, AgentRuntime, Status
from agentkit_client._definition import names
from agentkit_client.cli import _output, _views
from agentkit_client.cli._options import Json, RunId, Url
from agentkit_client.cli._output import line
from agentkit_client.cli._views import NextCommands
from agentkit_client.wire import ExecutionSummary

_STATUS_WIDTH = max(map(len, Status))


class _Row(msgspec.Struct):
    execution_id: str
    agent_name: str
    status: Status | None
    started: datetime | None


async def status(run_id: RunId, url: Url = None, json: Json = False) -> None:
    """Say where a run stands, and what it waits for."""
    async with AgentRuntime(url) as runtime:
        now = await (await runtime.attach(run_id)).status()
    if json:
        _output.write_json(now)
        return
    _output.show(line(_views.status(now.status), f": {now.reason}" if now.reason else ""))
    offered = NextCommands(now.execution_id, url and runtime.client.url)
    for pause in now.pauses:
        _output.show(*_views.pause(pause), *offered.answer(pause))


async def list_runs(
    agent: Annotated[str | None, typer.Option(metavar="NAME", help="Only this agent's.")] = None,
    status: Annotated[
        str | None,
        typer.Option("--status", metavar="STATUS", help=f"Only these: {', '.join(Status)}."),
    ] = None,
    limit: Annotated[int, typer.Option(min=1, metavar="N", help="The most runs to list.")] = 20,
    url: Url = None,
    json: Json = False,
) -> None:
    """List runs, newest first."""
    rows: list[_Row] = []
    async with AgentClient(url) as client:
        found = client.iter_executions(agent_name=agent, status=status)
        async with aclosing(found):
            async for execution in found:
                if not names.is_added(execution.agent_name or ""):
                    rows.append(_row(execution))
                if len(rows) == limit:
                    break
    for row in rows:
        if json:
            _output.write_json(row)
        else:
            _show(row)
    if not rows:
        _output.tell(line(("No runs.", "dim")))


def _row(execution: ExecutionSummary) -> _Row:
    started: datetime | None = None
    if isinstance(execution.start_time, str):
        started = datetime.fromisoformat(execution.start_time)
    elif execution.start_time:
        started = datetime.fromtimestamp(execution.start_time / 1000, UTC)
    agent_name = names.owner_of(execution.agent_name or "")
    return _Row(execution.execution_id, agent_name, execution.status, started)


def _show(row: _Row) -> None:
    started = f"{row.started.astimezone():%Y-%m-%d %H:%M}" if row.started else "-"
    state = _views.status(row.status, _STATUS_WIDTH) if row.status else "-"
    _output.show(line(row.execution_id, "  ", (started, "dim"), "  ", state, "  ", row.agent_name))
