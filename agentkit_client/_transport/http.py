"""One pooled session to one server."""

import asyncio
import io
import logging
import time
from collections.abc import Awaitable, Mapping
from functools import lru_cache, partial
from typing import Self, TypeVar

import aiohttp
import anyio
import msgspec
from yarl import URL

from agentkit_client._transport import failures
from agentkit_client._transport.auth import TokenAuth
from agentkit_client._transport.headers import PROXY_LOGIN, secrets_in, standing_headers
from agentkit_client._transport.options import HttpOptions
from agentkit_client._transport.retry import RetryRule, if_transient, retrying
from agentkit_client._transport.sse import EventStream, FrameParser
from agentkit_client._transport.urls import proxy_for, query_string
from agentkit_client.errors import (
    AgentAuthError,
    AgentConnectionError,
    AgentError,
    DefinitionError,
    RuntimeClosedError,
)

logger = logging.getLogger("agentkit_client.http")

T = TypeVar("T")

_JSON = {"Content-Type": "application/json"}
_RESENT_BY_AIOHTTP = ("PUT", "DELETE")  # and GET, where it does no harm
_IN_ONE_WRITE = 2**18


class Request:
    """A call, encoded once however often it is sent. `path` must be quoted already."""

    __slots__ = ("body", "headers", "method", "path", "query")

    def __init__(
        self,
        method: str,
        path: str,
        *,
        body: object = None,
        query: Mapping[str, object] | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> None:
        self.method = method
        self.path = path
        self.query = query_string(query) if query else ""
        try:
            self.body = None if body is None else msgspec.json.encode(body)
        except (TypeError, UnicodeEncodeError, RecursionError) as error:
            raise DefinitionError(f"the request cannot be sent as JSON: {error}") from error
        self.headers = {**(headers or {}), **_JSON} if self.body else headers or {}

    def payload(self) -> bytes | io.BytesIO | None:
        """A large body goes in pieces, so that it does not hold up the loop."""
        is_large = self.body is not None and len(self.body) > _IN_ONE_WRITE
        return io.BytesIO(self.body or b"") if is_large else self.body


class Reply:
    """A successful response whose body is still to be read. Use it in a `with` block."""

    def __init__(self, response: aiohttp.ClientResponse, what: str, limit: int) -> None:
        self._response = response
        self._what = what
        self._limit = limit

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self._response.release()  # keeps the connection only if the body was read to its end

    @property
    def content_type(self) -> str:
        """The media type in lower case, or empty if the server named none."""
        return self._response.headers.get("Content-Type", "").partition(";")[0].strip().lower()

    @property
    def charset(self) -> str | None:
        return self._response.charset

    @property
    def is_event_stream(self) -> bool:
        return self.content_type == "text/event-stream"

    def events(self, *, pasted_text: bool = False) -> EventStream:
        """With `pasted_text`, the server may put a text's own newlines into an event's data."""
        parser = FrameParser(self._what, self._limit, pasted_text=pasted_text)
        return EventStream(self._response, self._what, parser)

    async def read(self) -> bytes:
        chunks: list[bytes] = []
        size, content = 0, self._response.content
        announced = self._response.content_length or 0
        try:
            while max(size, announced) <= self._limit:
                if content.at_eof() and not content.exception():
                    return b"".join(chunks)
                chunks.append(chunk := await content.readany())
                size += len(chunk)
        except failures.NETWORK_ERRORS as error:
            raise failures.connection_error(self._what, error) from None
        raise failures.too_large(self._what, self._limit)

    async def decode(self, reply_type: type[T]) -> T:
        body = await self.read()
        try:
            return msgspec.json.decode(body, type=reply_type)
        except failures.DECODING_ERRORS as error:
            raise failures.undecodable(self._what, body, error) from error


class _Token(msgspec.Struct):
    token: str


class Transport:
    """Sends requests; every failure leaves it as an `AgentError`."""

    def __init__(
        self, url: URL, options: HttpOptions, *, key_and_secret: tuple[str, str] | None = None
    ) -> None:
        if key_and_secret and options.token:
            raise DefinitionError("give either auth_key and auth_secret, or HttpOptions.token")
        self.url = str(url.with_user(None)).rstrip("/")
        self.options = options
        # aiohttp shows a session's own headers to the proxy, so these go with each request.
        self._headers = standing_headers(url, options)
        self._secrets = [url.password or "", key_and_secret[1] if key_and_secret else ""]
        self._key_and_secret = key_and_secret
        self._session: aiohttp.ClientSession | None = None
        self._auth: TokenAuth | None = None
        self._proxy_headers: dict[str, str] | None = None

    def open(self) -> None:
        if self._session is not None:
            raise DefinitionError("this client or runtime is open already")
        options, proxy = self.options, proxy_for(URL(self.url))
        if proxy and self.url.startswith("https:") and PROXY_LOGIN in self._headers:
            self._proxy_headers = {PROXY_LOGIN: self._headers.pop(PROXY_LOGIN)}
        limits = partial(
            aiohttp.ClientTimeout,
            sock_connect=options.connect_timeout,
            # Only this covers the wait for a proxy's tunnel. It covers a slow DNS look-up too,
            # which is better waited for where there is no proxy.
            connect=options.connect_timeout if proxy else None,
        )
        self._limits = lru_cache(maxsize=16)(limits)
        self._timeout = self._limits(total=options.timeout)
        # The pool is unbounded so that held connections never make a call wait; `_slots` bounds
        # the calls, and whoever holds connections bounds those.
        self._slots = asyncio.Semaphore(options.max_connections)
        if self._key_and_secret:
            self._auth = TokenAuth.by_exchange(partial(self._fetch_token, *self._key_and_secret))
        elif options.token:
            self._auth = TokenAuth.by_callback(options.token, options)
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, ssl=options.ssl or True),
            headers={"User-Agent": "agentkit-client"},
            cookie_jar=aiohttp.DummyCookieJar(),
            proxy=proxy,
        )

    async def close(self) -> None:
        session, self._session = self._session, None
        if session is not None:
            with anyio.CancelScope(shield=True):
                await session.close()

    def fetch(self, request: Request, reply_type: type[T], *, retry: RetryRule) -> Awaitable[T]:
        """Send `request` and decode its reply."""

        async def attempt() -> T:
            self._require_session()
            async with self._slots:
                with await self._send_authorized(request, self._timeout) as reply:
                    return await reply.decode(reply_type)

        return retrying(attempt, retry, self.options.retries)

    async def send(
        self, request: Request, *, retry: RetryRule, timeout: float | None = None
    ) -> None:
        """Send `request`, whose reply says nothing beyond its status."""

        async def attempt() -> None:
            self._require_session()
            limit = self._timeout if timeout is None else self._limits(total=timeout)
            async with self._slots:
                with await self._send_authorized(request, limit) as reply:
                    await reply.read()

        await retrying(attempt, retry, self.options.retries)

    async def hold(self, request: Request, *, idle_timeout: float | None) -> Reply:
        """Send `request` once, for a reply that may take any time unless it falls silent."""
        self._require_session()
        sending = self._send_authorized(request, self._limits(sock_read=idle_timeout))
        if request.body is None or idle_timeout is None:
            return await sending
        # aiohttp counts silence only once the body is sent, and a peer may never take it.
        try:
            async with asyncio.timeout(self.options.timeout + idle_timeout):
                return await sending
        except TimeoutError as error:
            raise failures.connection_error(self._describe(request), error) from None

    def _describe(self, request: Request) -> str:
        """For errors and the log, and so without the query, which may hold a user's text."""
        return f"{request.method} {self.url}{request.path}"

    def _require_session(self) -> aiohttp.ClientSession:
        if self._session is None:
            raise RuntimeClosedError("not open: make this call inside the `async with` block")
        return self._session

    def _send_authorized(
        self, request: Request, timeout: aiohttp.ClientTimeout
    ) -> Awaitable[Reply]:
        if self._auth is None:
            return self._send(request, timeout, {})
        return self._send_with_token(request, timeout, self._auth)

    async def _send_with_token(
        self, request: Request, timeout: aiohttp.ClientTimeout, auth: TokenAuth
    ) -> Reply:
        token = await auth.headers()
        try:
            return await self._send(request, timeout, token)
        except AgentAuthError as error:
            if not auth.should_replay(token, error):
                raise
        return await self._send(request, timeout, await auth.headers())

    async def _send(
        self, request: Request, timeout: aiohttp.ClientTimeout, token: dict[str, str]
    ) -> Reply:
        what, began = self._describe(request), time.monotonic()
        headers = request.headers
        if self._headers or token:
            headers = self._headers.copy()
            headers.update({**request.headers, **token})
        try:
            response = await self._require_session().request(
                request.method,
                URL(self.url + request.path + request.query, encoded=True),
                data=request.payload(),
                headers=headers,
                proxy_headers=self._proxy_headers,
                timeout=timeout,
                allow_redirects=False,  # a redirect would carry the token to another host
                middlewares=(_only_once,) if request.method in _RESENT_BY_AIOHTTP else None,
            )
        except failures.NETWORK_ERRORS as error:
            self._require_session()
            failure = failures.connection_error(what, error)
            logger.debug("%s, after %.0f ms", failure, _ms_since(began))
            # Not chained: aiohttp's errors hold the request, and their repr shows its headers.
            raise failure from None
        if logger.isEnabledFor(logging.DEBUG):
            logger.debug("%s gave %d in %.0f ms", what, response.status, _ms_since(began))
        reply = Reply(response, what, self.options.max_message_bytes)
        if response.status < 300:
            return reply
        secrets = [*self._secrets, *secrets_in(headers), *token.values()]
        with reply:
            raise failures.status_error(what, response, await _error_body(reply), secrets)

    async def _fetch_token(self, key: str, secret: str) -> str:
        request = Request("POST", "/token", body={"keyId": key, "keySecret": secret})

        async def attempt() -> str:
            with await self._send(request, self._timeout, {}) as reply:
                return (await reply.decode(_Token)).token

        try:
            return await retrying(attempt, if_transient, self.options.retries)
        except AgentConnectionError as error:
            error.maybe_applied = False  # the call that needed the token was never sent
            raise


async def _only_once(
    request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    """Hides a dropped connection from aiohttp, which would send the request a second time."""
    try:
        return await send(request)
    except aiohttp.ClientConnectorError:
        raise  # nothing was sent, and the error's type says so
    except (aiohttp.ClientOSError, aiohttp.ServerDisconnectedError) as error:
        raise aiohttp.ClientConnectionError(str(error)) from None


def _ms_since(moment: float) -> float:
    return (time.monotonic() - moment) * 1000


async def _error_body(reply: Reply) -> bytes:
    """The status is the news; a body that cannot be read must not hide it."""
    try:
        return await reply.read()
    except AgentError:
        return b""
