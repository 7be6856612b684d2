"""An `Agent` to wire form, plus the workers that it needs. No I/O."""

import math
from typing import Any, cast

import msgspec

from agentkit_client import _codec
from agentkit_client._definition import names
from agentkit_client._definition.agent import Agent, Strategy
from agentkit_client._definition.blueprint import Blueprint, by_name
from agentkit_client._definition.escaping import literal
from agentkit_client._definition.tool import Tool
from agentkit_client._definition.tool_worker import ToolWorker
from agentkit_client.wire import AgentConfig, AgentRequest, GuardrailConfig, ToolConfig


def compile_agent(
    agent: Agent[Any], *, model: str | None = None, timeout: float | None = None
) -> Blueprint:
    """The blueprint of `agent`, with any overrides for one start.

    A start replaces the deployed definition of its name, so overrides go under an alias.
    """
    name = agent.name
    if model is not None or timeout is not None:
        name = names.alias(name, "custom")
        agent = _with_model(agent, model) if model else agent
        agent = agent.replace(timeout=timeout or agent.timeout)
    tools = [tool for member in agent._walk() for tool in _tools(member)]
    return Blueprint(
        name=name,
        request=AgentRequest(agent_config=msgspec.structs.replace(_config(agent), name=name)),
        workers=by_name(ToolWorker(tool) for tool in tools),
        stateful=any(each.stateful for each in agent._walk()) or any(t.stateful for t in tools),
        output_type=agent.output_type,
    )


def _with_model(agent: Agent[Any], model: str) -> Agent[Any]:
    return agent.replace(model=model, agents=[_with_model(each, model) for each in agent.agents])


def _tools(agent: Agent[Any]) -> tuple[Tool[..., Any], ...]:
    return cast("tuple[Tool[..., Any], ...]", agent.tools)


def _config(agent: Agent[Any]) -> AgentConfig:
    if agent.tools and agent.agents and agent.strategy is not Strategy.HANDOFF:
        raise agent._error(f"a {agent.strategy} team calls no tools: give them to a member")
    config = AgentConfig(
        name=agent.name,
        description=literal(agent.description),
        model=agent.model,
        instructions=literal(agent.instructions),
        tools=[_tool_config(tool) for tool in _tools(agent)],
        agents=[_config(member) for member in agent.agents],
        strategy=agent.strategy if agent.agents else None,
        synthesize=agent.synthesize if agent.agents else None,
        output_type=_output_type(agent),
        max_turns=agent.max_turns,
        max_tokens=agent.max_tokens,
        temperature=agent.temperature,
        timeout_seconds=None if agent.timeout is None else math.ceil(agent.timeout),
    )
    return _enforce_timeout(config)


def _tool_config(tool: Tool[..., Any]) -> ToolConfig:
    return ToolConfig(
        name=tool.name,
        description=literal(tool.description),
        input_schema=literal(tool.signature.schema),
        tool_type="worker",
        approval_required=tool.approval_required,
        stateful=tool.stateful,
        config={"credentials": list(tool.credentials)} if tool.credentials else None,
    )


def _output_type(agent: Agent[Any]) -> dict[str, Any] | None:
    if agent.output_type in (None, str):
        return None
    try:
        schema = _codec.schema_of(agent.output_type)
    except (TypeError, NameError) as error:
        raise agent._error(f"its output_type has no JSON form: {error}") from error
    return {"schema": literal(schema), "className": schema.get("title", "Output")}


def _enforce_timeout(config: AgentConfig) -> AgentConfig:
    """The server ignores the timeout of a bare agent; a guardrail that never fires is enough."""
    if not config.timeout_seconds or config.tools or config.agents or config.guardrails:
        return config
    idle = GuardrailConfig(
        name=names.helper(config.name, "timeout"),
        guardrail_type="regex",
        patterns=["(?!)"],
        on_fail="raise",
    )
    return msgspec.structs.replace(config, guardrails=[idle])
