"""`signal`, `send`, `stop` and `cancel`."""

from typing import Annotated, Any

import typer

from agentkit_client import AgentHandle, _codec
from agentkit_client.cli import _output, _views
from agentkit_client.cli._exits import CommandError
from agentkit_client.cli._options import Json, Reason, RunId, Url, attached


async def signal(
    run_id: RunId,
    message: Annotated[str, typer.Argument(metavar="MESSAGE", help="For the model.")],
    url: Url = None,
    json: Json = False,
) -> None:
    """Show the model a message from its next turn on."""
    async with attached(url, run_id) as handle:
        await handle.signal(message)
        await _report(handle, json, "the model will see the message at its next turn")


async def send(
    run_id: RunId,
    name: Annotated[str, typer.Argument(metavar="NAME", help="What the tool waits for.")],
    data: Annotated[str, typer.Argument(metavar="JSON", help="What it is given.")] = "null",
    key: Annotated[
        str | None, typer.Option("--key", metavar="KEY", help="A repeat with this key is dropped.")
    ] = None,
    url: Url = None,
    json: Json = False,
) -> None:
    """Give a message to the tool that waits for it, now or later."""
    try:
        value = _codec.parse_json(data)
    except ValueError as error:
        raise CommandError(
            f"the message must be JSON, with text in double quotes: {error}"
        ) from error
    async with attached(url, run_id) as handle:
        await handle.send(name, value, key=key)
        await _report(handle, json, "the message is stored")


async def stop(run_id: RunId, url: Url = None, json: Json = False) -> None:
    """End a run after its current turn."""
    async with attached(url, run_id) as handle:
        await handle.stop()
        await _report(handle, json, "it will end after its current turn")


async def cancel(run_id: RunId, reason: Reason = None, url: Url = None, json: Json = False) -> None:
    """End a run now."""
    async with attached(url, run_id) as handle:
        await handle.cancel(reason)
        await _report(handle, json, "it is being cancelled")


async def _report(handle: AgentHandle[Any], json: bool, outlook: str) -> None:
    """The status afterwards, which also tells when the run had ended already."""
    now = await handle.status()
    detail = now.reason if now.is_complete else outlook
    _output.report(json, now, _views.standing(now.status, detail))
