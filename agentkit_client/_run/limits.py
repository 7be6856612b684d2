"""How much of the process and the server a runtime may use."""

import sys
from dataclasses import dataclass, fields

from agentkit_client.errors import DefinitionError

_MOST_STREAMS = 4096  # half of the connections that a Conductor server accepts by default


@dataclass(frozen=True, kw_only=True)
class Limits:
    """Bounds on an `AgentRuntime`. The defaults suit one run or ten thousand.

    Attributes:
        max_streams: Open event streams; by default half the open-file limit, up to 4,096. Runs
            beyond it are checked by polling until a stream is free. With 0, all are polled.
        checks_per_second: Routine checks of runs against the server's record, for all together.
        max_polls: Requests for tool calls in flight.
        max_runs: Runs that this process works on at once; the rest wait in the store.
        max_tool_calls: Tool calls running at once; the rest wait on the server.
        max_threads: `def` tools running at once.
        stall_after: Seconds before a task that nobody takes is logged by name, one that was
            claimed but never begun is handed back, and a run that the server left idle is nudged.
            It is also the longest that a member's first call waits for its team to record it.
        outage_timeout: Seconds without an answer from the server before waiters get the error.
    """

    max_streams: int | None = None
    checks_per_second: float = 50.0
    max_polls: int = 64
    max_runs: int = 1000
    max_tool_calls: int = 1000
    max_threads: int = 64
    stall_after: float = 10.0
    outage_timeout: float = 300.0

    def __post_init__(self) -> None:
        if (self.max_streams or 0) < 0:
            raise DefinitionError("Limits.max_streams cannot be negative")
        for field in fields(self):
            if field.name != "max_streams" and getattr(self, field.name) <= 0:
                raise DefinitionError(f"Limits.{field.name} must be above zero")


def stream_cap(limits: Limits) -> int:
    if limits.max_streams is not None:
        return limits.max_streams
    if sys.platform == "win32":
        return _MOST_STREAMS
    import resource  # noqa: PLC0415 (Windows has no such module)

    open_files, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    return _MOST_STREAMS if open_files < 0 else min(_MOST_STREAMS, open_files // 2)
