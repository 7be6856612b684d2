"""The bounds within which a host works."""

from dataclasses import dataclass, fields

from agentkit_client.errors import DefinitionError


@dataclass(frozen=True, kw_only=True)
class HostLimits:
    """Bounds on a host's work and memory.

    Attributes:
        max_invocations: Runs at once in basic and stream mode; the next request gets 503.
        idle_timeout: Seconds without an event after which a run is cancelled.
        max_sessions: Sessions kept. The one unused for longest is evicted first.
        max_session_bytes: The size of all sessions' events and state together, as JSON.
        shutdown_grace: Seconds that runs get to end when the host stops.
    """

    max_invocations: int = 4
    idle_timeout: float = 120.0
    max_sessions: int = 10_000
    max_session_bytes: int = 64 * 1024 * 1024
    shutdown_grace: float = 20.0

    def __post_init__(self) -> None:
        for limit in fields(self):
            if not getattr(self, limit.name) > 0:
                raise DefinitionError(f"HostLimits.{limit.name} must be above zero")
