"""A connection to an MCP server, which outlives the sessions of the official `mcp` package."""

import contextlib
import logging
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager
from typing import Any, ClassVar, TypeAlias

import anyio

from agentkit_client._bridges.web.credentials import Credentials
from agentkit_client._bridges.web.offers import ServiceError
from agentkit_client._extras import needs_extra
from agentkit_client._run.supervisor import Supervisor
from agentkit_client.errors import AgentConnectionError, RuntimeClosedError

Transport: TypeAlias = Callable[[], AbstractAsyncContextManager[Any]]

logger = logging.getLogger("agentkit_client")

CONNECT_TIMEOUT = 60.0
_LARGEST_EVENT = 32 * 2**20
_FIRST_RESTART_DELAY = 0.1
_LONGEST_RESTART_DELAY = 30.0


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
            self.failure = _reason(error)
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


class Connection:
    """Opens a session when one is needed, and another when that one is over."""

    _down: ClassVar[dict["Connection", str]] = {}

    def __init__(
        self,
        label: str,
        transport: Transport,
        supervisor: Supervisor,
        credentials: Credentials,
        timeout: float = CONNECT_TIMEOUT,
    ) -> None:
        with needs_extra("mcp"):
            import mcp  # noqa: F401
        self.hide = credentials.hide
        self._label = label
        self._transport = transport
        self._supervisor = supervisor
        self._timeout = timeout
        self._session: Session | None = None

    def __str__(self) -> str:
        return f"the MCP server {self._label!r}"

    @classmethod
    def problems(cls) -> list[str]:
        """The programs that are down. They belong to the process, whichever runtime calls them."""
        return list(cls._down.values())

    async def list_tools(self) -> list[Any]:
        await self._open_session()
        try:
            with anyio.fail_after(self._timeout):
                return await self._ask(_all_tools)  # type: ignore[no-any-return]
        except (ServiceError, TimeoutError) as error:
            why = str(error) or "it does not list its tools"
            raise AgentConnectionError(f"cannot use {self}: {why}", maybe_applied=False) from None

    async def call_tool(self, name: str, arguments: dict[str, Any]) -> Any:
        return await self._ask(lambda client: client.call_tool(name, arguments))

    def let_go(self) -> None:
        """Ends the session, once the calls that are under way have ended."""
        if self._session:
            self._session.over.set()

    async def keep_running(self) -> None:
        """Starts a program again whenever it exits, and less often the sooner it does."""
        delay = _FIRST_RESTART_DELAY
        try:
            while True:
                try:
                    session = await self._open_session()
                except AgentConnectionError as error:
                    self._down[self] = f"{error}. It exited, and does not start again"
                else:
                    began = anyio.current_time()
                    await session.over.wait()
                    if anyio.current_time() - began > _LONGEST_RESTART_DELAY:
                        delay = _FIRST_RESTART_DELAY
                    self._down[self] = f"{self} exited, and is being started again"
                logger.warning("%s", self._down[self])
                await anyio.sleep(delay)
                delay = min(delay * 2, _LONGEST_RESTART_DELAY)
        finally:
            self._down.pop(self, None)

    async def _ask(self, request: Callable[[Any], Any], *, may_repeat: bool = True) -> Any:
        from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError

        session = await self._open_session()
        try:
            async with session.in_use() as client:
                return await request(client)
        except MCPError as error:
            failure = error
        if isinstance(failure, SessionNotFoundError):
            session.over.set()
            if may_repeat:  # the server turned it away unread, as it does no other failure
                return await self._ask(request, may_repeat=False)
        if _was_never_sent(failure):
            message = f"cannot reach {self} ({_reason(failure)}): nothing was sent"
            raise AgentConnectionError(self.hide(message), maybe_applied=False)
        if isinstance(failure, ConnectionClosedError):
            message = f"no reply from {self} ({_reason(failure)}): the call may have taken effect"
            raise AgentConnectionError(self.hide(message), maybe_applied=True)
        raise ServiceError(self.hide(str(failure)))

    async def _open_session(self) -> Session:
        if not self._supervisor.takes_work:
            raise RuntimeClosedError(f"the connection to {self} is closed")
        if self._session is None or self._session.over.is_set():
            self._session = Session(self._transport, self._timeout)
            self._supervisor.spawn(self._session.run)
        session = self._session
        await session.settled.wait()
        if session.client is None:
            message = self.hide(f"cannot use {self}: {session.failure}")
            raise AgentConnectionError(message, maybe_applied=False)
        self._down.pop(self, None)
        return session


async def _all_tools(client: Any) -> list[Any]:
    page = await client.list_tools()
    tools = list(page.tools)
    while page.next_cursor:
        page = await client.list_tools(cursor=page.next_cursor)
        tools += page.tools
    return tools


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


def _was_never_sent(failure: Exception) -> bool:
    """Whether a request got no connection, and was the first of its call.

    Later ones are a GET that resumes a broken reply, and a POST that goes on with a call's state.
    """
    import httpx2

    cause = failure.__cause__
    if not isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout | httpx2.ProxyError):
        return False
    return cause.request.method == "POST" and b'"requestState"' not in cause.request.read()


def _reason(error: BaseException) -> str:
    if isinstance(error, BaseExceptionGroup):
        return _reason(error.exceptions[0])
    return _reason(error.__cause__) if error.__cause__ else str(error) or type(error).__name__
