"""`relay`: the service that lets answers stream."""

from typing import Annotated

import anyio
import typer

from agentkit_client.cli import _output
from agentkit_client.cli._options import Json, Url
from agentkit_client.cli._output import line


async def relay(
    upstream: Annotated[
        list[str],
        typer.Option(
            "--upstream",
            metavar="UPSTREAM",
            show_default=False,
            help="A server that the relay may call: openai, anthropic or grok; one of those with "
            "=URL; or a URL that agents give as base_url. Repeat it for more.",
        ),
    ],
    host: Annotated[
        str, typer.Option("--host", metavar="ADDRESS", help="The address to listen on.")
    ] = "127.0.0.1",
    port: Annotated[
        int, typer.Option("--port", min=0, max=65535, metavar="PORT", help="0 takes a free one.")
    ] = 8090,
    url: Url = None,
    json: Json = False,
) -> None:
    """Pass Conductor's model calls on, and stream their text to runtimes, until Ctrl-C."""
    from agentkit_client.relay import Relay  # noqa: PLC0415 (slow to import)

    async with Relay(upstream, conductor=url, host=host, port=port) as service:
        _output.tell(line(("✓ ready", "green"), ". Where agents are started:"))
        if json:
            _output.write_json({"url": service.url})
        else:
            _output.write(f"export AGENTKIT_RELAY_URL={service.url}")
        await anyio.sleep_forever()
