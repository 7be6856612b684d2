"""Asking a server for its release."""

from agentkit_client._transport import retry
from agentkit_client._transport.http import Request, Transport
from agentkit_client.errors import AgentAPIError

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
