"""`dev` and `doctor`: starting a local server, and checking the one that this shell uses."""

from collections.abc import AsyncGenerator
from pathlib import Path
from typing import Annotated

import anyio
import typer

from agentkit_client import Agent, AgentClient, AgentConnectionError, AgentError, AgentRuntime
from agentkit_client._conductor.client import transport_of
from agentkit_client._runtime import checkup, rehearsal, stores
from agentkit_client._runtime.checkup import Finding
from agentkit_client._runtime.runtime import session_of
from agentkit_client.cli import _output
from agentkit_client.cli._exits import CommandError, Exit
from agentkit_client.cli._options import Json, Url
from agentkit_client.cli._output import line

_MARKS = {"ok": ("✓ ", "green"), "warning": ("! ", "yellow"), "problem": ("✗ ", "red")}
_TRIAL_SECONDS = 120
_CHECK_EVERY = 5.0  # seconds


async def dev(
    port: Annotated[
        int, typer.Option("--port", min=0, max=65535, metavar="PORT", help="0 takes a free one.")
    ] = 8080,
    data_dir: Annotated[
        Path | None,
        typer.Option(file_okay=False, metavar="FOLDER", help="Keep the runs and the log here."),
    ] = None,
    json: Json = False,
) -> None:
    """Run a Conductor on 127.0.0.1 until Ctrl-C, with this shell's model keys."""
    from agentkit_client.testing import LocalConductor  # noqa: PLC0415 (slow to import)

    _output.note("Starting Conductor: about 30 s, after a first download of 458 MB.")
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


async def doctor(
    model: Annotated[
        str | None,
        typer.Option(metavar="PROVIDER/NAME", help="Also try this model, with one short run."),
    ] = None,
    url: Url = None,
    json: Json = False,
) -> Exit:
    """Try each feature of the server or the file, look for missing workers, and advise."""
    trial = None
    if model is not None:
        trial = Agent(name="agentkit_client_doctor", model=model.strip(), max_tokens=64)
    code = Exit.OK
    async with AgentRuntime(url, namespace=rehearsal.NAMESPACE) as runtime:
        async for finding in _findings(runtime, trial):
            _report(finding, json)
            if finding.level == "problem":
                code = Exit.SERVER
    return code


async def _findings(runtime: AgentRuntime, trial: Agent | None) -> AsyncGenerator[Finding, None]:
    server = None if stores.is_file(runtime.url) else transport_of(runtime.client)
    if server:
        yield (reached := await checkup.check_server(server))
        if reached.level == "problem":
            return
        yield await checkup.check_release(server)
        async for finding in checkup.check_queues(server, stores.checked_namespace(None)):
            yield finding
    else:
        async with AgentRuntime(runtime.url) as own:  # in the user's namespace
            for finding in await checkup.check_file_queues(session_of(own).store):
                yield finding
    yield checkup.check_providers()
    async for finding in rehearsal.Rehearsal(runtime).findings():
        yield finding
    if trial:
        yield await _try_model(runtime, trial)


async def _try_model(runtime: AgentRuntime, trial: Agent) -> Finding:
    try:
        await runtime.run(trial, "Reply with OK.", max_duration=_TRIAL_SECONDS)
    except AgentError as error:
        advice = "Check the model's name, and the provider's key here or in the server's secrets."
        return Finding("model", "problem", str(error), advice)
    return Finding("model", "ok", f"{trial.model} answers")


def _report(finding: Finding, json: bool) -> None:
    drawn = [line(_MARKS[finding.level], (finding.subject, "bold"), f": {finding.message}")]
    if finding.advice:
        drawn.append(line("  ", (finding.advice, "dim" if finding.level == "ok" else "")))
    _output.report(json, finding, *drawn)
