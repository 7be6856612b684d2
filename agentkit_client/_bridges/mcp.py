"""An MCP server whose connection, or program, lasts as long as a block."""

import contextlib
import os
import re
import shlex
import shutil
from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from functools import partial
from typing import Any, Unpack

import anyio.lowlevel

from agentkit_client._bridges.web.credentials import Credentials
from agentkit_client._bridges.web.mcp_connection import (
    CONNECT_TIMEOUT,
    Connection,
    Transport,
    over_http,
)
from agentkit_client._bridges.web.mcp_offer import offers_on
from agentkit_client._bridges.web.offers import as_tools
from agentkit_client._definition import names
from agentkit_client._definition.tool import Tool, ToolOptions, ToolRules
from agentkit_client._run.supervisor import Supervisor
from agentkit_client.errors import DefinitionError

_URL = re.compile("https?://", re.IGNORECASE)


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
    connect_timeout: float = CONNECT_TIMEOUT,
    **rules: Unpack[ToolRules],
) -> AsyncIterator[list[Tool[..., Any]]]:
    """Connect to an MCP server for the length of the block, and give its tools.

    They are called from this process, so everything that applies to a function tool applies to
    them. A program that exits is started again. It needs the `mcp` extra.

    Args:
        command: A program that speaks MCP on its standard streams, or the URL of a server that
            speaks streamable HTTP.
        args: The program's arguments. No shell reads them.
        env: Variables for the program, which inherits only a few, such as `PATH` and `HOME`.
        cwd: The program's working directory.
        headers: Sent with each request to a URL.
        only: The tools to take, by the server's names for them, where `*` stands for any text.
            By default all.
        prefix: Put before each name, to tell apart the tools of two servers.
        per_tool: Options of `@tool` for the tools that each key names, as in `only`.
        connect_timeout: Seconds for the server to start, and to list its tools.
        **rules: Options of `@tool` for all of them, such as `approval_required` or `timeout`.

    Raises:
        AgentConnectionError: The server could not be started or reached.
        DefinitionError: `only` or `per_tool` names a tool that the server does not have.
    """
    target = os.fspath(command).strip()
    transport: Transport
    if is_remote := bool(_URL.match(target)):
        if args or env or cwd:
            raise DefinitionError("mcp_server: args, env and cwd are for a program, not a URL")
        credentials = Credentials(target, headers or {}, {})
        label, transport = credentials.host, partial(over_http, target, credentials)
    else:
        if headers or not target:
            raise DefinitionError("mcp_server: give a program, or a URL with any headers")
        label, *rest = _command_line(target, args)
        credentials = Credentials("", {}, {})
        transport = partial(_over_stdio, label, rest, env, cwd)
    nothing = anyio.lowlevel.checkpoint
    supervisor = Supervisor(on_crash=lambda error: None, wind_down=nothing, clean_up=nothing)
    connection = Connection(label, transport, supervisor, credentials, connect_timeout)
    try:
        await supervisor.open()
        offers = await offers_on(connection)
        if not is_remote:
            supervisor.spawn(connection.keep_running)
        chosen = None if only is None else names.many(only)
        yield as_tools(
            offers,
            str(connection),
            only=chosen,
            prefix=prefix,
            per_tool=per_tool or {},
            rules=rules,
        )
    finally:
        await supervisor.close()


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
    from mcp import StdioServerParameters, stdio_client

    folder = None if cwd is None else os.fspath(cwd)
    return stdio_client(
        StdioServerParameters(command=program, args=args, env=dict(env or {}), cwd=folder)
    )
