"""Conductor's exchange of a key and secret for a token."""

import math
from collections.abc import Awaitable, Callable

import anyio

from agentkit_client.errors import AgentAuthError, AgentError, AgentNotFoundError

_TOKEN_LIFETIME = 45 * 60.0


class TokenAuth:
    """Holds one token for all calls; however many find it stale, one fetches the next."""

    def __init__(self, fetch: Callable[[], Awaitable[str]]) -> None:
        self._fetch = fetch
        self._lock = anyio.Lock()
        self._headers: dict[str, str] = {}
        self._fresh_until = -math.inf
        self._attempts = 0
        self._failure: AgentError | None = None

    async def headers(self) -> dict[str, str]:
        if anyio.current_time() >= self._fresh_until:
            attempts = self._attempts
            async with self._lock:
                if attempts == self._attempts:
                    await self._refresh()
                if self._failure:
                    raise self._failure
        return self._headers

    def should_replay(self, sent: dict[str, str], error: AgentAuthError) -> bool:
        """Whether `error` refused the token in `sent`, which is then dropped."""
        if error.code not in ("EXPIRED_TOKEN", "INVALID_TOKEN"):
            return False
        if sent is self._headers:
            self._fresh_until = -math.inf
        return True

    async def _refresh(self) -> None:
        self._failure = None
        try:
            self._headers = {"X-Authorization": await self._fetch()}
        except AgentNotFoundError:
            self._headers = {}  # the open-source server has no token route, and needs no token
        except AgentError as error:
            self._failure = error
        self._attempts += 1
        if self._failure is None:
            self._fresh_until = anyio.current_time() + _TOKEN_LIFETIME
