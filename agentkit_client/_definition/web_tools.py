"""Tools that have the server call another service: HTTP, OpenAPI and MCP."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, Unpack
from urllib.parse import unquote, urlsplit

from agentkit_client import _codec
from agentkit_client._definition import names
from agentkit_client._definition.guardrails import Check, Guardrail
from agentkit_client._definition.server_tools import (
    Secret,
    ServerTool,
    ServerToolOptions,
    wire_headers,
)
from agentkit_client.errors import DefinitionError

_PLACEHOLDER = re.compile(r"\{(\w+)\}")
_WITHOUT_BODY = ("GET", "HEAD", "DELETE", "OPTIONS")


def http_tool(
    url: str,
    *,
    method: str = "GET",
    parameters: Any = None,
    headers: Mapping[str, str | Secret] | None = None,
    **options: Unpack[ServerToolOptions],
) -> ServerTool:
    """A tool that is one HTTP request. It needs a `name`.

    Args:
        url: Each `{argument}` in its path or query is filled in by the model.
        parameters: A struct, dataclass or pydantic type, or a JSON Schema. Arguments that are not
            in the URL go in the query of a GET or DELETE, and otherwise in a JSON body.
    """
    if "name" not in options:
        raise DefinitionError("http_tool needs a name for the model to call it by")
    owner = f"tool {options['name']!r}"
    url, method = _unescaped(checked_url(url, owner), owner), method.strip().upper()
    in_url = _PLACEHOLDER.findall(url)
    schema = _schema(parameters, in_url, owner)
    settings: dict[str, Any] = {"method": method, "headers": wire_headers(headers, owner)}
    settings["url"], brace, rest = url.partition("{")
    if brace:
        settings["pathTemplate"] = brace + rest
    if method in _WITHOUT_BODY:  # or the server would repeat the path's arguments in the query
        settings["queryParams"] = [name for name in schema["properties"] if name not in in_url]
    return ServerTool(kind="http", schema=schema, settings=settings, **options)


def openapi_tools(
    url: str,
    *,
    headers: Mapping[str, str | Secret] | None = None,
    max_tools: int = 32,
    guardrails: Sequence[Guardrail | Check] = (),
) -> ServerTool:
    """A tool for each operation of the OpenAPI document at `url`, read when a run starts.

    Args:
        max_tools: If the agent has more tools than this, its model first picks the relevant ones.
        guardrails: Checks on the arguments of every call. To have a person allow the calls, pass
            one with `on_fail="human"`.
    """
    return _toolset("api", "url", url, headers, max_tools, guardrails)


def mcp_tools(
    url: str,
    *,
    headers: Mapping[str, str | Secret] | None = None,
    max_tools: int = 32,
    guardrails: Sequence[Guardrail | Check] = (),
) -> ServerTool:
    """The tools of the MCP server at `url`. The arguments are those of `openapi_tools`."""
    return _toolset("mcp", "server_url", url, headers, max_tools, guardrails)


def checked_url(url: str, owner: str) -> str:
    parts = urlsplit(url := str(url).strip())
    if parts.scheme not in ("http", "https") or not parts.netloc:
        raise DefinitionError(f"{owner}: its url must start with http:// or https://")
    if "${" in url:
        raise DefinitionError(f"{owner}: the server would evaluate the '${{' in its url")
    if "{" in parts.netloc:
        raise DefinitionError(f"{owner}: a model may not choose the host of its url")
    return url


def _unescaped(url: str, owner: str) -> str:
    """The server escapes an HTTP tool's URL, even if that was done before."""
    for escape in re.findall(r"%[0-9A-Fa-f]{2}", url):
        if unquote(escape) in "/?#&=+{}":
            raise DefinitionError(f"{owner}: the server cannot send {escape}: use a function tool")
    return unquote(url)


def _toolset(
    kind: str,
    url_key: str,
    url: str,
    headers: Mapping[str, str | Secret] | None,
    max_tools: int,
    guardrails: Sequence[Guardrail | Check],
) -> ServerTool:
    owner = f"the {kind} tools"
    url = checked_url(url, owner)
    settings = {url_key: url, "headers": wire_headers(headers, owner), "max_tools": max_tools}
    name = f"{kind}_{names.digest(url)}"
    return ServerTool(kind=kind, name=name, settings=settings, guardrails=guardrails)


def _schema(parameters: Any, in_url: list[str], owner: str) -> dict[str, Any]:
    try:
        given = parameters or {}
        schema = dict(given) if isinstance(given, Mapping) else _codec.schema_of(given)
    except (TypeError, NameError) as error:
        raise DefinitionError(f"{owner}: its parameters have no JSON form: {error}") from error
    if schema.setdefault("type", "object") != "object":
        raise DefinitionError(f"{owner}: its parameters must describe an object")
    properties = {name: {"type": "string"} for name in in_url} | schema.get("properties", {})
    if "method" in properties:
        raise DefinitionError(f"{owner}: the server drops an argument named 'method'; rename it")
    required = list(dict.fromkeys([*in_url, *schema.get("required", ())]))
    return schema | {"properties": properties, "required": required}
