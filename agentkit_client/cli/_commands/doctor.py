"""`doctor`: what stands between this shell and a working run."""

from collections.abc import AsyncGenerator
from typing import Annotated

import typer

from agentkit_client import Agent, AgentError, AgentRuntime
from agentkit_client._conductor.client import transport_of
from agentkit_client._runtime import checkup, rehearsal, stores
from agentkit_client._runtime.checkup import Finding
from agentkit_client._runtime.runtime import session_of
from agentkit_client.cli import _output
from agentkit_client.cli._exits import Exit
from agentkit_client.cli._options import Json, Url
from agentkit_client.cli._output import line

_MARKS = {"ok": ("✓ ", "green"), "warning": ("! ", "yellow"), "problem": ("✗ ", "red")}
_TRIAL_SECONDS = 120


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
    if json:
        _output.write_json(finding)
        return
    _output.show(line(_MARKS[finding.level], (finding.subject, "bold"), f": {finding.message}"))
    if finding.advice:
        _output.show(line("  ", (finding.advice, "dim" if finding.level == "ok" else "")))
