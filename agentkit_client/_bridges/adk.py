"""Agents of google-adk and their tools, as native definitions."""

import inspect
import re
from collections.abc import Iterator
from typing import Any

from agentkit_client._bridges.naming import agent_name
from agentkit_client._bridges.translation import (
    LibraryCall,
    LibraryRule,
    cannot_carry,
    is_instance,
    own_client,
    refuse_the_rest,
    server_model,
    swarm,
)
from agentkit_client._definition.agent import Agent
from agentkit_client._definition.context import ToolContext
from agentkit_client._definition.parameters import annotated_part
from agentkit_client._definition.server_tools import ServerTool
from agentkit_client._definition.strategy import Strategy
from agentkit_client._definition.tool import Tool
from agentkit_client._extras import needs_extra
from agentkit_client.errors import UnsupportedError

with needs_extra("adk"):
    from google.adk import tools as adk_tools
    from google.adk.agents import BaseAgent, LlmAgent, ParallelAgent, SequentialAgent
    from google.adk.agents.invocation_context import InvocationContext
    from google.adk.models import Gemini
    from google.adk.sessions import InMemorySessionService, Session
    from google.adk.tools.tool_confirmation import ToolConfirmation

_TEAMS = {SequentialAgent: Strategy.SEQUENTIAL, ParallelAgent: Strategy.PARALLEL}
_STRUCTURE = {"name", "description", "parent_agent", "sub_agents"}
_CARRIED = _STRUCTURE | {
    "model",
    "instruction",
    "global_instruction",
    "static_instruction",
    "tools",
    "generate_content_config",
    "output_schema",
    "mode",
    "disallow_transfer_to_parent",
    "disallow_transfer_to_peers",
}
_PLACEHOLDER = re.compile(r"(?<![$\\{])\{+\s*(artifact\.[^{}]+|(\w+:)?[^\W\d]\w*)\??\s*\}+")


def translate(root: Any, model: str | None) -> Agent[Any]:
    """`root` and its sub-agents. `model` replaces each one's own."""
    if type(root) in _TEAMS:
        return _team(root, model)
    if type(root) is not LlmAgent:
        advice = "only LlmAgent, SequentialAgent and ParallelAgent can"
        raise cannot_carry(_label(root), f"the class {type(root).__name__}", advice)
    members, transfers = [], {}
    for each in _within_reach(root):
        members.append(_alone(each, model) if type(each) is LlmAgent else translate(each, model))
        transfers[members[-1].name] = [agent_name(to.name) for to in _targets(each, root)]
    return swarm(members, transfers)


def _team(source: Any, model: str | None) -> Agent[Any]:
    _refuse_other_fields(_label(source), source, _STRUCTURE)
    members = [translate(each, model) for each in source.sub_agents]
    strategy = _TEAMS[type(source)]
    is_pipeline = bool(members) and strategy is Strategy.SEQUENTIAL
    return Agent(
        name=agent_name(source.name),
        description=source.description or None,
        agents=members,
        strategy=strategy,
        synthesize=False,
        output_type=members[-1].output_type if is_pipeline else None,
    )


def _alone(source: Any, model: str | None) -> Agent[Any]:
    owner, settings = _label(source), source.generate_content_config
    _refuse_other_fields(owner, source, _CARRIED)
    if source.mode not in (None, "chat"):
        raise cannot_carry(owner, f"mode={source.mode!r}", "wrap the agent in an AgentTool")
    if settings is not None:
        carried = {"temperature", "max_output_tokens"}
        _refuse_other_fields(f"{owner}, generate_content_config", settings, carried)
    return Agent(
        name=agent_name(source.name),
        description=source.description or None,
        model=model or _model(source),
        instructions=_instructions(source),
        tools=[_tool(tool, owner, model) for tool in source.tools],
        output_type=source.output_schema,
        temperature=settings and settings.temperature,
        max_tokens=settings and settings.max_output_tokens,
    )


def _label(source: Any) -> str:
    return f"ADK agent {source.name!r}"


def _refuse_other_fields(owner: str, source: Any, carried: set[str]) -> None:
    defaults = {name: field.default for name, field in type(source).model_fields.items()}
    refuse_the_rest(owner, dict(source), defaults, carried)


def _within_reach(source: Any) -> Iterator[Any]:
    """Those that a transfer can reach. A sequential or parallel team counts as one."""
    yield source
    if type(source) is LlmAgent:
        for child in source.sub_agents:
            yield from _within_reach(child)


def _targets(source: Any, root: Any) -> list[Any]:
    if type(source) is not LlmAgent:
        return []
    targets = list(source.sub_agents)
    if source is not root and not source.disallow_transfer_to_parent:
        targets.append(source.parent_agent)
    if source is not root and not source.disallow_transfer_to_peers:
        targets += [peer for peer in source.parent_agent.sub_agents if peer is not source]
    return targets


def _model(source: Any) -> str:
    holder = source
    while holder is not None and not getattr(holder, "model", None):
        holder = holder.parent_agent
    model = source.canonical_model if holder is None else holder.model
    if isinstance(model, str):
        return server_model(model, "anthropic" if model.startswith("claude") else "gemini")
    if type(model) is Gemini:
        _refuse_other_fields(f"{_label(source)}, model", model, {"model"})
        return server_model(model.model, "gemini")
    if is_instance(model, "google.adk.models.lite_llm", "LiteLlm") and not model._additional_args:
        return server_model(model.model, "openai")
    raise own_client(_label(source), model)


def _instructions(source: Any) -> str | None:
    parts = {
        "global_instruction": getattr(source.root_agent, "global_instruction", None),
        "static_instruction": source.static_instruction,
        "instruction": source.instruction,
    }
    for field, text in parts.items():
        if not isinstance(text, str | None):
            raise cannot_carry(_label(source), f"{field} that is not text", "make it a str")
        if field != "static_instruction" and (found := _PLACEHOLDER.search(text or "")):
            advice = "there is no session state, but each step sees the answer of the one before"
            raise cannot_carry(_label(source), f"{found[0]} in its {field}", advice)
    return "\n\n".join(filter(None, parts.values())) or None


def _tool(given: Any, agent: str, model: str | None) -> Tool[..., Any] | ServerTool:
    if type(given) is adk_tools.AgentTool:
        if given.skip_summarization:
            raise cannot_carry(f"{agent}, tool {given.name!r}", "skip_summarization")
        return translate(given.agent, model).as_tool(name=given.name)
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
