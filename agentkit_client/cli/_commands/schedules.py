"""`schedule add`, `list`, `pause`, `resume` and `remove`: runs that start at set times."""

from typing import Annotated

import typer

from agentkit_client import AgentRuntime, Schedule
from agentkit_client.cli import _output
from agentkit_client.cli._options import AgentOrName, Json, Prompt, Url, command_line, existing
from agentkit_client.cli._output import Part, line

Name = Annotated[str, typer.Argument(metavar="NAME", help="The schedule's name.")]


async def add(
    agent: AgentOrName,
    cron: Annotated[
        str, typer.Option("--cron", metavar="CRON", help="When, such as '0 9 * * MON-FRI'.")
    ],
    prompt: Prompt = "-",
    timezone: Annotated[str, typer.Option(metavar="ZONE", help="Such as Europe/Oslo.")] = "UTC",
    name: Annotated[
        str | None,
        typer.Option("--name", metavar="NAME", help="Replaces the schedule of this name."),
    ] = None,
    url: Url = None,
    json: Json = False,
) -> None:
    """Start an agent at set times."""
    async with AgentRuntime(url) as runtime:
        made = await runtime.schedule(agent.agent, prompt, cron=cron, timezone=timezone, name=name)
    _report(made, json, "scheduled")
    if not agent.is_deployed:
        serve = command_line("serve", agent.name, url=url and runtime.url)
        _output.tell(line("Its runs start while a process serves it:"), line("  ", (serve, "cyan")))


async def list_(url: Url = None, json: Json = False) -> None:
    """List the schedules."""
    async with existing(url) as runtime:
        schedules = await runtime.schedules()
    for schedule in schedules:
        _report(schedule, json)
    if not schedules:
        _output.note("No schedules.")


async def pause(name: Name, url: Url = None, json: Json = False) -> None:
    """Start no more of a schedule's runs for now."""
    async with existing(url) as runtime:
        _report(await runtime.pause_schedule(name), json, "paused")


async def resume(name: Name, url: Url = None, json: Json = False) -> None:
    """Go on from a paused schedule's next time."""
    async with existing(url) as runtime:
        _report(await runtime.resume_schedule(name), json, "resumed")


async def remove(name: Name, url: Url = None, json: Json = False) -> None:
    """Delete a schedule. The runs that it has started go on."""
    async with existing(url) as runtime:
        _report(await runtime.remove_schedule(name), json, "removed")


def _report(schedule: Schedule, json: bool, action: str | None = None) -> None:
    parts: list[Part] = [(f"✓ {action} ", "green")] if action else []
    parts += [(schedule.name, "bold"), f"  {schedule.cron} {schedule.timezone}"]
    parts += [f"  {schedule.agent_name} ", (_output.as_json(schedule.prompt), "dim")]
    if schedule.paused and action != "paused":
        parts.append(("  paused", "yellow"))
    _output.report(json, schedule, line(*parts))
