"""`invoke` and `host`: both sides of the AgentKit runtime contract."""

import enum
import os
from typing import Annotated

import anyio
import typer

from agentkit_client import Pause
from agentkit_client.cli import _targets
from agentkit_client.cli._exits import CommandError, Exit
from agentkit_client.cli._following import follow
from agentkit_client.cli._options import Json, Prompt, Timeout, Url
from agentkit_client.cli._output import line, tell


class Mode(enum.StrEnum):
    BASIC = "basic"
    STREAM = "stream"
    SERVER = "server"


async def invoke(
    prompt: Prompt = "-",
    url: Annotated[
        str | None,
        typer.Option("--url", metavar="URL", help="The runtime. By default AGENTKIT_URL."),
    ] = None,
    app: Annotated[
        str | None, typer.Option(metavar="NAME", help="Call this app through the ADK routes.")
    ] = None,
    user_id: Annotated[str | None, typer.Option(metavar="ID", help="Whose session it is.")] = None,
    session_id: Annotated[
        str | None, typer.Option(metavar="ID", help="The conversation to continue or begin.")
    ] = None,
    timeout: Timeout = None,
    json: Json = False,
) -> Exit:
    """Send a prompt to an AgentKit runtime. Its key is AGENTKIT_API_KEY."""
    from agentkit_client.agentkit import AgentKitRuntime  # noqa: PLC0415 (slow to import)

    async with AgentKitRuntime(url, app=app) as runtime:
        try:
            with anyio.move_on_after(timeout):
                handle = await runtime.start(prompt, user_id=user_id, session_id=session_id)
                return await follow(handle, json=json, on_unanswered=_explain_pause)
        except anyio.get_cancelled_exc_class():
            tell(line("The run was dropped: on AgentKit it ends with its connection."))
            raise
    raise CommandError(f"no result after {timeout:g} s, so the run was dropped", Exit.TIMEOUT)


def host(
    agent: Annotated[
        str | None,
        typer.Argument(
            parser=_targets.importable,
            metavar="AGENT",
            help="module:attribute, or a root_agent's module. By default AGENTKIT_AGENT_CLASS.",
        ),
    ] = None,
    mode: Annotated[Mode | None, typer.Option(help="By default AGENTKIT_MODE, then basic.")] = None,
    bind: Annotated[
        str | None,
        typer.Option(metavar="ADDRESS", help="By default AGENTKIT_BIND_HOST, then 127.0.0.1."),
    ] = None,
    port: Annotated[
        int | None,
        typer.Option(
            "--port", min=0, max=65535, metavar="PORT", help="By default PORT, then 8000."
        ),
    ] = None,
    url: Url = None,
) -> None:
    """Serve an agent as an AgentKit runtime until Ctrl-C."""
    from agentkit_client.agentkit import run_host  # noqa: PLC0415 (slow to import)

    given = {
        "AGENTKIT_AGENT_CLASS": agent,
        "AGENTKIT_MODE": mode,
        "AGENTKIT_BIND_HOST": bind,
        "PORT": port,
        "CONDUCTOR_SERVER_URL": url,
    }
    os.environ.update({name: str(value) for name, value in given.items() if value is not None})
    run_host()


def _explain_pause(pause: Pause) -> None:
    tell(line("The call was not made: only `invoke` at a terminal, without --json, can allow it."))
