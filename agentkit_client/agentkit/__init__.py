"""The AgentKit runtime contract from both sides: a client, and a host."""

from agentkit_client._public import publish
from agentkit_client.agentkit._client.arguments import InvokeOptions
from agentkit_client.agentkit._client.routes import Sessions
from agentkit_client.agentkit._client.runtime import AgentKitRuntime
from agentkit_client.agentkit._host.agents.function import Invocation
from agentkit_client.agentkit._host.app import create_app
from agentkit_client.agentkit._host.limits import HostLimits
from agentkit_client.agentkit._host.process import run_host
from agentkit_client.agentkit._protocol import Session

__all__ = [
    "AgentKitRuntime",
    "HostLimits",
    "Invocation",
    "InvokeOptions",
    "Session",
    "Sessions",
    "create_app",
    "run_host",
]

publish(__name__)
