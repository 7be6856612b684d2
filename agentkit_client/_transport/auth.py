"""Tokens: those that Conductor gives for a key and secret, and those of the user's callback."""

import inspect
import math
from collections.abc import Awaitable, Callable
from typing import Self

import anyio
import anyio.to_thread

from agentkit_client._transport.options import HttpOptions, TokenCallback
from agentkit_client.errors import (
    AgentAuthError,
    AgentConnectionError,
    AgentError,
    AgentNotFoundError,
    DefinitionError,
)

_EXCHANGED_LIFETIME = 45 * 60.0
_CALLBACK_LIFETIME = 60.0  # only the callback knows the real one


class TokenAuth:
    """Holds one token for all calls; however many find it stale, one fetches the next."""

    def __init__(
        self,
        fetch: Callable[[], Awaitable[dict[str, str]]],
        lifetime: float,
        is_stale: Callable[[AgentAuthError], bool],
    ) -> None:
        self._fetch = fetch
        self._lifetime = lifetime
        self._is_stale = is_stale
        self._lock = anyio.Lock()
        self._headers: dict[str, str] = {}
        self._fresh_until = -math.inf
        self._attempts = 0
        self._failure: AgentError | None = None

    @classmethod
    def by_exchange(cls, exchange: Callable[[], Awaitable[str]]) -> Self:
        async def fetch() -> dict[str, str]:
            try:
                return {"X-Authorization": _checked(await exchange(), "the server")}
            except AgentNotFoundError:
                return {}  # the open-source server has no token route, and needs no token

        return cls(fetch, _EXCHANGED_LIFETIME, _names_the_token)

    @classmethod
    def by_callback(cls, callback: TokenCallback, options: HttpOptions) -> Self:
        async def fetch() -> dict[str, str]:
            token = _checked(await _ask(callback, options.timeout), "HttpOptions.token")
            if options.token_header.lower() == "authorization" and " " not in token:
                token = f"Bearer {token}"
            return {options.token_header: token}

        return cls(
            fetch, _CALLBACK_LIFETIME, lambda error: error.status == 401 or _names_the_token(error)
        )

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
        if not self._is_stale(error):
            return False
        if sent is self._headers:
            self._fresh_until = -math.inf
        return True

    async def _refresh(self) -> None:
        self._failure = None
        try:
            self._headers = await self._fetch()
            self._fresh_until = anyio.current_time() + self._lifetime
        except AgentError as error:
            self._failure = error
        self._attempts += 1


def _names_the_token(error: AgentAuthError) -> bool:
    return error.code in ("EXPIRED_TOKEN", "INVALID_TOKEN")


async def _ask(callback: TokenCallback, timeout: float) -> object:
    """A failure counts as a connection's, so that a run outlasts an outage of the issuer."""
    try:
        with anyio.fail_after(timeout):
            # A plain function may block. An async one only makes its coroutine in the thread.
            token = await anyio.to_thread.run_sync(callback, abandon_on_cancel=True)
            return await token if inspect.isawaitable(token) else token
    except Exception as error:
        why = f"{type(error).__name__}: {error}".removesuffix(": ")
        raise AgentConnectionError(
            f"HttpOptions.token failed with {why}", maybe_applied=False
        ) from error


def _checked(token: object, source: str) -> str:
    if not isinstance(token, str):
        raise DefinitionError(f"{source} gave {type(token).__name__} as the token, not str")
    if not (token := token.strip()) or not token.isprintable():
        raise DefinitionError(f"{source} gave a token that is blank or has a control character")
    return token
