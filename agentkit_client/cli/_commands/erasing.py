"""`delete` and `prune`: removing what is stored."""

from datetime import timedelta
from typing import Annotated

import typer

from agentkit_client.cli import _output
from agentkit_client.cli._options import Json, RunId, Url, age, existing
from agentkit_client.cli._output import line


def _older_than(given: str) -> timedelta:
    if (found := age(given)) is None or given.strip().endswith("m"):  # which may mean months
        raise typer.BadParameter("give an age such as 90min, 12h or 30d")
    return found


async def delete(run_id: RunId, url: Url = None, json: Json = False) -> None:
    """Remove all that is stored of a run that has ended."""
    async with existing(url) as runtime:
        handle = await runtime.attach(run_id)
        await handle.delete()
    _report([handle.execution_id], json)


async def prune(
    older_than: Annotated[
        timedelta, typer.Option(parser=_older_than, metavar="AGE", help="Such as 12h or 30d.")
    ],
    agent: Annotated[str | None, typer.Option(metavar="NAME", help="Only this agent's.")] = None,
    url: Url = None,
    json: Json = False,
) -> None:
    """Delete the runs that ended that long ago, apart from the turns of live conversations."""
    async with existing(url) as runtime:
        _report(await runtime.prune(older_than, agent=agent), json)


def _report(deleted: list[str], json: bool) -> None:
    if json:
        _output.write_json({"deleted": deleted})
    else:
        count = f"{len(deleted):,} run{'' if len(deleted) == 1 else 's'}"
        _output.show(line((f"✓ deleted {count}", "green")))
