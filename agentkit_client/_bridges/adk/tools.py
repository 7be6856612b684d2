"""ADK's tools."""

import inspect
from collections.abc import Callable
from typing import Any

from agentkit_client._bridges.translation import LibraryCall, LibraryRule, cannot_carry
from agentkit_client._definition.agent import Agent
from agentkit_client._definition.context import ToolContext
from agentkit_client._definition.parameters import annotated_part
from agentkit_client._definition.server_tools import ServerTool
from agentkit_client._definition.tool import Tool
from agentkit_client._extras import needs_extra
from agentkit_client.errors import UnsupportedError

with needs_extra("adk"):
    from google.adk import tools as adk_tools
    from google.adk.agents import BaseAgent
    from google.adk.agents.invocation_context import InvocationContext
    from google.adk.sessions import InMemorySessionService, Session
    from google.adk.tools.tool_confirmation import ToolConfirmation


def translate_tool(
    given: Any, agent: str, translate_agent: Callable[[Any], Agent[Any]]
) -> Tool[..., Any] | ServerTool:
    if type(given) is adk_tools.AgentTool:
        if given.skip_summarization:
            raise cannot_carry(f"{agent}, tool {given.name!r}", "skip_summarization")
        return translate_agent(given.agent).as_tool(name=given.name)
    tool = _as_adk_tool(given)
    # A subclass, such as LongRunningFunctionTool, relies on ADK's own loop.
    if type(tool) is not adk_tools.FunctionTool:
        raise cannot_carry(agent, f"the tool {type(tool).__name__}", "use a function")
    owner, function = f"{agent}, tool {tool.name!r}", annotated_part(tool.func)
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise cannot_carry(owner, "a generator", "return a value")
    asks = tool._require_confirmation  # ADK has no public way to read this, or the declaration
    rule = LibraryRule(_needs_confirmation, (tool.func, asks)) if callable(asks) else None
    blocking = not inspect.iscoroutinefunction(function)
    return Tool.from_schema(
        LibraryCall(_invoke, (tool.func, bool(asks) and not rule), blocking),
        _schema(tool._get_declaration()),
        with_context=True,
        name=tool.name,
        description=tool.description or tool.name,
        approval_required=rule or bool(asks),
    )


def _as_adk_tool(given: Any) -> Any:
    if isinstance(given, Tool):  # ours, whose approval and guardrails ADK would not see
        raise cannot_carry(f"tool {given.name!r}", "@tool inside an ADK agent", "use FunctionTool")
    is_function = callable(given) and not isinstance(given, adk_tools.BaseTool)
    return adk_tools.FunctionTool(given) if is_function else given


def _schema(declaration: Any) -> dict[str, Any]:
    """ADK declares parameters in JSON Schema or in Gemini's dialect, by a feature flag."""
    if declaration.parameters is None:
        return declaration.parameters_json_schema or {}
    schema = declaration.parameters.json_schema
    return dict(schema.model_dump(mode="json", by_alias=True, exclude_none=True))


async def _needs_confirmation(given: Any, arguments: dict[str, Any], context: ToolContext) -> Any:
    function, asks = given
    tool = adk_tools.FunctionTool(function, require_confirmation=asks)
    return await tool.check_require_confirmation(arguments, _their_context(context, False))


async def _invoke(given: tuple[Any, bool], arguments: dict[str, Any], context: ToolContext) -> Any:
    # The server sends the call of a tool that always asks only once a person has approved it.
    function, always_asks = given
    theirs = _their_context(context, always_asks or context.approved_by is not None)
    result = await adk_tools.FunctionTool(function).run_async(args=arguments, tool_context=theirs)
    for action, value in theirs.actions:
        if value and action != "state_delta":
            raise UnsupportedError(f"the tool asked for {action}, which only ADK's runner can do")
    context.state.update(theirs.actions.state_delta)
    return result


def _their_context(context: ToolContext, confirmed: bool) -> Any:
    run = context.execution_id
    invocation = InvocationContext(
        invocation_id=run,
        agent=BaseAgent(name="agent"),
        session=Session(id=run, app_name="conductor", user_id=run, state=context.state),
        session_service=InMemorySessionService(),
    )
    confirmation = ToolConfirmation(confirmed=True) if confirmed else None
    return adk_tools.ToolContext(
        invocation, function_call_id=context.call_id, tool_confirmation=confirmation
    )
