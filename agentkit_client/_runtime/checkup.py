"""Checks of all that a run depends on, each with what to do if it fails."""

import re
from collections.abc import AsyncGenerator, Mapping
from typing import Any, Literal, TypeVar

import anyio
import msgspec

from agentkit_client._conductor.namespace import Namespace
from agentkit_client._conductor.store import shape
from agentkit_client._definition import names
from agentkit_client._engine.store import Store
from agentkit_client._server_loop.compiler.profile import RELEASES
from agentkit_client._server_loop.server_release import read_release
from agentkit_client._server_loop.watch.stalls import SERVER_TASKS
from agentkit_client._transport import retry
from agentkit_client._transport.http import Request, Transport
from agentkit_client.errors import AgentAuthError, AgentConnectionError, AgentError
from agentkit_client.models._providers import PROVIDERS
from agentkit_client.results import Status

T = TypeVar("T")

_POLL_EXPECTED_WITHIN = 3.0  # seconds; a worker of this package polls twice a second
_RUNS_NAMED = 3
_SERVE = "Run `agentkit-client serve MODULE:AGENT`."
_IS_OPEN = "status='RUNNING'"
_SERVER_QUEUES = ("_deciderQueue", "conductor_system_", "conductor:")


class Finding(msgspec.Struct, frozen=True):
    """The outcome of one check. This is also the shape of `doctor --json`.

    Attributes:
        level: `problem` stops runs; `warning` may, or the check could not be made.
    """

    subject: Literal["server", "release", "providers", "model", "features", "queues"]
    level: Literal["ok", "warning", "problem"]
    message: str
    advice: str | None = None


_ALL_SERVED = Finding("queues", "ok", "nothing waits for a missing worker")


class _Poll(msgspec.Struct, rename="camel"):
    queue_name: str
    domain: str | None = None
    last_poll_time: int = 0


class _Hits(msgspec.Struct):
    results: list[dict[str, Any]] = []


async def check_server(server: Transport) -> Finding:
    try:
        agents = await _get(server, "/agent/list", list[dict[str, Any]])
    except AgentConnectionError as error:
        advice = "Check --url or CONDUCTOR_SERVER_URL. `agentkit-client dev` starts a local server."
        return Finding("server", "problem", str(error), advice)
    except AgentAuthError as error:
        advice = "Set CONDUCTOR_AUTH_KEY and CONDUCTOR_AUTH_SECRET to a key that may use agents."
        return Finding("server", "problem", str(error), advice)
    except AgentError as error:
        advice = (
            f"Check that this is Conductor {next(iter(RELEASES))} or later, started with "
            "conductor.integrations.ai.enabled=true, and read its log."
        )
        return Finding("server", "problem", str(error), advice)
    count = sum(names.owner_of(name := agent.get("name", "")) == name for agent in agents)
    return Finding("server", "ok", f"{server.url} answers, and has {_counted(count, 'agent')}")


async def check_release(server: Transport) -> Finding:
    try:
        release = await read_release(server)
    except AgentError as error:
        return _unchecked("release", error)
    if release in RELEASES:
        return Finding("release", "ok", f"Conductor {release}")
    message = f"Conductor {release} is untested" if release else "the server does not name it"
    advice = f"If runs misbehave, try a tested one: {', '.join(RELEASES)}."
    return Finding("release", "warning", message, advice)


def check_providers() -> Finding:
    """The server's secrets are shown only to a worker that holds a run."""
    advice = "Only a call proves a key: add --model PROVIDER/NAME to make one."
    if usable := [name for name, row in PROVIDERS.items() if row.settings_in({})[0]]:
        return Finding("providers", "ok", f"this shell has keys for {', '.join(usable)}", advice)
    advice = f"Set one such as OPENAI_API_KEY, unless the server has it as a secret. {advice}"
    return Finding("providers", "warning", "this shell has no provider's key", advice)


async def check_queues(server: Transport, namespace: str | None) -> AsyncGenerator[Finding, None]:
    """Two looks, a little apart, so that the server's clock need not agree with ours."""
    try:
        waiting = before = await _waiting_calls(server)
        if before:
            polled = await _last_polls(server)
            await anyio.sleep(_POLL_EXPECTED_WITHIN)
            since, now = await _last_polls(server), await _waiting_calls(server)
            waiting = {q: now[q] for q in before if q in now and since.get(q) == polled.get(q)}
    except AgentError as error:
        yield _unchecked("queues", error)
        return
    found = [
        await _unserved(server, Namespace(namespace), *each) for each in sorted(waiting.items())
    ]
    for finding in list(filter(None, found)) or [_ALL_SERVED]:
        yield finding


async def check_file_queues(store: Store) -> list[Finding]:
    agents = {run.agent_name async for run in store.runs({"status": Status.RUNNING})}
    return [
        Finding("queues", "problem", f"nobody serves agent {name!r}, whose runs wait", _SERVE)
        for name in sorted(agents)
        if await store.neglected(name, _POLL_EXPECTED_WITHIN)
    ] or [_ALL_SERVED]


async def _waiting_calls(server: Transport) -> dict[str, int]:
    """By queue, which is a worker's name, or `domain:name` for one process's alone."""
    sizes = await _get(server, "/tasks/queue/all", dict[str, int])
    return {
        queue: size
        for queue, size in sizes.items()
        if size and queue not in SERVER_TASKS and not queue.startswith(_SERVER_QUEUES)
    }


async def _last_polls(server: Transport) -> dict[str, int]:
    polls = await _get(server, "/tasks/queue/polldata/all", list[_Poll])
    return {":".join(filter(None, [p.domain, p.queue_name])): p.last_poll_time for p in polls}


async def _unserved(
    server: Transport, namespace: Namespace, queue: str, count: int
) -> Finding | None:
    domain, _, worker = queue.rpartition(":")
    owner, advice = names.owner_of(worker), [_SERVE]
    if worker == shape.task_type(owner):
        message = f"nobody serves agent {namespace.own(owner)!r}, whose runs wait"
        runs = await _open_runs(server, owner, query=f"workflowType='{owner}' AND {_IS_OPEN}")
        if runs == [] or not namespace.own(owner):  # a schedule's alarm is in that queue too
            return None
    else:
        what = f" (a guardrail, callback or rule of {owner!r})" if names.is_added(worker) else ""
        message = f"nobody serves {worker!r}{what}, which has {_counted(count, 'call')} waiting"
        runs = await _open_runs(server, domain, query=_IS_OPEN, freeText=domain)
    if domain:
        advice.append("If the process that started a run has gone, cancel it or take its place:")
        advice += [f"agentkit-client watch {run} --agent MODULE:AGENT" for run in runs or ["RUN"]]
    return Finding("queues", "problem", message, "\n".join(advice))


async def _open_runs(server: Transport, name: str, **query: str) -> list[str] | None:
    """`None` if the server cannot be asked."""
    if not re.fullmatch(r"[\w.-]+", name):  # anything else is syntax to some search indexes
        return None
    try:
        wanted = query | {"topLevelOnly": "true", "size": str(_RUNS_NAMED)}
        page = await _get(server, "/workflow/search", _Hits, wanted)
    except AgentError:
        return None
    return [hit["workflowId"] for hit in page.results]


async def _get(
    server: Transport, path: str, reply: type[T], query: Mapping[str, object] | None = None
) -> T:
    return await server.fetch(Request("GET", path, query=query), reply, retry=retry.never)


def _unchecked(subject: Literal["release", "queues"], error: AgentError) -> Finding:
    advice = "Runs do not need this route. To have the check, allow it for this key."
    return Finding(subject, "warning", f"not checked: {error}", advice)


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
