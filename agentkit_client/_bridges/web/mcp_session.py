"""One session with an MCP server, through the official `mcp` package."""

import contextlib
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager
from typing import Any, TypeAlias

import anyio

from agentkit_client._bridges.web.credentials import Credentials

Transport: TypeAlias = Callable[[], AbstractAsyncContextManager[Any]]

_LARGEST_EVENT = 32 * 2**20


class Session:
    """Lives in a task of its own.

    In a caller's, the package's task groups would wrap the caller's exceptions in groups, and a
    failure of the connection would cancel whatever the caller is doing.

    Attributes:
        settled: Set when it has a `client`, or a `failure`.
        over: Set when it takes no more calls. It closes once those under way have ended.
    """

    def __init__(self, transport: Transport, timeout: float) -> None:
        self.client: Any = None
        self.failure = "it was closed"
        self.settled = anyio.Event()
        self.over = anyio.Event()
        self._transport = transport
        self._timeout = timeout
        self._calls: set[anyio.Event] = set()

    async def run(self) -> None:
        from mcp import Client

        try:
            with anyio.move_on_after(self._timeout) as opening:
                # A result that breaks its own schema still comes from a call that was carried out.
                async with Client(self._watched(), validate_tool_results=False) as self.client:
                    opening.deadline = float("inf")
                    self.settled.set()
                    await self.over.wait()
                    for call in list(self._calls):
                        await call.wait()
            if opening.cancelled_caught:
                self.failure = f"no answer in {self._timeout:g} s"
        except Exception as error:
            self.failure = reason(error)
        finally:
            self.client = None
            self.over.set()
            self.settled.set()

    @contextlib.asynccontextmanager
    async def in_use(self) -> AsyncIterator[Any]:
        self._calls.add(ended := anyio.Event())
        try:
            yield self.client
        finally:
            self._calls.remove(ended)
            ended.set()

    @contextlib.asynccontextmanager
    async def _watched(self) -> AsyncIterator[Any]:
        """The package tells only a call that a program has exited, and that call is then lost."""
        into, messages = anyio.create_memory_object_stream[Any]()

        async def pass_on(source: Any) -> None:
            with into, contextlib.suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
                async for message in source:
                    await into.send(message)
            self.over.set()

        with into, messages:
            async with self._transport() as (read, write), anyio.create_task_group() as group:
                group.start_soon(pass_on, read)
                yield messages, write
                group.cancel_scope.cancel()


@contextlib.asynccontextmanager
async def over_http(url: str, credentials: Credentials) -> AsyncIterator[Any]:
    import httpx2
    from mcp.client.streamable_http import streamable_http_client

    async def name_refusal(response: Any) -> None:
        """The package would say only that the server returned an error."""
        # A gateway may forbid this probe, after which the package tries an older protocol.
        is_probe = response.request.headers.get("Mcp-Method") == "server/discover"
        if (
            response.status_code in (401, 403)
            and response.request.method == "POST"
            and not is_probe
        ):
            raise httpx2.RequestError(f"HTTP {response.status_code} {response.reason_phrase}")

    hooks = {"response": [name_refusal]}
    patience = httpx2.Timeout(30, read=None)  # how long a call may take is its tool's `timeout`
    async with (
        httpx2.AsyncClient(
            headers=credentials.headers, timeout=patience, event_hooks=hooks
        ) as http,
        streamable_http_client(
            url,
            http_client=http,
            max_sse_event_size=_LARGEST_EVENT,
            keep_open_on_network_error=True,
        ) as streams,
    ):
        yield streams


def was_never_sent(failure: Exception) -> bool:
    """Whether a request got no connection, and was the first of its call.

    Later ones are a GET that resumes a broken reply, and a POST that goes on with a call's state.
    """
    import httpx2

    cause = failure.__cause__
    if not isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout | httpx2.ProxyError):
        return False
    return cause.request.method == "POST" and b'"requestState"' not in cause.request.read()


def reason(error: BaseException) -> str:
    if isinstance(error, BaseExceptionGroup):
        return reason(error.exceptions[0])
    return reason(error.__cause__) if error.__cause__ else str(error) or type(error).__name__
