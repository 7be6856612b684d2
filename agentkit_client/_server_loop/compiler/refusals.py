"""What the server's own loop would accept and then not carry out."""

from collections.abc import Iterator
from itertools import dropwhile
from typing import Any

from agentkit_client._definition.agent import Agent
from agentkit_client._definition.callbacks import by_position
from agentkit_client._definition.server_tools import ServerTool
from agentkit_client._definition.strategy import Strategy
from agentkit_client._definition.structure import (
    DEFAULT_MAX_TOKENS,
    guardrails_of,
    is_team,
    refusal,
    takes_own_turns,
    tools_of,
    walk,
)
from agentkit_client._definition.termination import MaxMessageTermination
from agentkit_client._definition.tool import Tool

DEFAULT_WAY = "leave out on_server=True, so that the agent runs in a worker"
_MODEL_SETTINGS = ("base_url", "temperature", "reasoning_effort", "thinking_budget_tokens")


def check(agent: Agent[Any]) -> None:
    """Raise `DefinitionError` for the first problem in the agent or any within it."""
    for each in walk(agent):
        for rule in (_values, _thinking, _approvals, _guardrails, _team, _plan):
            for problem in rule(each):
                raise refusal(each, f"the server cannot {problem}: {DEFAULT_WAY}")


def _values(agent: Agent[Any]) -> Iterator[str]:
    if not isinstance(agent.model, str | None):
        yield "call a model that is an object or a function"
    for field in ("budget", "model_timeout"):
        if getattr(agent, field):
            yield f"keep to a {field}"
    if agent.include_contents == "none":
        yield "hide the conversation, as include_contents='none' asks"
    if any(str(key).startswith("_") for key in agent.metadata or ()):
        yield "tell metadata keys that start with '_' from its own flags"


def _thinking(agent: Agent[Any]) -> Iterator[str]:
    budget = agent.thinking_budget_tokens
    if budget and not agent.max_tokens and budget >= DEFAULT_MAX_TOKENS:
        yield f"fit thinking_budget_tokens in its default max_tokens of {DEFAULT_MAX_TOKENS}"
    if str(agent.model).lower().startswith("anthropic/"):
        if agent.reasoning_effort and not budget:
            yield "send reasoning_effort to Anthropic without thinking_budget_tokens"
        if budget and tools_of(agent):
            yield "send Anthropic its thinking back, as thinking_budget_tokens with tools needs"


def _approvals(agent: Agent[Any]) -> Iterator[str]:
    for tool in tools_of(agent):
        if isinstance(tool, Tool) and tool.approval_rule:
            yield f"ask a function whether a call of {tool.name!r} needs approval"
        if isinstance(tool, Tool) and tool.approval_timeout:
            yield f"end a pause after the approval_timeout of {tool.name!r}"


def _guardrails(agent: Agent[Any]) -> Iterator[str]:
    for each in guardrails_of(agent):
        if each.position == "input" and each.on_fail == "fix":
            yield f"change a prompt, as guardrail {each.name!r} with on_fail='fix' would"


def _team(agent: Agent[Any]) -> Iterator[str]:
    if not is_team(agent):
        return
    for position in by_position(agent.callbacks) if agent.callbacks else ():
        if takes_own_turns(agent) or position.endswith("_agent"):
            yield f"call the {position} callback of a team"
    is_counted = isinstance(agent.termination, MaxMessageTermination | None)
    if takes_own_turns(agent) and (agent.stop_when or not is_counted):
        yield "end an agent with both tools and agents on more than MaxMessageTermination"
    if agent.strategy is Strategy.HANDOFF and not takes_own_turns(agent):
        for field in _MODEL_SETTINGS:
            if getattr(agent, field) is not None:
                yield f"give a coordinator its {field}"
        if callable(agent.instructions):
            yield "call a coordinator's instructions function"
    after_gate = list(dropwhile(lambda member: member.gate is None, agent.agents))[1:]
    if any(tools_of(each) for member in after_gate for each in walk(member)):
        yield "pass the context on to the tools that follow a gate"


def _plan(agent: Agent[Any]) -> Iterator[str]:
    if agent.strategy is not Strategy.PLAN_EXECUTE:
        return
    if agent.guardrails:
        yield "apply guardrails to a start that brings a plan"
    for tool in tools_of(agent):
        if not isinstance(tool, ServerTool):
            if any(each.on_fail == "human" for each in tool.guardrails):
                yield f"pause a plan for a review of {tool.name!r}"
        elif tool.kind == "http" or tool.is_toolset:
            yield f"make the requests of {tool.name!r} in a plan"
        elif tool.approval_required or tool.guardrails:
            yield f"hold a plan to the approval or guardrails of {tool.name!r}"
