"""A `ServerTool`'s settings as the server takes them, and what it cannot honour among them."""

import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

from agentkit_client._definition.plan import PlannerDocument
from agentkit_client._definition.server_tools import Secret, ServerTool
from agentkit_client._definition.web_tools import PLACEHOLDER, WITHOUT_BODY, Service
from agentkit_client.errors import DefinitionError

_DEFAULT_MAX_TOOLS = 32
_ONLY_IN_A_WORKER = ("base_url", "only", "prefix", "max_bytes", "allow_slashes")


def server_settings(tool: ServerTool) -> dict[str, Any]:
    """Raises `DefinitionError` for a tool that the server would not run as it is defined."""
    _refuse(f"tool {tool.name!r}", _objections(tool))
    if not tool.is_web:
        return tool.settings
    service = Service.of(tool)
    headers = _headers(service)
    if tool.is_toolset:
        url_key = "url" if tool.kind == "api" else "server_url"
        max_tools = _DEFAULT_MAX_TOOLS if service.max_tools is None else service.max_tools
        return {url_key: service.url, "headers": headers, "max_tools": max_tools}
    settings: dict[str, Any] = {"method": service.method, "headers": headers}
    # The server escapes the URL, even if that was done before.
    settings["url"], brace, rest = unquote(service.url).partition("{")
    if brace:
        settings["pathTemplate"] = brace + rest
    if service.method in WITHOUT_BODY:  # or it would repeat the path's arguments in the query
        in_url = PLACEHOLDER.findall(service.url)
        settings["queryParams"] = [name for name in _arguments(tool) if name not in in_url]
    return settings


def document_settings(document: PlannerDocument, owner: str) -> dict[str, Any]:
    service = Service.checked(owner, document.url, document.headers)
    _refuse(owner, _evaluated(service))
    limits = {"required": document.required, "maxBytes": document.max_bytes}
    return {"url": service.url, "headers": _headers(service), **limits}


def _refuse(owner: str, objections: Iterator[str]) -> None:
    for objection in objections:
        raise DefinitionError(f"{owner}: {objection}. Without on_server=True, a worker honours it")


def _objections(tool: ServerTool) -> Iterator[str]:
    options = [name for name in tool.rules if name not in ("approval_required", "guardrails")]
    if tool.is_web:
        options += [name for name in _ONLY_IN_A_WORKER if name in tool.settings]
    if tool.per_tool:
        options.append("per_tool")
    if tool.is_toolset and tool.approval_required:
        options.append("approval_required")
    if options:
        yield f"the server would ignore its {', '.join(options)}"
    if callable(tool.rules.get("approval_required")):
        yield "the server runs it, so approval_required must be True or False"
    for each in tool.guardrails:
        if each.on_fail in ("retry", "fix"):
            yield (
                f"the server would run a call that guardrail {each.name!r} refused with "
                f"on_fail={each.on_fail!r}"
            )
    if tool.is_web:
        yield from _evaluated(Service.of(tool))
    # The server evaluates these twice, or once in a plan, so no one escape is right.
    elif "${" in str(tool.settings) or (tool.kind == "human" and "${" in tool.description):
        yield "the server would evaluate the '${' in its settings"
    if tool.kind == "http":
        if "method" in _arguments(tool):
            yield "the server drops an argument named 'method'"
        for escape in re.findall(r"%[0-9A-Fa-f]{2}", tool.settings["url"]):
            if unquote(escape) in "/?#&=+{}":
                yield f"the server cannot send {escape}"


def _evaluated(service: Service) -> Iterator[str]:
    if "${" in unquote(service.url):
        yield "the server would evaluate the '${' in its url"
    for name, value in service.headers.items():
        if re.search(r"[$#]\{", value.prefix if isinstance(value, Secret) else value):
            yield f"header {name!r} cannot hold '${{' or '#{{'; for a secret, pass Secret(name)"


def _headers(service: Service) -> dict[str, str]:
    return {
        name: f"{value.prefix}${{{value.name}}}" if isinstance(value, Secret) else value
        for name, value in service.headers.items()
    }


def _arguments(tool: ServerTool) -> list[str]:
    return list((tool.schema or {}).get("properties", ()))
