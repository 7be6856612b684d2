"""`deploy` and `serve`: putting definitions on the server, and serving their tools."""

from typing import Annotated

import typer

from agentkit_client import AgentRuntime, DeploymentInfo
from agentkit_client.cli import _output, _targets
from agentkit_client.cli._options import Json, Url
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


def _report(verb: str, deployed: DeploymentInfo, json: bool) -> None:
    if json:
        _output.write_json(deployed)
        return
    workers = ", ".join(deployed.required_workers) or "none"
    name = (deployed.name, "bold")
    _output.show(line((f"✓ {verb} ", "green"), name, (f" · workers: {workers}", "dim")))
