"""`plan`, `deploy` and `serve`: what is done with definitions."""

from typing import Annotated

import typer

from agentkit_client import AgentClient, AgentRuntime, DeploymentInfo
from agentkit_client.cli import _drawings, _output, _targets
from agentkit_client.cli._exits import CommandError
from agentkit_client.cli._options import Json, Url
from agentkit_client.cli._outline import outline
from agentkit_client.cli._output import line
from agentkit_client.cli._targets import Target

Targets = Annotated[
    list[Target],
    typer.Argument(parser=_targets.code, metavar="AGENT...", help="Each as module:attribute."),
]


async def plan(
    target: Annotated[
        Target, typer.Argument(parser=_targets.code, metavar="AGENT", help="As module:attribute.")
    ],
    mermaid: Annotated[bool, typer.Option("--mermaid", help="Write a Mermaid flowchart.")] = False,
    url: Url = None,
    json: Json = False,
) -> None:
    """Check an agent, and draw its team and tools. Nothing is deployed."""
    if mermaid and json:
        raise CommandError("choose either --mermaid or --json")
    async with AgentClient(url) as client:
        root = await outline(target.agent, client)
    if json:
        _output.write_json(root)
    elif mermaid:
        _output.write(_drawings.flowchart(root))
    else:
        _output.show(_drawings.tree(root))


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


def _report(verb: str, deployed: DeploymentInfo, json: bool) -> None:
    if json:
        _output.write_json(deployed)
        return
    workers = ", ".join(deployed.required_workers) or "none"
    name = (deployed.name, "bold")
    _output.show(line((f"✓ {verb} ", "green"), name, (f" · workers: {workers}", "dim")))
