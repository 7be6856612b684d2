"""`dev`: a Conductor on this machine."""

from pathlib import Path
from typing import Annotated

import anyio
import typer

from agentkit_client import AgentClient, AgentConnectionError
from agentkit_client.cli import _output
from agentkit_client.cli._exits import CommandError, Exit
from agentkit_client.cli._options import Json
from agentkit_client.cli._output import line

_CHECK_EVERY = 5.0  # seconds


async def dev(
    port: Annotated[
        int,
        typer.Option("--port", min=0, max=65535, metavar="PORT", help="0 takes a free one."),
    ] = 8080,
    data_dir: Annotated[
        Path | None,
        typer.Option(file_okay=False, metavar="FOLDER", help="Keep the runs and the log here."),
    ] = None,
    json: Json = False,
) -> None:
    """Run a Conductor on 127.0.0.1 until Ctrl-C, with this shell's model keys."""
    from agentkit_client.testing import LocalConductor  # noqa: PLC0415 (slow to import)

    _output.tell(line(("Starting Conductor: about 30 s, after a first download of 458 MB.", "dim")))
    async with LocalConductor(port=port, data_dir=data_dir) as server:
        _output.tell(line(("✓ ready", "green"), ". In another shell:"))
        if json:
            _output.write_json({"url": server.url})
        else:
            _output.write(f"export CONDUCTOR_SERVER_URL={server.url}")
        await _watch_over(server.url)


async def _watch_over(url: str) -> None:
    async with AgentClient(url, auth_key="", auth_secret="") as client:
        while True:
            await anyio.sleep(_CHECK_EVERY)
            try:
                await client.list_agents()
            except AgentConnectionError as error:
                if not error.maybe_applied:  # refused, and not merely slow
                    message = "Conductor has exited; --data-dir keeps its log"
                    raise CommandError(message, Exit.SERVER) from error
