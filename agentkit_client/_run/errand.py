"""The former name of `BackgroundCall`."""

from agentkit_client._run.supervisor import BackgroundCall as Errand

__all__ = ["Errand"]
