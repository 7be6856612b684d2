"""ADK's agents: those with a model, and the sequential and parallel teams."""

import re
from collections.abc import Iterator
from typing import Any

from agentkit_client._bridges.adk.tools import translate_tool
from agentkit_client._bridges.naming import agent_name
from agentkit_client._bridges.translation import (
    cannot_carry,
    is_instance,
    own_client,
    refuse_the_rest,
    server_model,
    swarm,
)
from agentkit_client._definition.agent import Agent
from agentkit_client._definition.strategy import Strategy
from agentkit_client._extras import needs_extra

with needs_extra("adk"):
    from google.adk.agents import LlmAgent, ParallelAgent, SequentialAgent
    from google.adk.models import Gemini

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
        tools=[translate_tool(t, owner, lambda a: translate(a, model)) for t in source.tools],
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
