"""OpenTelemetry metrics. As with spans, they cost nothing unless the application imports it."""

import functools
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Protocol

_API = "opentelemetry.metrics"


class RunCounts(Protocol):
    """Read on the exporter's thread, so each must be a plain number."""

    @property
    def runs(self) -> int: ...

    @property
    def open_pauses(self) -> int: ...


_counted: set[RunCounts] = set()


class _Instruments:
    def __init__(self) -> None:
        meter = sys.modules[_API].get_meter("agentkit_client")
        # The SDK's default buckets suit milliseconds, and its older releases take no others.
        histogram = functools.partial(meter.create_histogram, unit="ms")
        self.tool_duration = histogram("agentkit.tool.duration", description="Time in a tool")
        self.queue_wait = histogram("agentkit.tool.queue_wait", description="Time until a poll")
        self.lost_leases = meter.create_counter(
            "agentkit.leases.lost", "{lease}", "Calls whose lease ran out while they were held"
        )
        self.fallbacks = meter.create_counter(
            "agentkit.stream.fallbacks", "{run}", "Runs that were polled for want of a stream"
        )
        gauge = meter.create_observable_up_down_counter
        gauge("agentkit.runs.active", [_total(lambda each: each.runs)], "{run}", "Runs followed")
        gauge("agentkit.pauses.open", [_total(lambda each: each.open_pauses)], "{pause}", "Pauses")


_instruments = functools.cache(_Instruments)


def _total(count: Callable[[RunCounts], int]) -> Callable[[object], list[Any]]:
    return lambda options: [sys.modules[_API].Observation(sum(map(count, tuple(_counted))))]


@contextmanager
def counting(counts: RunCounts) -> Iterator[None]:
    """Report one runtime's runs and pauses during the block."""
    if _API in sys.modules:
        _instruments()
    _counted.add(counts)
    try:
        yield
    finally:
        _counted.remove(counts)


def on_tool_begun(tool: str, waited_ms: int) -> None:
    if _API in sys.modules:
        _instruments().queue_wait.record(max(waited_ms, 0), {"gen_ai.tool.name": tool})


def on_tool_ended(tool: str, seconds: float, error: BaseException | None) -> None:
    if _API in sys.modules:
        failure = {} if error is None else {"error.type": type(error).__name__}
        _instruments().tool_duration.record(seconds * 1000, {"gen_ai.tool.name": tool} | failure)


def on_lease_lost(tool: str) -> None:
    if _API in sys.modules:
        _instruments().lost_leases.add(1, {"gen_ai.tool.name": tool})


def on_fallback(reason: str) -> None:
    if _API in sys.modules:
        _instruments().fallbacks.add(1, {"agentkit.fallback.reason": reason})
