"""Which failures are worth another try, and how long to wait before it."""

import logging
import random
import time
from collections.abc import Awaitable, Callable
from typing import TypeAlias, TypeVar

import anyio

from agentkit_client.errors import AgentAPIError, AgentConnectionError, AgentError

logger = logging.getLogger("agentkit_client.http")

T = TypeVar("T")
RetryRule: TypeAlias = Callable[[AgentError], bool]

_RETRY_WINDOW = 5.0  # no new attempt after this long, so that a dead server is reported soon
_LONGEST_RETRY_AFTER = 30.0


def never(error: AgentError) -> bool:
    """For a caller that retries by itself, or must look before it does."""
    return False


def if_not_applied(error: AgentError) -> bool:
    """For a call with an effect. A gateway's 502 or 503 proves nothing about the server."""
    if isinstance(error, AgentConnectionError):
        return not error.maybe_applied
    return isinstance(error, AgentAPIError) and error.status == 429


def if_transient(error: AgentError) -> bool:
    """For a call that is safe to repeat."""
    if isinstance(error, AgentAPIError):
        return error.status in (408, 429, 500, 502, 503, 504)
    return isinstance(error, AgentConnectionError)


def backoff(failures: int, error: Exception | None = None, *, ceiling: float = 5.0) -> float:
    """Seconds to wait after `failures` in a row; never less than the server asked for."""
    delay = min(ceiling, 0.05 * 2.0 ** min(failures, 16)) * random.uniform(0.5, 1.0)
    return delay + min(_asked_for(error), _LONGEST_RETRY_AFTER)


async def retrying(attempt: Callable[[], Awaitable[T]], rule: RetryRule, retries: int) -> T:
    failures = 0
    give_up_at = time.monotonic() + _RETRY_WINDOW
    while True:
        try:
            return await attempt()
        except AgentError as error:
            failures += 1
            if (
                failures > retries
                or not rule(error)
                or time.monotonic() > give_up_at
                or _asked_for(error) > _LONGEST_RETRY_AFTER
            ):
                raise
            delay = backoff(failures, error)
        logger.debug("retry %d of %d in %.2f s", failures, retries, delay)
        await anyio.sleep(delay)


async def persisting(attempt: Callable[[], Awaitable[T]], rule: RetryRule = if_transient) -> T:
    """For work that must outlast any outage."""
    failures = 0
    while True:
        try:
            return await attempt()
        except AgentError as error:
            if not rule(error):
                raise
            failures += 1
            delay = backoff(failures, error, ceiling=2.0)
        await anyio.sleep(delay)


def _asked_for(error: Exception | None) -> float:
    return (error.retry_after or 0.0) if isinstance(error, AgentAPIError) else 0.0
