"""A tool of an MCP server, and its result as a model is shown it."""

import asyncio
import base64
import contextlib
from typing import Any

from agentkit_client import _codec
from agentkit_client._bridges.web.endpoint import as_file
from agentkit_client._bridges.web.mcp_connection import Connection
from agentkit_client._bridges.web.offers import ServiceError
from agentkit_client._codec.repairs import Schema, rewritten, types_of
from agentkit_client._codec.writing import LongFloat
from agentkit_client.errors import RuntimeClosedError
from agentkit_client.models import File


class McpOffer:
    def __init__(self, connection: Connection, listed: Any) -> None:
        self.names: list[str] = [listed.name]
        self.description: str = listed.description or listed.title or listed.name
        self.schema: dict[str, Any] = listed.input_schema
        self._connection = connection
        self._loop = asyncio.get_running_loop()

    async def call(self, arguments: dict[str, Any]) -> Any:
        if self._loop.is_closed():
            raise RuntimeClosedError(f"the connection to {self._connection} is closed")
        # A blocking runtime has a loop of its own. Cancelling the wait cancels the request.
        request = self._connection.call_tool(
            self.names[0], rewritten(arguments, self.schema, _exact)
        )
        result = await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(request, self._loop))
        parts = self._connection.hide(_parts(result))
        if result.is_error:
            said = "\n".join(_codec.to_text(part) for part in parts if not isinstance(part, File))
            raise ServiceError(said.strip() or f"{self._connection} says that the call failed")
        if all(isinstance(part, str) for part in parts):
            return "\n".join(parts)
        return parts[0] if len(parts) == 1 else parts


async def offers_on(connection: Connection) -> list[McpOffer]:
    return [McpOffer(connection, listed) for listed in await connection.list_tools()]


def _exact(value: Any, options: list[Schema]) -> Any:
    """The `mcp` package would round a long number. A server that keeps digits takes it as text."""
    takes_text = any("string" in types_of(each) for each in options)
    return str(value.exact) if isinstance(value, LongFloat) and takes_text else value


def _parts(result: Any) -> list[Any]:
    """Its text and files, and then its data. Servers repeat the data as text, for older clients."""
    parts = [_part(block) for block in result.content]
    if (whole := result.structured_content) is None:
        return parts
    is_wrapped = isinstance(whole, dict) and whole.keys() == {"result"}  # as what is no object is
    data = whole["result"] if is_wrapped else whole
    is_listed = isinstance(data, list) and sum(_is_among(p, data) for p in parts) >= len(data)
    copies = [whole, data, *(data if is_listed else ())]
    return [*(part for part in parts if not _is_among(part, copies)), data]


def _part(block: Any) -> str | File:
    if block.type == "resource_link":
        return f"{block.name}: {block.uri}"
    content = getattr(block, "resource", block)
    if hasattr(content, "text"):
        return str(content.text)
    encoded = content.blob if hasattr(content, "blob") else content.data
    try:
        return as_file(base64.b64decode(encoded), content.mime_type)
    except ValueError:
        return f"(The tool returned {content.mime_type} data that is not valid base64.)"


def _is_among(part: str | File, values: list[Any]) -> bool:
    if isinstance(part, File) or part in values:
        return isinstance(part, str)
    with contextlib.suppress(ValueError):
        return _codec.parse_json(part) in values
    return False
