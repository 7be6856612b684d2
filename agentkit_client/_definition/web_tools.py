"""Tools that call another service: HTTP, OpenAPI and MCP."""

import re
from collections.abc import Collection, Mapping
from typing import Any, Self, TypeAlias, Unpack
from urllib.parse import urlsplit

import msgspec

from agentkit_client import _codec
from agentkit_client._definition import names
from agentkit_client._definition.server_tools import Secret, ServerTool
from agentkit_client._definition.tool import ToolOptions, ToolRules
from agentkit_client.errors import DefinitionError

Headers: TypeAlias = Mapping[str, str | Secret]

PLACEHOLDER = re.compile(r"\{([\w.-]+)\}")
WITHOUT_BODY = ("GET", "HEAD", "DELETE", "OPTIONS")
MAX_BYTES = 1_000_000

_TOKEN = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)


class Service(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The `settings` of these tools. Definitions store them, so no field may be renamed."""

    url: str
    headers: dict[str, str | Secret] = {}
    method: str = "GET"
    base_url: str | None = None
    only: tuple[str, ...] | None = None
    prefix: str = ""
    max_tools: int | None = None
    max_bytes: int = MAX_BYTES
    allow_slashes: bool = False

    @classmethod
    def of(cls, tool: ServerTool) -> Self:
        return msgspec.convert(tool.settings, cls)

    @classmethod
    def checked(cls, owner: str, url: str, headers: Headers | None, **fields: Any) -> Self:
        """From what a user gave."""
        service = cls(url=checked_url(url, owner), headers=_headers(headers, owner), **fields)
        if service.max_bytes <= 0:
            raise DefinitionError(f"{owner}: max_bytes must be above zero")
        if not _TOKEN.fullmatch(service.method):
            raise DefinitionError(f"{owner}: {service.method!r} is not an HTTP method")
        return service


def http_tool(
    url: str,
    *,
    method: str = "GET",
    parameters: Any = None,
    headers: Headers | None = None,
    max_bytes: int = MAX_BYTES,
    allow_slashes: bool = False,
    **options: Unpack[ToolOptions],
) -> ServerTool:
    """A tool that is one HTTP request. It takes the options of `@tool`, and needs a `name`.

    Args:
        url: Each `{argument}` in its path or query is filled in by the model.
        parameters: A struct, dataclass or pydantic type, or a JSON Schema. Arguments that are not
            in the URL go in the query of a GET or DELETE, and otherwise in a JSON body.
        max_bytes: The most of a reply that is read. The model is told if there was more.
        allow_slashes: Let an argument in the path hold a slash, which is sent as `%2F`.
    """
    if "name" not in options:
        raise DefinitionError("http_tool needs a name for the model to call it by")
    owner = f"tool {options['name']!r}"
    method = method.strip().upper()
    service = Service.checked(
        owner, url, headers, method=method, max_bytes=max_bytes, allow_slashes=allow_slashes
    )
    schema = _schema(parameters, PLACEHOLDER.findall(service.url), owner)
    return ServerTool.of("http", options, schema=schema, settings=_codec.to_json(service))


def openapi_tools(
    url: str,
    *,
    headers: Headers | None = None,
    base_url: str | None = None,
    only: Collection[str] | None = None,
    prefix: str = "",
    per_tool: Mapping[str, ToolOptions] | None = None,
    max_tools: int | None = None,
    max_bytes: int = MAX_BYTES,
    allow_slashes: bool = False,
    **rules: Unpack[ToolRules],
) -> ServerTool:
    """A tool for each operation of the OpenAPI 3 document at `url`, in JSON or YAML.

    Args:
        headers: Sent with each call, and for the document unless `base_url` names another host.
        base_url: Where the calls go, in place of the document's `servers`.
        only: The operations to take, each as its `operationId` or as `"GET /pets"`, where `*`
            stands for any text. By default all.
        prefix: Put before each name, to tell apart the tools of two services.
        per_tool: Options of `@tool` for the operations that each key names, as in `only`.
        max_tools: More tools than this are an error. On the server, a model picks among them.
        max_bytes: The most of a reply that is read. The model is told if there was more.
        allow_slashes: Let an argument in the path hold a slash, which is sent as `%2F`.
        **rules: Options of `@tool` for all of them, such as `approval_required` or `timeout`.
    """
    base_url = base_url and checked_url(base_url, "the base_url of the api tools")
    settings = {
        "base_url": base_url,
        "max_tools": max_tools,
        "max_bytes": max_bytes,
        "allow_slashes": allow_slashes,
    }
    return _toolset("api", url, headers, only, prefix, per_tool, rules, settings)


def mcp_tools(
    url: str,
    *,
    headers: Headers | None = None,
    only: Collection[str] | None = None,
    prefix: str = "",
    per_tool: Mapping[str, ToolOptions] | None = None,
    max_tools: int | None = None,
    **rules: Unpack[ToolRules],
) -> ServerTool:
    """The tools of the MCP server at `url`, to which the runtime connects when a run needs them.

    It takes the arguments of `openapi_tools`, and needs the `mcp` extra.
    """
    return _toolset("mcp", url, headers, only, prefix, per_tool, rules, {"max_tools": max_tools})


def checked_url(url: str, owner: str) -> str:
    parts = urlsplit(url := str(url).strip())
    if parts.scheme not in ("http", "https") or not parts.netloc:
        raise DefinitionError(f"{owner}: its url must start with http:// or https://")
    if "{" in parts.netloc:
        raise DefinitionError(f"{owner}: a model may not choose the host of its url")
    return url


def _headers(given: Headers | None, owner: str) -> dict[str, str | Secret]:
    headers = {k: v if isinstance(v, Secret) else str(v) for k, v in (given or {}).items()}
    for name, value in headers.items():
        if not _TOKEN.fullmatch(name):
            raise DefinitionError(f"{owner}: {name!r} cannot be the name of a header")
        if re.search("[\r\n]", value.prefix if isinstance(value, Secret) else value):
            raise DefinitionError(f"{owner}: header {name!r} cannot hold a line break")
    return headers


def _toolset(
    kind: str,
    url: str,
    headers: Headers | None,
    only: Collection[str] | None,
    prefix: str,
    per_tool: Mapping[str, ToolOptions] | None,
    rules: ToolRules,
    settings: dict[str, Any],
) -> ServerTool:
    chosen = None if only is None else tuple(sorted(names.many(only)))
    owner = f"the {kind} tools"
    service = Service.checked(owner, url, headers, only=chosen, prefix=prefix, **settings)
    return ServerTool(
        kind=kind,
        name=f"{kind}_{names.digest(service.url + prefix + ' '.join(chosen or ()))}",
        settings=_codec.to_json(service),
        rules=rules,
        per_tool=per_tool or {},
    )


def _schema(parameters: Any, in_url: list[str], owner: str) -> dict[str, Any]:
    try:
        given = parameters or {}
        schema = dict(given) if isinstance(given, Mapping) else _codec.schema_of(given)
    except (TypeError, NameError) as error:
        raise DefinitionError(f"{owner}: its parameters have no JSON form: {error}") from error
    if schema.setdefault("type", "object") != "object":
        raise DefinitionError(f"{owner}: its parameters must describe an object")
    properties = {name: {"type": "string"} for name in in_url} | schema.get("properties", {})
    required = list(dict.fromkeys([*in_url, *schema.get("required", ())]))
    return schema | {"properties": properties, "required": required}
