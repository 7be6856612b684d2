"""Servers for testing agents: a scripted model, a stub of Conductor, and the real one."""

from agentkit_client._public import publish
from agentkit_client.testing import faults
from agentkit_client.testing._java import ServerStartError
from agentkit_client.testing._local_conductor import LocalConductor
from agentkit_client.testing._model_request import ModelRequest
from agentkit_client.testing._script import call, fail, raw_call, reply, say
from agentkit_client.testing._scripted_model import ScriptedModel
from agentkit_client.testing._stub.server import StubServer
from agentkit_client.testing._time import skip_time

__all__ = [
    "LocalConductor",
    "ModelRequest",
    "ScriptedModel",
    "ServerStartError",
    "StubServer",
    "call",
    "fail",
    "faults",
    "raw_call",
    "reply",
    "say",
    "skip_time",
]

publish(__name__)
