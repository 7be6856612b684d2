"""Which kind of agent an object is."""

from typing import Any

from agentkit_client._conductor.runtime import AgentRuntime
from agentkit_client._definition.agent import Agent
from agentkit_client.agentkit._host.agents.base import HostedAgent
from agentkit_client.agentkit._host.agents.conductor import ConductorAgent
from agentkit_client.agentkit._host.agents.function import FunctionAgent, is_async_function
from agentkit_client.errors import DefinitionError

_ADK_BASES = {"BaseAgent", "BaseNode", "App"}


def hosted(agent: Any, runtime: AgentRuntime | None) -> HostedAgent:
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
