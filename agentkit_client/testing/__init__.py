"""Servers for testing agents: a scripted model, a stub of Conductor, and the real one."""

from agentkit_client.testing._java import ServerStartError
from agentkit_client.testing._local_conductor import LocalConductor
from agentkit_client.testing._script import ModelRequest, call, fail, say
from agentkit_client.testing._scripted_model import ScriptedModel

__all__ = [
    "LocalConductor",
    "ModelRequest",
    "ScriptedModel",
    "ServerStartError",
    "call",
    "fail",
    "say",
]
