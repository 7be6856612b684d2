"""Definitions that are wrong, or that the server would accept and then not carry out."""

from collections import Counter
from collections.abc import Iterator

from agentkit_client._definition import names
from agentkit_client._definition.handoffs import OnToolResult
from agentkit_client._definition.server_tools import ServerTool
from agentkit_client._definition.strategy import Strategy
from agentkit_client._definition.structure import (
    Definition,
    guardrails_of,
    is_team,
    refusal,
    staff_of,
    tools_of,
    walk,
)
from agentkit_client._definition.termination import MaxMessageTermination

_ONE_STRATEGY = {
    "router": Strategy.ROUTER,
    "allowed_transitions": Strategy.SWARM,
    "planner": Strategy.PLAN_EXECUTE,
    "planner_context": Strategy.PLAN_EXECUTE,
    "fallback": Strategy.PLAN_EXECUTE,
}
_SAMPLING = ("temperature", "reasoning_effort", "base_url")
_MODEL_SETTINGS = ("instructions", "max_tokens", "callbacks", *_SAMPLING)
_DISCUSSIONS = (Strategy.ROUND_ROBIN, Strategy.RANDOM, Strategy.MANUAL)
_WITHOUT_LOOP = (Strategy.SEQUENTIAL, Strategy.PARALLEL, Strategy.ROUTER, Strategy.PLAN_EXECUTE)


def check(agent: Definition) -> None:
    """Raise for the first problem. Each names a field, and says what to do instead."""
    rules = [_values, _names, _guardrails]
    rules += [_team, _team_model, _swarm, _plan] if is_team(agent) else [_lone_agent]
    for rule in rules:
        for problem in rule(agent):
            raise refusal(agent, problem)


def _given(agent: Definition, *fields: str) -> list[str]:
    return [field for field in fields if getattr(agent, field) not in (None, ())]


def _values(agent: Definition) -> Iterator[str]:
    if agent.model is not None:
        names.check_model(agent.model, f"agent {agent.name!r}")
    for limit in _given(agent, "max_turns", "max_tokens", "timeout"):
        if getattr(agent, limit) <= 0:
            yield f"{limit} must be above zero"
    if not (isinstance(agent.instructions, str | None) or callable(agent.instructions)):
        yield (
            "instructions must be text or a function; the server resolves no prompt template, "
            "so fill yours in a function"
        )
    if agent.output_retries < 0:
        yield "output_retries cannot be negative"
    if agent.output_retries and agent.output_type in (None, str):
        yield "output_retries needs an output_type for the answer to fit"
    if agent.budget and any(each.strategy is Strategy.PLAN_EXECUTE for each in walk(agent)):
        yield "a budget would miss the calls of a plan: set one on its planner and its fallback"
    if agent.include_contents not in (None, "default"):
        yield (
            "the server ignores include_contents; to hide the conversation from this agent, "
            "put it in another's tools"
        )
    if agent.reasoning_effort and str(agent.model).startswith("anthropic/"):
        yield "the server drops reasoning_effort for Anthropic's models: leave it out"
    tools = (tool for each in walk(agent) for tool in tools_of(each))
    if agent.credentials and all(isinstance(tool, ServerTool) for tool in tools):
        yield "only function tools get credentials; in a header, pass Secret(name)"
    if any(str(key).startswith("_") for key in agent.metadata or ()):
        yield "the server takes metadata keys that start with '_' for its own flags: rename them"
    for field in _given(agent, *_ONE_STRATEGY):
        if agent.strategy is not _ONE_STRATEGY[field]:
            yield f"{field} needs strategy=Strategy.{_ONE_STRATEGY[field].name}"


def _names(agent: Definition) -> Iterator[str]:
    staff = [each.name for each in staff_of(agent)]
    for field, given in (("tools", [tool.name for tool in tools_of(agent)]), ("agents", staff)):
        for name, count in Counter(given).items():
            if count > 1:
                yield f"two of its {field} are named {name!r}"
    if agent.name in staff:
        yield "one of its agents has the team's own name: rename either"
    if agent.strategy not in (Strategy.SEQUENTIAL, Strategy.PARALLEL):
        for member in agent.agents:
            if member.name.lower() == "done":
                yield f"one of its agents is named {member.name!r}, which ends the team's turns"


def _guardrails(agent: Definition) -> Iterator[str]:
    for each in guardrails_of(agent):
        subject = f"guardrail {each.name!r} has on_fail={each.on_fail!r}"
        if agent.strategy is Strategy.PLAN_EXECUTE:
            yield (
                "a start that brings a plan would pass by its guardrails: "
                "put them on its tools, planner and fallback"
            )
        if each.position == "input" and each.on_fail in ("retry", "fix"):
            yield f"{subject}, but a run's prompt cannot be changed: use 'raise' or 'human'"
        if agent.agents and each.on_fail == "retry":
            yield f"{subject}, but a team cannot be asked again: put it on the member that answers"


def _lone_agent(agent: Definition) -> Iterator[str]:
    if agent.strategy is not Strategy.HANDOFF:
        yield f"strategy {agent.strategy} needs members in agents"
    if agent.model is None:
        yield "it needs a model, such as 'openai/gpt-4o'"


def _team(agent: Definition) -> Iterator[str]:
    strategy = agent.strategy
    if tools_of(agent) and strategy not in (Strategy.HANDOFF, Strategy.PLAN_EXECUTE):
        yield f"a {strategy} team calls no tools: give them to a member"
    if strategy is Strategy.ROUTER and agent.router is None:
        yield "it needs a router; to have its own model choose, use Strategy.HANDOFF"
    if agent.max_turns and strategy in _WITHOUT_LOOP:
        yield f"a {strategy} team has no loop for max_turns to end: set it on a member"
    # A router's one turn meets any termination, as does that of an agent without tools.
    if agent.termination is not None and strategy in _WITHOUT_LOOP and agent.router is None:
        yield f"a {strategy} team has no loop for termination to end: set it on a member"
    has_own_turns = strategy is Strategy.HANDOFF and bool(tools_of(agent))
    if has_own_turns and not isinstance(agent.termination, MaxMessageTermination | None):
        yield (
            "with both tools and agents, its only termination is MaxMessageTermination: "
            "move the members into tools"
        )
    can_skip_synthesis = strategy in (Strategy.HANDOFF, Strategy.PARALLEL) and not has_own_turns
    is_transcript = strategy in _DISCUSSIONS or (can_skip_synthesis and not agent.synthesize)
    if is_transcript and agent.output_type not in (None, str):
        yield "its answer is a transcript, which fits no output_type: add a writer with then()"


def _team_model(agent: Definition) -> Iterator[str]:
    """Each strategy makes different use of the team's own model, and most make none."""
    synthesizes = agent.strategy is Strategy.PARALLEL and agent.synthesize
    if not synthesizes and agent.strategy is not Strategy.HANDOFF:
        for field in _given(agent, *_MODEL_SETTINGS):
            yield f"no model of its own would use {field}: set that on the agents within it"
    elif agent.model is None:
        yield "it needs a model" + (" to synthesize, or synthesize=False" if synthesizes else "")
    elif agent.callbacks:
        yield "the server calls no callbacks of a team: set them on its members"
    elif not synthesizes and not tools_of(agent):
        dynamic = ["instructions from a function"] if callable(agent.instructions) else []
        for field in (*dynamic, *_given(agent, *_SAMPLING)):
            yield f"the server's coordinator ignores {field}: move the members into tools"


def _swarm(agent: Definition) -> Iterator[str]:
    if agent.strategy is not Strategy.SWARM:
        return
    members = [member.name for member in agent.agents]
    for source, targets in (agent.allowed_transitions or {}).items():
        for name in {source, *names.many(targets)}.difference(members):
            yield f"allowed_transitions names {name!r}, which is not one of its agents"
    for owner in (agent, *(each for each in agent.agents if each.strategy is not Strategy.SWARM)):
        tools = [tool for each in walk(owner) for tool in tools_of(each)]
        known = [tool.name for tool in tools]
        knows_all = not any(isinstance(tool, ServerTool) and tool.is_toolset for tool in tools)
        for rule in owner.handoffs:
            subject = f"one of the handoffs of {owner.name!r}"
            if rule.target not in members:
                yield f"{subject} leads to {rule.target!r}: add that agent to the team's agents"
            if knows_all and isinstance(rule, OnToolResult) and rule.tool_name not in known:
                yield f"{subject} waits for {rule.tool_name!r}, which is none of its tools"


def _plan(agent: Definition) -> Iterator[str]:
    if agent.strategy is not Strategy.PLAN_EXECUTE:
        return
    if agent.agents:
        yield "a plan calls tools, not agents: list them in tools, or as planner or fallback"
    if not tools_of(agent):
        yield "it needs the tools that its plans call"
    if agent.model is None:
        yield "it needs a model, for the arguments that a plan generates"
    if agent.planner_context and agent.planner is None:
        yield "planner_context needs a planner"
    for tool in tools_of(agent):
        instead = "call it from a function tool, or give it to an agent that is one of the tools"
        if not isinstance(tool, ServerTool):
            if any(each.on_fail == "human" for each in tool.guardrails):
                yield f"a plan cannot pause for a review of {tool.name!r}: use approval_required"
        elif tool.kind == "http" or tool.is_toolset:
            yield f"in a plan the server would mangle the requests of {tool.name!r}: {instead}"
        elif tool.approval_required or tool.guardrails:
            yield f"a plan could skip the approval or guardrails of {tool.name!r}: {instead}"
