"""The host as an aiohttp application."""

from collections.abc import AsyncIterator, Iterable
from typing import Any, get_args

from aiohttp import web
from aiohttp.typedefs import Handler

from agentkit_client._definition.agent import Agent
from agentkit_client._runtime.runtime import AgentRuntime
from agentkit_client.agentkit._host.agents.base import HostedAgent
from agentkit_client.agentkit._host.agents.conductor import ConductorAgent
from agentkit_client.agentkit._host.agents.function import FunctionAgent, is_async_function
from agentkit_client.agentkit._host.cors import Cors
from agentkit_client.agentkit._host.host import Host
from agentkit_client.agentkit._host.limits import Connections, HostLimits
from agentkit_client.agentkit._host.replies import reply_to_errors
from agentkit_client.agentkit._host.routes import Mode, Routes
from agentkit_client.errors import DefinitionError

HOST = web.AppKey("host", Host)

_ADK_BASES = {"BaseAgent", "BaseNode", "App"}


def create_app(
    agent: Any,
    mode: Mode = "basic",
    *,
    runtime: AgentRuntime | None = None,
    cors_origins: Iterable[str] = (),
    limits: HostLimits | None = None,
) -> web.Application:
    """An aiohttp application that serves `agent` under the AgentKit runtime contract.

    Its start-up opens the agent. Its shutdown lets the runs under way end, and closes the agent.

    Args:
        agent: An `Agent`, whose sessions are stored; a google-adk agent or `App`; or an async
            function that takes an `Invocation` and returns or yields text.
        mode: On `/invoke`, `basic` replies with a JSON string and `stream` with ADK events.
            `server` streams too, and adds ADK's routes under the agent's name.
        runtime: An open runtime for an `Agent`. By default the application has its own, which
            reads `CONDUCTOR_SERVER_URL`.
        cors_origins: The web pages that may call it, such as `https://example.com`, or `*`.
        limits: Bounds on invocations, silence, slow callers, session memory and shutdown.

    Raises:
        DefinitionError: The agent, the mode or an origin cannot be used.
    """
    if mode not in get_args(Mode):
        raise DefinitionError(f"mode must be basic, stream or server, not {mode!r}")
    cors = Cors(cors_origins)
    host = Host(_as_hosted(agent, runtime), limits or HostLimits())

    async def lifetime(app: web.Application) -> AsyncIterator[None]:
        await host.agent.open()
        yield
        await host.stop()  # a start-up that fails further on has no shutdown

    @web.middleware
    async def refuse_while_stopping(request: web.Request, handler: Handler) -> web.StreamResponse:
        if request.path != "/liveness":
            host.require_running()
        return await handler(request)

    connections = Connections(host.limits.caller_timeout, host.grace)
    app = web.Application(
        middlewares=[connections.track, cors.guard, reply_to_errors, refuse_while_stopping]
    )
    app[HOST] = host
    app.cleanup_ctx.extend([lifetime, connections.watching])
    app.on_shutdown.append(lambda app: host.stop())
    app.on_response_prepare.append(cors.add_headers)
    app.add_routes(Routes(host, mode).table())
    return app


def _as_hosted(agent: Any, runtime: AgentRuntime | None) -> HostedAgent:
    if isinstance(agent, Agent):
        return ConductorAgent(agent, runtime)
    if runtime is not None:
        raise DefinitionError("runtime= is for an Agent; any other kind runs in this process")
    bases = {kind.__name__ for kind in type(agent).__mro__ if "google.adk" in kind.__module__}
    if bases & _ADK_BASES:
        from agentkit_client.agentkit._host.agents.adk import AdkAgent  # noqa: PLC0415 (an extra)

        return AdkAgent(agent)
    if is_async_function(agent):
        return FunctionAgent(agent)
    raise DefinitionError(
        f"a {type(agent).__name__} cannot be hosted: "
        "give an Agent, a google-adk agent or an `async def` function"
    )
