"""Asking a server for its release, which gives its profile."""

import logging

from agentkit_client._server_loop.compiler.profile import (
    NEWEST_PROFILE,
    NEWEST_RELEASE,
    RELEASES,
    ServerProfile,
)
from agentkit_client._transport import retry
from agentkit_client._transport.http import Request, Transport
from agentkit_client.errors import AgentAPIError

logger = logging.getLogger("agentkit_client.registry")

_LONGEST_NAME = 40


async def read_release(server: Transport) -> str | None:
    """`None` if the server does not tell us."""

    async def ask() -> str:
        call = Request("GET", "/version")
        with await server.hold(call, idle_timeout=server.options.timeout) as reply:
            return (await reply.read()).decode(errors="replace").strip()[:_LONGEST_NAME]

    try:
        return await retry.retrying(ask, retry.if_transient, server.options.retries) or None
    except AgentAPIError:  # a gateway may pass on the agent routes alone
        return None


async def find_profile(server: Transport) -> ServerProfile:
    """An unknown release keeps the workarounds: one too many costs less than one too few."""
    release = await read_release(server)
    if release in RELEASES:
        return RELEASES[release]
    logger.log(
        logging.WARNING if release else logging.INFO,
        "%s, so it is treated as Conductor %s; pass AgentRuntime(profile=...) to choose yourself",
        f"the server's release {release!r} is untested"
        if release
        else "the server names no release",
        NEWEST_RELEASE,
    )
    return NEWEST_PROFILE
