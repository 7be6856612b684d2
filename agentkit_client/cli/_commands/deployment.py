"""`deploy`, `serve`, `versions` and `rollback`: the definitions that the server stores."""

from typing import Annotated

import typer
from rich.text import Text

from agentkit_client import AgentRuntime, AgentVersion, DeploymentInfo
from agentkit_client.cli import _output, _targets, _views
from agentkit_client.cli._options import AgentOrName, Json, Url, existing
from agentkit_client.cli._output import line
from agentkit_client.cli._targets import Target

Targets = Annotated[
    list[Target],
    typer.Argument(parser=_targets.code, metavar="AGENT...", help="Each as module:attribute."),
]


async def deploy(targets: Targets, url: Url = None, json: Json = False) -> None:
    """Store agents on the server, to be started by name."""
    async with AgentRuntime(url) as runtime:
        for target in targets:
            [deployed] = await runtime.deploy(target.agent)
            _report("deployed", deployed, json)


async def serve(targets: Targets, url: Url = None, json: Json = False) -> None:
    """Deploy agents and serve their tools until Ctrl-C."""
    agents = [target.agent for target in targets]
    async with AgentRuntime(url) as runtime:
        for deployed in await runtime.deploy(*agents):
            _report("serving", deployed, json)
        await runtime.serve(*agents)


async def versions(agent: AgentOrName, url: Url = None, json: Json = False) -> None:
    """List an agent's versions. Given its code, say whether older processes can be stopped."""
    async with existing(url) as runtime:
        found = await runtime.versions(agent.agent)
    for each in found:
        _output.report(json, each, _version_line(each))
    if json or agent.is_deployed:
        return
    if needed := [str(each.version) for each in found if each.open_runs and each.missing_workers]:
        advice = f"Keep a process up with the code of version {' and of '.join(needed)}"
        reason = "its open runs may need workers that this code lacks"
        _output.show(line((f"{advice}: {reason}.", "yellow")))
    else:
        _output.show(line(("This code can serve every open run: older processes can go.", "green")))


async def rollback(
    name: Annotated[str, typer.Argument(metavar="NAME", help="A deployed agent.")],
    version: Annotated[
        int | None,
        typer.Argument(min=1, metavar="VERSION", help="By default, the one before the latest."),
    ] = None,
    url: Url = None,
    json: Json = False,
) -> None:
    """Store an earlier version again as the latest, so that starts by name use it."""
    async with existing(url) as runtime:
        _report("rolled back", await runtime.rollback(name, version), json)


def _version_line(each: AgentVersion) -> Text:
    created = f"  {_views.moment(each.created_at)}" if each.created_at else ""
    runs = f"  {each.open_runs} open run{'' if each.open_runs == 1 else 's'}"
    missing = f"  this code lacks {', '.join(each.missing_workers)}" if each.missing_workers else ""
    return line((f"version {each.version}", "bold"), (created, "dim"), runs, (missing, "yellow"))


def _report(verb: str, deployed: DeploymentInfo, json: bool) -> None:
    workers = ", ".join(deployed.required_workers) or "none"
    name = (deployed.name, "bold")
    details = f" · workers: {workers} · version {deployed.version}"
    _output.report(json, deployed, line((f"✓ {verb} ", "green"), name, (details, "dim")))
