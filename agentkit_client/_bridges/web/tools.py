"""The web tools of one runtime, and the connections that they share."""

import math
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import aiohttp
import anyio
import anyio.to_thread
from yarl import URL

from agentkit_client import _codec
from agentkit_client._bridges.web.credentials import Credentials
from agentkit_client._bridges.web.document import Document
from agentkit_client._bridges.web.endpoint import Endpoint, Reply, Request
from agentkit_client._bridges.web.mcp_connection import Connection, over_http
from agentkit_client._bridges.web.mcp_offer import offers_on
from agentkit_client._bridges.web.offers import Offer, ServiceError, as_tools
from agentkit_client._bridges.web.openapi import offers_of
from agentkit_client._bridges.web.operation import Operation
from agentkit_client._definition.plan import PlannerDocument
from agentkit_client._definition.server_tools import ServerTool
from agentkit_client._definition.tool import Tool, ToolRules
from agentkit_client._definition.web_tools import Service
from agentkit_client._run.schema_check import mismatches
from agentkit_client._run.supervisor import Supervisor
from agentkit_client.errors import AgentAPIError, AgentConnectionError, AgentError, DefinitionError

_CALL_TIMEOUT = 300.0
_PAGE_TIMEOUT = 60.0
_LARGEST_DOCUMENT = 50_000_000
_FRESH_FOR = 60.0
_MOST_CATALOGS = 256


class _Catalog:
    """What a service offers, as it last said."""

    def __init__(
        self, read: Callable[[], Awaitable[Sequence[Offer]]], connection: Connection | None = None
    ) -> None:
        self.connection = connection
        self._read = read
        self._offers: Sequence[Offer] | None = None
        self._failure = AgentError()
        self._read_at = -math.inf
        self._lock = anyio.Lock()

    async def offers(self) -> Sequence[Offer]:
        """An old list serves while the service is slow or down, since a run outlives a bad call."""
        asked_at = anyio.current_time()
        is_due = asked_at > self._read_at + _FRESH_FOR and not self._lock.locked()
        if self._offers is None or is_due:
            async with self._lock:
                if self._read_at < asked_at:  # those who waited share one attempt's outcome
                    try:
                        self._offers = await self._read()
                    except AgentError as error:
                        self._failure = error
                    self._read_at = anyio.current_time()
        if self._offers is None:
            raise self._failure
        return self._offers


@dataclass(frozen=True)
class _HttpOffer:
    names: list[str]
    description: str
    schema: dict[str, Any]
    service: Service
    endpoint: Endpoint

    async def call(self, arguments: dict[str, Any]) -> Any:
        """The schema is the user's own, so the service knows neither its limits nor defaults."""
        if problems := mismatches(arguments, {"additionalProperties": True} | self.schema):
            raise ValueError("; ".join(problems))
        properties = self.schema.get("properties", {}).items()
        defaults = {k: v["default"] for k, v in properties if v.get("default") is not None}
        operation = Operation.of_http_tool(self.service, self.schema)
        request = operation.request(defaults | arguments, self.service)
        return (await self.endpoint.send(request)).for_model()


class WebTools:
    """Makes function tools of `http_tool`, `openapi_tools` and `mcp_tools`.

    Its methods raise `DefinitionError` for what only the user can mend, such as a missing secret,
    and `AgentConnectionError` or `AgentAPIError` if a service does not give what it is asked for.
    """

    def __init__(self, supervisor: Supervisor) -> None:
        self._supervisor = supervisor
        self._session: aiohttp.ClientSession | None = None
        self._catalogs: dict[str, _Catalog] = {}

    async def aclose(self) -> None:
        """MCP sessions end with the supervisor."""
        if self._session:
            await self._session.close()

    def problems(self) -> list[str]:
        """A remote service that is down is none, since another process would fare no better."""
        return Connection.problems()

    async def tools(self, tool: ServerTool, secrets: Mapping[str, str]) -> list[Tool[..., Any]]:
        service = Service.of(tool)
        credentials = Credentials(service.base_url or service.url, service.headers, secrets)
        offers: Sequence[Offer]
        if tool.is_toolset:
            offers = await self._catalog(tool.kind, service, credentials).offers()
        else:
            endpoint = self._endpoint(credentials, service.max_bytes)
            offers = [
                _HttpOffer([tool.name], tool.description, tool.schema or {}, service, endpoint)
            ]
        owner = f"the service at {credentials.host}"
        rules: ToolRules = {"timeout": _CALL_TIMEOUT, **tool.rules}
        only, prefix = service.only, service.prefix
        made = as_tools(
            offers, owner, only=only, prefix=prefix, per_tool=tool.per_tool, rules=rules
        )
        if service.max_tools is not None and len(made) > service.max_tools:
            raise DefinitionError(
                f"{owner} has {len(made)} tools, and max_tools is {service.max_tools}: "
                "choose some with only="
            )
        return made

    async def document(self, document: PlannerDocument, secrets: Mapping[str, str]) -> str:
        """Its text, or none if it is not `required` and cannot be fetched."""
        service = Service.checked("a PlannerDocument", document.url, document.headers)
        credentials = Credentials(service.url, service.headers, secrets)
        try:
            return (await self._page(service.url, credentials, document.max_bytes)).text
        except AgentError:
            if document.required:
                raise
            return ""

    def _catalog(self, kind: str, service: Service, credentials: Credentials) -> _Catalog:
        key = _codec.to_text([kind, service, credentials.headers])
        if (catalog := self._catalogs.pop(key, None)) is None:
            if kind == "api":
                catalog = _Catalog(partial(self._operations, service, credentials))
            else:
                transport = partial(over_http, service.url, credentials)
                connection = Connection(credentials.host, transport, self._supervisor, credentials)
                catalog = _Catalog(partial(offers_on, connection), connection)
        self._catalogs[key] = catalog  # the last is the one that was used most recently
        if len(self._catalogs) > _MOST_CATALOGS:
            oldest = self._catalogs.pop(next(iter(self._catalogs)))
            if oldest.connection:
                oldest.connection.let_go()
        return catalog

    async def _operations(self, service: Service, credentials: Credentials) -> Sequence[Offer]:
        reader = Credentials(service.url, {}, {})
        reader = credentials if reader.host == credentials.host else reader
        reply = await self._page(service.url, reader, _LARGEST_DOCUMENT)
        try:
            if reply.is_cut:
                raise ValueError(f"it is larger than {_LARGEST_DOCUMENT} bytes")
            document = await anyio.to_thread.run_sync(Document, reply.data)
            return offers_of(document, service, self._endpoint(credentials, service.max_bytes))
        except ValueError as error:
            raise DefinitionError(f"cannot use the document at {reader.host}: {error}") from error

    async def _page(self, url: str, credentials: Credentials, max_bytes: int) -> Reply:
        endpoint = self._endpoint(credentials, max_bytes)
        what = f"the document at {credentials.host}"
        try:
            with anyio.fail_after(_PAGE_TIMEOUT):
                reply = await endpoint.send(Request("GET", URL(url)), may_leave=True)
            reply.raise_for_status()
        except TimeoutError:
            message = f"cannot read {what}: no answer in {_PAGE_TIMEOUT:g} s"
            raise AgentConnectionError(message, maybe_applied=False) from None
        except ServiceError as error:
            raise AgentAPIError(f"cannot read {what}: {error}", status=reply.code) from None
        return reply

    def _endpoint(self, credentials: Credentials, max_bytes: int) -> Endpoint:
        self._session = self._session or aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            timeout=aiohttp.ClientTimeout(sock_connect=30),  # the rest is the tool's `timeout`
            headers={"User-Agent": "agentkit-client", "Accept": "application/json, */*;q=0.8"},
            cookie_jar=aiohttp.DummyCookieJar(),  # one run's cookies are not another's
        )
        return Endpoint(self._session, credentials, max_bytes)
