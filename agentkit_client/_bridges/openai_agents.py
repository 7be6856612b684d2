"""Agents of the OpenAI Agents SDK, with their tools and handoffs, as native definitions."""

import dataclasses
import inspect
from collections.abc import Callable, Mapping
from functools import partial
from types import MethodType
from typing import Any

from agentkit_client import _codec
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
from agentkit_client._definition.guardrails import Guardrail, GuardrailResult, Position, guardrail
from agentkit_client._definition.server_tools import ServerTool, ServerToolOptions
from agentkit_client._definition.tool import Tool
from agentkit_client._extras import needs_extra

with needs_extra("openai"):
    import agents
    import agents.tool_context
    from agents.models import get_default_model, get_default_model_settings
    from pydantic import TypeAdapter

_CARRIED = {
    "name",
    "handoff_description",
    "instructions",
    "model",
    "model_settings",
    "tools",
    "handoffs",
    "input_guardrails",
    "output_guardrails",
    "output_type",
}
_CARRIED_SETTINGS = {"temperature", "max_tokens", "reasoning", "include_usage"}
_NO_EFFECT_ALONE = {"mcp_config", "reset_tool_choice"}
_HANDOFF_BASICS = {"input_json_schema", "on_invoke_handoff", "agent_name", "strict_json_schema"}
_CARRIED_OF_TOOLS = {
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


def translate(root: Any, model: str | None, callers: tuple[int, ...] = ()) -> Agent[Any]:
    """`root` and all that it can hand off to. `model` replaces each one's own."""
    if id(root) in callers:
        raise cannot_carry(_label(root), "being its own tool", "break the cycle")
    nested = partial(translate, model=model, callers=(*callers, id(root)))
    reachable, transfers = [root], {}
    for source in reachable:  # which grows as it is read
        targets = [_target(source, each) for each in source.handoffs if _is_enabled(each)]
        transfers[agent_name(source.name)] = [agent_name(target.name) for target in targets]
        for target in targets:
            if not any(target is known for known in reachable):
                reachable.append(target)
    team = swarm([_alone(each, model, nested) for each in reachable], transfers)
    # As in the SDK, only the agent that starts has its input checked.
    checks = [_guardrail(root, each, "input") for each in root.input_guardrails]
    return team.replace(guardrails=[*checks, *team.guardrails])


def _alone(source: Any, model: str | None, nested: Callable[[Any], Agent[Any]]) -> Agent[Any]:
    owner = _label(source)
    defaults = _public_defaults(source)
    refuse_the_rest(owner, vars(source), defaults, _CARRIED | _NO_EFFECT_ALONE)
    if source.handoffs and source.output_guardrails and _output_type(source) not in (None, str):
        advice = "it would also get the note of each handoff, which is text"
        raise cannot_carry(owner, "a typed output guardrail beside handoffs", advice)
    return Agent(
        name=agent_name(source.name),
        description=source.handoff_description,
        model=model or _model(source),
        instructions=_instructions(source),
        tools=[_tool(tool, owner, nested) for tool in source.tools if _is_enabled(tool)],
        guardrails=[_guardrail(source, each, "output") for each in source.output_guardrails],
        output_type=_output_type(source),
        **_settings(source),
    )


def _settings(source: Any) -> dict[str, Any]:
    """Those that the user chose. The SDK fills in others by itself for some models."""
    owner, settings = f"{_label(source)}, model_settings", source.model_settings
    implied = get_default_model_settings(source.model if isinstance(source.model, str) else None)
    defaults = {field: getattr(implied, field) for field in _public_defaults(implied)}
    refuse_the_rest(owner, vars(settings), defaults, _CARRIED_SETTINGS)
    reasoning = {} if settings.reasoning == implied.reasoning else dict(settings.reasoning or ())
    refuse_the_rest(f"{owner}, reasoning", reasoning, dict.fromkeys(reasoning), {"effort"})
    return {
        "temperature": settings.temperature,
        "max_tokens": settings.max_tokens,
        "reasoning_effort": reasoning.get("effort"),
    }


def _label(source: Any) -> str:
    return f"OpenAI agent {source.name!r}"


def _is_enabled(part: Any) -> bool:
    return getattr(part, "is_enabled", True) is not False


def _target(source: Any, handoff: Any) -> Any:
    if isinstance(handoff, agents.Agent):
        return handoff
    owner = f"{_label(source)}, handoff to {handoff.agent_name!r}"
    [invoke] = getattr(handoff.on_invoke_handoff, "args", [None])
    given = _enclosed(invoke, "on_handoff", owner)  # what `handoff()` was called with
    if given["on_handoff"] is not None:
        raise cannot_carry(owner, "on_handoff")
    plain = vars(agents.handoff(given["agent"]))
    defaults = {field: plain[field] for field in _public_defaults(handoff)}
    refuse_the_rest(owner, vars(handoff), defaults, _HANDOFF_BASICS)
    return given["agent"]


def _model(source: Any) -> str:
    model = source.model or get_default_model()
    if isinstance(model, str):
        return server_model(model.removeprefix("litellm/"), "openai")
    is_litellm = is_instance(model, "agents.extensions.models.litellm_model", "LitellmModel")
    if is_litellm and not (model.base_url or model.api_key):
        return server_model(model.model, "openai")
    raise own_client(_label(source), model)


def _instructions(source: Any) -> Any:
    is_function = callable(source.instructions)
    return MethodType(_system_prompt, source) if is_function else source.instructions


def _output_type(source: Any) -> Any:
    if isinstance(source.output_type, agents.AgentOutputSchema):
        return source.output_type.output_type
    if isinstance(source.output_type, agents.AgentOutputSchemaBase):
        raise cannot_carry(_label(source), "a custom output schema", "give output_type a type")
    return source.output_type


def _guardrail(source: Any, theirs: Any, position: Position) -> Guardrail:
    check = MethodType(MethodType(_check, source), theirs)
    return guardrail(check, name=theirs.get_name(), position=position)


def _tool(
    tool: Any, agent: str, translate_agent: Callable[[Any], Agent[Any]]
) -> Tool[..., Any] | ServerTool:
    if not isinstance(tool, agents.FunctionTool):
        raise cannot_carry(agent, f"the tool {type(tool).__name__}", "use a function tool")
    owner = f"{agent}, tool {tool.name!r}"
    inner = tool._agent_instance  # if `Agent.as_tool()` made it
    carried = _CARRIED_OF_TOOLS if inner is None else _CARRIED_OF_TOOLS - {"timeout_seconds"}
    refuse_the_rest(owner, vars(tool), _public_defaults(tool), carried)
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
    invoke = getattr(tool.on_invoke_tool, "_invoke_tool_impl", None)
    found = _enclosed(invoke, "custom_output_extractor", owner)  # what `as_tool()` was called with
    given = {**found, "run_config": tool._resolve_agent_tool_run_config(None)}
    refuse_the_rest(owner, given, _AS_TOOL_OPTIONS, ())
    if list(tool.params_json_schema["properties"]) != ["input"]:
        raise cannot_carry(owner, "parameters", "an agent tool takes one text")
    return inner.replace(max_turns=given["max_turns"]) if given["max_turns"] else inner


async def _needs_approval(tool: Any, arguments: dict[str, Any], context: ToolContext) -> bool:
    """The SDK's own verdict. It asks a person where validation would change the arguments."""
    from agents.util._approvals import evaluate_function_tool_approval

    theirs, text = agents.RunContextWrapper(context.state), _codec.to_text(arguments)
    verdict = await evaluate_function_tool_approval(tool, theirs, text, context.call_id)
    return bool(verdict.outcome != "invoke")


async def _invoke(tool: Any, arguments: dict[str, Any], context: ToolContext) -> Any:
    text = _codec.to_text(arguments)
    theirs = agents.tool_context.ToolContext(
        context.state, tool_name=tool.name, tool_call_id=context.call_id, tool_arguments=text
    )
    return await tool.on_invoke_tool(theirs, text)


def _public_defaults(instance: Any) -> dict[str, Any]:
    """Of a dataclass. A field that a factory fills counts as empty by default."""
    return {
        field.name: None if field.default is dataclasses.MISSING else field.default
        for field in dataclasses.fields(instance)
        if not field.name.startswith("_")
    }


def _enclosed(function: Any, expected: str, owner: str) -> Mapping[str, Any]:
    """The SDK has no public way to read these. What cannot be seen into might hide a check."""
    if inspect.isfunction(function := inspect.unwrap(function)):
        variables = inspect.getclosurevars(function).nonlocals
        if expected in variables:
            return variables
    raise cannot_carry(owner, "a custom invocation", "use the agent itself")


# These two are bound as methods, because closures would make unequal workers of an agent that is
# met twice. Their names go into the workers' names, so they can never change.


async def _system_prompt(source: Any, prompt: str) -> str:
    return await source.get_system_prompt(agents.RunContextWrapper(None)) or ""


async def _check(source: Any, theirs: Any, text: str) -> GuardrailResult:
    context, output_type = agents.RunContextWrapper(None), _output_type(source)
    if isinstance(theirs, agents.InputGuardrail):
        verdict = await theirs.run(source, text, context)
    else:
        answer = (
            text if output_type in (None, str) else TypeAdapter(output_type).validate_json(text)
        )
        verdict = await theirs.run(context, source, answer)
    return GuardrailResult(not verdict.output.tripwire_triggered, "its tripwire was triggered")
