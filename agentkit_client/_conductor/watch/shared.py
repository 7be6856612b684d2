"""The former name of `WatchContext`."""

from agentkit_client._conductor.watch.context import WatchContext as Shared

__all__ = ["Shared"]
