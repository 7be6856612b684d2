"""The tools of an MCP server as function tools, through the official `mcp` package."""

import asyncio
import contextlib
import os
import re
import shlex
import shutil
from collections.abc import AsyncIterator, Callable, Collection, Mapping, Sequence
from functools import partial
from typing import Any, Unpack
from urllib.parse import urlsplit

import anyio

from agentkit_client._bridges import naming
from agentkit_client._definition import names
from agentkit_client._definition.tool import Tool, ToolOptions, ToolRules
from agentkit_client._extras import needs_extra
from agentkit_client.errors import AgentConnectionError, DefinitionError, RuntimeClosedError

_URL = re.compile("https?://", re.IGNORECASE)


class MCPToolError(Exception):
    """The server says that a call failed. The model is shown its words."""


@contextlib.asynccontextmanager
async def mcp_server(
    command: str | os.PathLike[str],
    args: Sequence[str | os.PathLike[str]] = (),
    *,
    env: Mapping[str, str] | None = None,
    cwd: str | os.PathLike[str] | None = None,
    headers: Mapping[str, str] | None = None,
    only: Collection[str] | None = None,
    prefix: str = "",
    per_tool: Mapping[str, ToolOptions] | None = None,
    connect_timeout: float = 60,
    **rules: Unpack[ToolRules],
) -> AsyncIterator[list[Tool[..., Any]]]:
    """Connect to an MCP server for the length of the block, and give its tools.

    They are called from this process, so everything that applies to a function tool applies to
    them. It needs the `mcp` extra.

    Args:
        command: A program that speaks MCP on its standard streams, or the URL of a server that
            speaks streamable HTTP.
        args: The program's arguments. No shell reads them.
        env: Variables for the program, which inherits only a few, such as `PATH` and `HOME`.
        cwd: The program's working directory.
        headers: Sent with each request to a URL.
        only: The tools to take, by the server's names for them; by default all.
        prefix: Put before each name, to tell apart the tools of two servers.
        per_tool: Options of `@tool` for single tools, by the server's names for them.
        connect_timeout: Seconds for the server to start and list its tools.
        **rules: Options of `@tool` for all of them, such as `approval_required` or `timeout`.

    Raises:
        AgentConnectionError: The server could not be started or reached.
        DefinitionError: `only` or `per_tool` names a tool that the server does not have.
    """
    target = os.fspath(command).strip()
    if _URL.match(target):
        if args or env or cwd:
            raise DefinitionError("mcp_server: args, env and cwd are for a program, not a URL")
        label = urlsplit(target).netloc.rpartition("@")[2]  # the rest may hold a secret
        connection = _Connection(label, partial(_over_http, target, headers))
    else:
        if headers or not target:
            raise DefinitionError("mcp_server: give a program, or a URL with any headers")
        program, *rest = _command_line(target, args)
        connection = _Connection(program, partial(_over_stdio, program, rest, env, cwd))
    async with connection.opened(connect_timeout) as offered:
        wanted = list(offered) if only is None else names.many(only)
        for name in (*wanted, *(per_tool or ())):
            if name not in offered:
                raise DefinitionError(f"{connection} has no tool {name!r}: {', '.join(offered)}")
        tools = []
        for name in wanted:
            options: ToolOptions = {
                "name": naming.foreign_tool_name(f"{prefix}{name}"),
                "description": offered[name].description or offered[name].title or name,
                **rules,
                **(per_tool or {}).get(name, {}),
            }
            schema, call = offered[name].input_schema, partial(connection.call, name)
            if callable(options.get("approval_required")):
                call = partial(_strictly, call, schema)
            tools.append(Tool.from_schema(call, schema, **options))
        yield tools


class _Connection:
    """Lives in a task of its own.

    In the caller's, the package's task groups would wrap the caller's exceptions in groups, and
    a failure of the connection would cancel whatever the caller is doing.
    """

    def __init__(self, label: str, transport: Callable[[], Any]) -> None:
        self._label = label
        self._transport = transport
        self._loop = asyncio.get_running_loop()
        self._scope = anyio.CancelScope()
        self._client: Any = None

    def __str__(self) -> str:
        return f"the MCP server {self._label!r}"

    @contextlib.asynccontextmanager
    async def opened(self, timeout: float) -> AsyncIterator[dict[str, Any]]:
        """Gives the server's tools by name."""
        with needs_extra("mcp"):
            import mcp
        # A result that breaks its own schema still comes from a call that was carried out.
        client = mcp.Client(self._transport(), validate_tool_results=False)
        listing: asyncio.Future[dict[str, Any]] = self._loop.create_future()
        holder = asyncio.create_task(self._hold(client, listing))
        try:
            either: list[asyncio.Future[Any]] = [listing, holder]
            await asyncio.wait(either, timeout=timeout, return_when="FIRST_COMPLETED")
            if not listing.done():
                why = holder.result() if holder.done() else f"no answer in {timeout:g} s"
                raise AgentConnectionError(f"cannot use {self}: {why}", maybe_applied=False)
            yield listing.result()
        finally:
            self._scope.cancel()
            with anyio.CancelScope(shield=True):
                await asyncio.shield(holder)

    async def call(self, name: str, arguments: dict[str, Any]) -> Any:
        if self._client is None:
            raise RuntimeClosedError(f"the connection to {self} is closed")
        # A blocking runtime has a loop of its own. Cancelling the wait cancels the request.
        request = self._client.call_tool(name, arguments)
        result = await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(request, self._loop))
        text = "\n".join(map(_as_text, result.content))
        if result.is_error:
            raise MCPToolError(text)
        data = result.structured_content
        if isinstance(data, dict) and data.keys() == {"result"}:
            return data["result"]  # how servers wrap a value that is not an object
        return text if data is None else data

    async def _hold(self, client: Any, listing: asyncio.Future[dict[str, Any]]) -> str:
        """Returns why the connection ended."""
        try:
            with self._scope:
                async with client:
                    self._client = client
                    listing.set_result(await _all_tools(client))
                    await anyio.sleep_forever()
        except Exception as error:
            return _reason(error)
        finally:
            self._client = None
        return "it was closed"


async def _strictly(call: Callable[..., Any], schema: Any, arguments: dict[str, Any]) -> Any:
    """A server may read "true" as true, where an approval rule saw only text and let it pass."""
    import jsonschema  # type: ignore[import-untyped]
    import referencing  # type: ignore[import-not-found, unused-ignore]

    kind = jsonschema.validators.validator_for(schema)
    validator = kind(schema, registry=referencing.Registry())  # which fetches no `$ref`
    if problems := [f"{e.json_path}: {e.message}" for e in validator.iter_errors(arguments)]:
        raise ValueError("; ".join(problems))
    return await call(arguments)


def _command_line(command: str, args: Sequence[str | os.PathLike[str]]) -> list[str]:
    """Servers' manuals give the whole line as one string, so that is taken too."""
    if not args and not shutil.which(command):
        return shlex.split(command)
    if isinstance(args, str):
        return [command, *shlex.split(args)]
    return [command, *(os.fspath(each) for each in args)]


def _over_stdio(
    program: str, args: list[str], env: Mapping[str, str] | None, cwd: str | os.PathLike[str] | None
) -> Any:
    from mcp import StdioServerParameters

    folder = None if cwd is None else os.fspath(cwd)
    return StdioServerParameters(command=program, args=args, env=dict(env or {}), cwd=folder)


@contextlib.asynccontextmanager
async def _over_http(url: str, headers: Mapping[str, str] | None) -> AsyncIterator[Any]:
    import httpx2
    from mcp.client.streamable_http import streamable_http_client

    patience = httpx2.Timeout(30, read=None)  # how long a call may take is its tool's `timeout`
    async with (
        httpx2.AsyncClient(headers=dict(headers or {}), timeout=patience) as http,
        streamable_http_client(url, http_client=http, keep_open_on_network_error=True) as streams,
    ):
        yield streams


async def _all_tools(client: Any) -> dict[str, Any]:
    page = await client.list_tools()
    tools = list(page.tools)
    while page.next_cursor:
        page = await client.list_tools(cursor=page.next_cursor)
        tools += page.tools
    return {tool.name: tool for tool in tools}


def _as_text(block: Any) -> str:
    """A tool's result reaches the model as text, where an image would be only noise."""
    if block.type == "resource_link":
        return f"{block.name}: {block.uri}"
    part = getattr(block, "resource", block)
    if hasattr(part, "text"):
        return str(part.text)
    return f"(The tool also returned {part.mime_type or 'binary'} data, which cannot be shown.)"


def _reason(error: BaseException) -> str:
    if isinstance(error, BaseExceptionGroup):
        return _reason(error.exceptions[0])
    return str(error) or type(error).__name__
