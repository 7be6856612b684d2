"""What is the same for a tool's call in either loop: its retries, its span and its metrics."""

import contextlib
import time
from collections.abc import Awaitable, Callable, Iterator, Mapping
from typing import Any

import anyio

from agentkit_client import _tracing
from agentkit_client._run import metrics

_FIRST_RETRY_DELAY = 0.1
_LONGEST_RETRY_DELAY = 5.0


async def with_retries(attempt: Callable[[], Awaitable[Any]], retries: int) -> Any:
    for failures in range(retries):
        with contextlib.suppress(Exception):
            return await attempt()
        await anyio.sleep(min(_FIRST_RETRY_DELAY * 2**failures, _LONGEST_RETRY_DELAY))
    return await attempt()


@contextlib.contextmanager
def observed(
    name: str, arguments: Mapping[str, Any], *, run_id: str, call_id: str, waited_ms: int
) -> Iterator[dict[str, Any]]:
    """Put the tool's `result` in the dict that it gives."""
    began = time.monotonic()
    metrics.on_tool_begun(name, waited_ms)
    span: contextlib.AbstractContextManager[dict[str, Any]] = contextlib.nullcontext({})
    if _tracing.is_on():
        span = _tracing.tool_span(name, call_id, arguments, _tracing.open_runs.get(run_id))
    try:
        with span as output:
            yield output
    except BaseException as error:
        metrics.on_tool_ended(name, time.monotonic() - began, error)
        raise
    metrics.on_tool_ended(name, time.monotonic() - began, None)
