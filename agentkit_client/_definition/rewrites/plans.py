"""The plan-execute strategy."""

from typing import TYPE_CHECKING, Any

import msgspec

from agentkit_client import _codec
from agentkit_client._definition.agent import Agent
from agentkit_client._definition.escaping import literal
from agentkit_client._definition.helpers.base import SHARED
from agentkit_client._definition.helpers.planning import FallbackGuard, PlanChecker, PlanValue
from agentkit_client._definition.plan import PlannerDocument
from agentkit_client._definition.plan_values import APPROVAL_TOOL
from agentkit_client._definition.rewrites.shapes import pipeline
from agentkit_client._definition.rewrites.tools import tool_configs
from agentkit_client._definition.server_tools import wire_headers
from agentkit_client._definition.web_tools import checked_url
from agentkit_client.wire import AgentConfig, ToolConfig

if TYPE_CHECKING:
    from agentkit_client._definition.compiler import Compiler

# Given no timeout, the server ends a plan after ten minutes, even while it waits for a person.
_NO_TIMEOUT = 365 * 24 * 3600
_RESERVED = "Reserved for the runtime. Never put it in a plan."


def plan_execute(compiler: "Compiler", team: Agent[Any]) -> AgentConfig:
    tools = [_with_plain_schema(tool) for tool in tool_configs(compiler, team)]
    planner = _checked_planner(compiler, team, tools)
    fallback = _fallback(compiler, team, team.fallback) if team.fallback else None
    value = compiler.serve(PlanValue(SHARED))
    ours = [ToolConfig(name=value, description=_RESERVED, tool_type="worker")]
    if any(tool.approval_required for tool in tools):
        ours.append(ToolConfig(name=APPROVAL_TOOL, description=_RESERVED, tool_type="human"))
    return AgentConfig(
        name=team.name,
        model=team.model,
        strategy=team.strategy,
        tools=[*tools, *ours],
        planner=planner,
        fallback=fallback,
        # Never run from here, but only here does the server look for their tools and secrets.
        agents=[planner, fallback] if fallback else [planner],
        planner_context=[_note(team, item) for item in team.planner_context],
        timeout_seconds=_NO_TIMEOUT,
    )


def _checked_planner(
    compiler: "Compiler", team: Agent[Any], tools: list[ToolConfig]
) -> AgentConfig:
    """The server would run a model's plan without approvals, and ignore ours without a planner."""
    checker = PlanChecker(team.name, _codec.to_text(tools), team.fallback is not None)
    step = compiler.step(team.name, checker)
    return (
        pipeline(team.planner.name, compiler.config(team.planner), step) if team.planner else step
    )


def _fallback(compiler: "Compiler", team: Agent[Any], fallback: Agent[Any]) -> AgentConfig:
    """To the server a rejection is one more failure, which a fallback would work around."""
    config = compiler.config(fallback)
    if not any(tool.approval_required for tool in team._tools):
        return config
    return pipeline(fallback.name, compiler.step(fallback.name, FallbackGuard(SHARED)), config)


def _with_plain_schema(tool: ToolConfig) -> ToolConfig:
    """The server refuses `anyOf` and `$ref` here, and shows a planner only the top-level types.

    So the whole schema moves into the descriptions. The tool's worker checks the arguments.
    """
    schema = tool.input_schema or {}
    properties = {}
    for name, each in schema.get("properties", {}).items():
        kind = each.get("type")
        is_simple = each.keys() == {"type"} and isinstance(kind, str)
        properties[name] = {"type": kind if isinstance(kind, str) else "value"}
        if not is_simple:
            properties[name]["description"] = _codec.to_text(each)
    return msgspec.structs.replace(
        tool,
        description=f"{tool.description} JSON Schema of its args: {_codec.to_text(schema)}",
        input_schema={"type": "object", "properties": properties},
        output_schema=None,
    )


def _note(team: Agent[Any], item: str | PlannerDocument) -> dict[str, Any]:
    if isinstance(item, str):
        return {"text": literal(item)}
    owner = f"the planner_context of agent {team.name!r}"
    return {
        "url": checked_url(item.url, owner),
        "headers": wire_headers(item.headers, owner),
        "required": item.required,
        "maxBytes": item.max_bytes,
    }
