"""`signal`, `send`, `stop` and `cancel`."""

from typing import Annotated

import typer

from agentkit_client import RunStatus, _codec
from agentkit_client.cli import _output, _views
from agentkit_client.cli._exits import CommandError
from agentkit_client.cli._options import Json, RunId, Url, existing
from agentkit_client.cli._output import line


async def signal(
    run_id: RunId,
    message: Annotated[str, typer.Argument(metavar="MESSAGE", help="For the model.")],
    url: Url = None,
    json: Json = False,
) -> None:
    """Show the model a message from its next turn on."""
    async with existing(url) as runtime:
        handle = await runtime.attach(run_id)
        await handle.signal(message)
        _report(await handle.status(), json, "the model will see the message at its next turn")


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
    async with existing(url) as runtime:
        handle = await runtime.attach(run_id)
        await handle.send(name, value, key=key)
        _report(await handle.status(), json, "the message is stored")


async def stop(run_id: RunId, url: Url = None, json: Json = False) -> None:
    """End a run after its current turn."""
    async with existing(url) as runtime:
        handle = await runtime.attach(run_id)
        await handle.stop()
        _report(await handle.status(), json, "it will end after its current turn")


async def cancel(
    run_id: RunId,
    reason: Annotated[str | None, typer.Option(metavar="TEXT", help="Kept in the result.")] = None,
    url: Url = None,
    json: Json = False,
) -> None:
    """End a run now."""
    async with existing(url) as runtime:
        handle = await runtime.attach(run_id)
        await handle.cancel(reason)
        _report(await handle.status(), json, "it is being cancelled")


def _report(now: RunStatus, json: bool, outlook: str) -> None:
    """The status afterwards, which also tells when the run had ended already."""
    if json:
        _output.write_json(now)
        return
    detail = now.reason if now.is_complete else outlook
    _output.show(line(_views.status(now.status), f": {detail}" if detail else ""))
