"""Checks of all that a run depends on, each with what to do if it fails."""

import re
from collections.abc import AsyncGenerator, Mapping
from typing import Any, Literal, TypeVar

import anyio
import msgspec

from agentkit_client._definition import names
from agentkit_client._server_loop.compiler.profile import RELEASES
from agentkit_client._server_loop.server_release import read_release
from agentkit_client._server_loop.watch.stalls import SERVER_TASKS
from agentkit_client._transport import retry
from agentkit_client._transport.http import Request, Transport
from agentkit_client._transport.options import HttpOptions
from agentkit_client._transport.urls import parse_base_url
from agentkit_client.errors import AgentAuthError, AgentConnectionError, AgentError

T = TypeVar("T")

_POLL_EXPECTED_WITHIN = 3.0  # seconds; a worker of this package polls twice a second
_RUNS_NAMED = 3
_SERVER_QUEUES = ("_deciderQueue", "conductor_system_", "conductor:")


class Finding(msgspec.Struct, frozen=True):
    """The outcome of one check. This is also the shape of `doctor --json`.

    Attributes:
        level: `problem` stops runs; `warning` may, or the check could not be made.
    """

    subject: Literal["server", "release", "providers", "model", "relay", "queues"]
    level: Literal["ok", "warning", "problem"]
    message: str
    advice: str | None = None


class _Provider(msgspec.Struct):
    name: str
    configured: bool = False
    reachable: bool | None = None


class _Providers(msgspec.Struct, rename="camel"):
    managed_by_host: bool = False
    providers: list[_Provider] = []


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


async def check_providers(server: Transport) -> Finding:
    try:
        status = await _get(server, "/providers/status", _Providers)
    except AgentError as error:
        return _unchecked("providers", error)
    # The server calls some providers configured although it has no key for them.
    advice = "Only a call proves a key: add --model PROVIDER/NAME to make one."
    if status.managed_by_host:
        return Finding("providers", "ok", "they are managed by the server's host", advice)
    if usable := [p.name for p in status.providers if p.configured and p.reachable is not False]:
        return Finding("providers", "ok", f"the server lists {', '.join(usable)}", advice)
    advice = "Start the server with a key, such as OPENAI_API_KEY, in its own environment."
    return Finding("providers", "problem", "the server has no model provider", advice)


async def check_relay(address: str | None) -> Finding:
    if not (address and address.strip()):
        return Finding("relay", "ok", "none is set, so answers arrive whole")
    relay = Transport(parse_base_url(address), HttpOptions())
    relay.open()
    try:
        await relay.send(Request("GET", "/health"), retry=retry.never)
    except AgentError as error:
        advice = "Start it with `agentkit-client relay`, or unset AGENTKIT_RELAY_URL."
        return Finding("relay", "problem", str(error), advice)
    finally:
        await relay.close()
    advice = "The server must reach it too: add --model PROVIDER/NAME to try that."
    return Finding("relay", "ok", f"{relay.url} answers", advice)


async def check_queues(server: Transport) -> AsyncGenerator[Finding, None]:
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
    for queue, count in sorted(waiting.items()):
        yield await _unserved(server, queue, count)
    if not waiting:
        yield Finding("queues", "ok", "no call waits for a missing worker")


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


async def _unserved(server: Transport, queue: str, count: int) -> Finding:
    domain, _, worker = queue.rpartition(":")
    what = repr(worker)
    if names.is_added(worker):
        what += f" (a guardrail, callback or rule of {names.owner_of(worker)!r})"
    message = f"nobody serves {what}, which has {_counted(count, 'call')} waiting"
    if not domain:
        return Finding("queues", "problem", message, "Run `agentkit-client serve MODULE:AGENT`.")
    runs = await _runs_routed_to(server, domain)
    commands = [f"agentkit-client watch {run} --agent MODULE:AGENT" for run in runs or ["RUN"]]
    advice = "The process that started the run has gone. Cancel the run, or take its place:"
    return Finding("queues", "problem", message, "\n".join([advice, *commands]))


async def _runs_routed_to(server: Transport, domain: str) -> list[str]:
    if not re.fullmatch(r"\w+", domain):  # anything else is syntax to some search indexes
        return []
    query = {"query": "status='RUNNING'", "freeText": domain, "topLevelOnly": "true"}
    try:
        page = await _get(server, "/workflow/search", _Hits, query | {"size": _RUNS_NAMED})
    except AgentError:
        return []
    return [hit["workflowId"] for hit in page.results]


async def _get(
    server: Transport, path: str, reply: type[T], query: Mapping[str, object] | None = None
) -> T:
    return await server.fetch(Request("GET", path, query=query), reply, retry=retry.never)


def _unchecked(subject: Literal["release", "providers", "queues"], error: AgentError) -> Finding:
    advice = "Runs do not need this route. To have the check, allow it for this key."
    return Finding(subject, "warning", f"not checked: {error}", advice)


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
