"""The model relay, which lets a run's readers see its text while the model writes it."""

from agentkit_client._public import publish
from agentkit_client.relay._service import Relay

__all__ = ["Relay"]

publish(__name__)
