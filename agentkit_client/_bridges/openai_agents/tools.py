"""The SDK's tools."""

import inspect
from collections.abc import Callable
from typing import Any

from agentkit_client import _codec
from agentkit_client._bridges.openai_agents import internals
from agentkit_client._bridges.translation import (
    LibraryCall,
    LibraryRule,
    cannot_carry,
    refuse_the_rest,
)
from agentkit_client._definition.agent import Agent
from agentkit_client._definition.context import ToolContext
from agentkit_client._definition.server_tools import ServerTool, ServerToolOptions
from agentkit_client._definition.tool import Tool
from agentkit_client._extras import needs_extra

with needs_extra("openai"):
    import agents
    import agents.tool_context

_CARRIED = {
    "name",
    "description",
    "params_json_schema",
    "strict_json_schema",
    "output_json_schema",
    "on_invoke_tool",
    "needs_approval",
    "timeout_seconds",
}
_AS_TOOL_OPTIONS = dict.fromkeys(
    (
        "custom_output_extractor",
        "on_stream",
        "run_config",
        "hooks",
        "previous_response_id",
        "conversation_id",
        "session",
        "input_builder",
    )
)


def translate_tool(
    tool: Any, agent: str, translate_agent: Callable[[Any], Agent[Any]]
) -> Tool[..., Any] | ServerTool:
    if not isinstance(tool, agents.FunctionTool):
        raise cannot_carry(agent, f"the tool {type(tool).__name__}", "use a function tool")
    owner = f"{agent}, tool {tool.name!r}"
    inner = internals.agent_behind(tool)
    carried = _CARRIED if inner is None else _CARRIED - {"timeout_seconds"}
    refuse_the_rest(owner, vars(tool), internals.public_defaults(tool), carried)
    options: ServerToolOptions = {
        "name": tool.name,
        "description": tool.description or tool.name,
        "approval_required": bool(tool.needs_approval),
    }
    if inner is not None:
        if callable(tool.needs_approval):
            raise cannot_carry(owner, "needs_approval as a function", "set it to True")
        return _limited(translate_agent(inner), tool, owner).as_tool(**options)
    function = getattr(tool, "__wrapped__", None)
    blocking = inspect.isroutine(function) and not inspect.iscoroutinefunction(function)
    own: dict[str, Any] = {"timeout": tool.timeout_seconds} if tool.timeout_seconds else {}
    if callable(tool.needs_approval):
        own["approval_required"] = LibraryRule(_needs_approval, tool)
    return Tool.from_schema(
        LibraryCall(_invoke, tool, blocking=blocking),
        tool.params_json_schema,
        with_context=True,
        **{**options, **own},
    )


def _limited(inner: Agent[Any], tool: Any, owner: str) -> Agent[Any]:
    given = internals.as_tool_arguments(tool, owner)
    refuse_the_rest(owner, given, _AS_TOOL_OPTIONS, ())
    if list(tool.params_json_schema["properties"]) != ["input"]:
        raise cannot_carry(owner, "parameters", "an agent tool takes one text")
    return inner.replace(max_turns=given["max_turns"]) if given["max_turns"] else inner


async def _needs_approval(tool: Any, arguments: dict[str, Any], context: ToolContext) -> bool:
    theirs = agents.RunContextWrapper(context.state)
    return await internals.needs_approval(tool, theirs, _codec.to_text(arguments), context.call_id)


async def _invoke(tool: Any, arguments: dict[str, Any], context: ToolContext) -> Any:
    text = _codec.to_text(arguments)
    theirs = agents.tool_context.ToolContext(
        context.state, tool_name=tool.name, tool_call_id=context.call_id, tool_arguments=text
    )
    return await tool.on_invoke_tool(theirs, text)
