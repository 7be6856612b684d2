"""A connection to an MCP server that outlives its sessions."""

import logging
from collections.abc import Callable
from typing import Any, ClassVar

import anyio

from agentkit_client._bridges.web.credentials import Credentials
from agentkit_client._bridges.web.mcp_session import Session, Transport, reason, was_never_sent
from agentkit_client._bridges.web.offers import ServiceError
from agentkit_client._extras import needs_extra
from agentkit_client._run.supervisor import Supervisor
from agentkit_client.errors import AgentConnectionError, RuntimeClosedError

logger = logging.getLogger("agentkit_client")

CONNECT_TIMEOUT = 60.0
_FIRST_RESTART_DELAY = 0.1
_LONGEST_RESTART_DELAY = 30.0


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
        if was_never_sent(failure):
            message = f"cannot reach {self} ({reason(failure)}): nothing was sent"
            raise AgentConnectionError(self.hide(message), maybe_applied=False)
        if isinstance(failure, ConnectionClosedError):
            message = f"no reply from {self} ({reason(failure)}): the call may have taken effect"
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
