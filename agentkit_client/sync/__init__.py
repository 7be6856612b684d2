"""The same classes and methods without `await`, for scripts, Django, Celery and notebooks.

Each runtime works on a thread of its own, so runs are followed and their tools served between
your calls as well as during them.
"""

import contextlib
from collections.abc import Iterator
from typing import Any

import agentkit_client as asynchronous
from agentkit_client import agentkit
from agentkit_client.sync._portal import Portal
from agentkit_client.sync._twins import Resource, Twin

__all__ = [
    "AgentClient",
    "AgentHandle",
    "AgentKitRuntime",
    "AgentRuntime",
    "Conversation",
    "Sessions",
    "mcp_server",
]


class AgentRuntime(Resource, of=asynchronous.AgentRuntime):
    """The blocking form of `agentkit_client.AgentRuntime`."""


class AgentClient(Resource, of=asynchronous.AgentClient):
    """The blocking form of `agentkit_client.AgentClient`."""


class AgentKitRuntime(Resource, of=agentkit.AgentKitRuntime):
    """The blocking form of `agentkit_client.agentkit.AgentKitRuntime`."""


class AgentHandle(Twin, of=asynchronous.AgentHandle):
    """The blocking form of `agentkit_client.AgentHandle`."""


class Conversation(Twin, of=asynchronous.Conversation):
    """The blocking form of `agentkit_client.Conversation`."""


class Sessions(Twin, of=agentkit.Sessions):
    """The blocking form of `agentkit_client.agentkit.Sessions`."""


@contextlib.contextmanager
def mcp_server(*args: Any, **options: Any) -> Iterator[list[asynchronous.Tool[..., Any]]]:
    """The blocking form of `agentkit_client.mcp_server`."""
    with Portal(asynchronous.mcp_server(*args, **options)) as tools:
        yield tools
