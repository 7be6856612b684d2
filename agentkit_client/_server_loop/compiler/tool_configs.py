"""An agent's tools in wire form, and what the server cannot honour among their settings."""

import dataclasses
import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

import msgspec

from agentkit_client import _codec
from agentkit_client._definition import names
from agentkit_client._definition.agent import Agent
from agentkit_client._definition.escaping import literal, wire_schema
from agentkit_client._definition.plan import PlannerDocument
from agentkit_client._definition.server_tools import Secret, ServerTool
from agentkit_client._definition.strategy import Strategy
from agentkit_client._definition.structure import tools_of
from agentkit_client._definition.tool import Tool
from agentkit_client._definition.web_tools import PLACEHOLDER, WITHOUT_BODY, Service
from agentkit_client._server_loop.compiler.builder import Builder
from agentkit_client._server_loop.compiler.declarations import first_schema, name_basis
from agentkit_client._server_loop.compiler.guardrails import CallGuard, stage
from agentkit_client._server_loop.compiler.steering import Selector
from agentkit_client._server_loop.compiler.tools import ToolWorker
from agentkit_client.errors import DefinitionError
from agentkit_client.wire import GuardrailConfig, ToolConfig

# In a model's arguments for a tool that it runs itself, the server would fill in its environment.
_NO_EXPRESSIONS = GuardrailConfig(
    name="no_expressions",
    guardrail_type="regex",
    position="output",
    on_fail="raise",
    patterns=["[$][{]"],
    mode="block",
    message="A call's arguments hold a dollar sign and a brace, which the server would evaluate.",
)
_DEFAULT_MAX_TOOLS = 32
_ONLY_IN_A_WORKER = ("base_url", "only", "prefix", "max_bytes", "allow_slashes")


def tool_configs(builder: Builder, agent: Agent[Any]) -> list[ToolConfig]:
    return [
        _function(builder, tool) if isinstance(tool, Tool) else _server_tool(builder, tool)
        for tool in tools_of(agent)
    ]


def guarded_tool_configs(builder: Builder, agent: Agent[Any]) -> list[ToolConfig]:
    """The server shows every tool's guardrails every call, so one of ours sorts them out."""
    configs = tool_configs(builder, agent)
    if any(tool.guardrails for tool in tools_of(agent)):
        toolsets = [t for t in tools_of(agent) if isinstance(t, ServerTool) and t.is_toolset]
        guard = CallGuard(
            agent.name,
            by_tool=tuple((tool.name, tuple(tool.guardrails)) for tool in tools_of(agent)),
            discovered=tuple(each for toolset in toolsets for each in toolset.guardrails),
        )
        configs[0].guardrails = [stage(builder, guard, "human")]
    if builder.on_server and any(each.tool_type != "worker" for each in configs):
        configs[0].guardrails = [_NO_EXPRESSIONS, *(configs[0].guardrails or ())]
    return configs


def _function(builder: Builder, tool: Tool[..., Any]) -> ToolConfig:
    # A tool's list would replace its agent's, so each tool gets both.
    credentials = list(dict.fromkeys([*tool.credentials, *builder.credentials]))
    declared = (
        name_basis(tool)
        if builder.for_name
        else (tool.description, wire_schema(tool.signature.schema))
    )
    return ToolConfig(
        name=builder.serve(ToolWorker(tool)),
        description=literal(declared[0]),
        input_schema=literal(declared[1]),
        output_schema=literal(first_schema(tool.signature.returns) or None),
        tool_type="worker",
        approval_required=tool.approval_required,
        stateful=builder.stateful,
        config={"credentials": credentials} if credentials else None,
    )


def _server_tool(builder: Builder, tool: ServerTool) -> ToolConfig:
    try:
        settings = _settings(tool)
    except DefinitionError:
        if builder.on_server:
            raise
        settings = {}  # no earlier release could have had this tool, so no earlier run needs them
    return ToolConfig(
        name=tool.name,
        description=literal(tool.description or tool.name),
        input_schema=literal(tool.schema),
        tool_type=tool.kind,
        approval_required=tool.approval_required,
        config=_called_agent(builder, tool.agent) if tool.agent else settings,
    )


def _called_agent(builder: Builder, agent: Agent[Any]) -> dict[str, Any]:
    """The server stores it by name and looks it up at each call, so the name follows its content.

    Otherwise it would replace a deployed agent, or another team's tool, of the same name.
    """
    own = dataclasses.replace(builder, workers=[], credentials=())
    config = own.callee(agent)
    # Release 0.2.0 stored another workflow for the same content, which its runs still need.
    salt = "stock" if builder.on_server and not builder.for_name else ""
    config.name = names.alias(agent.name, names.digest(salt + _codec.to_text(config)))
    if config.strategy == Strategy.MANUAL:  # the server names this worker after its team
        own.serve(Selector(config.name))
    builder.workers.extend(own.workers)
    return {
        "agentConfig": msgspec.to_builtins(config),
        "workflowName": config.name,
        "workerNames": sorted({worker.name for worker in own.workers}),  # to share our domain
        "retryCount": 0,  # a second try would repeat the calls of the first
    }


def _settings(tool: ServerTool) -> dict[str, Any]:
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
