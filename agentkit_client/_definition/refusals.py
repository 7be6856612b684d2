"""Definitions that are wrong, or that hold something which could have no effect."""

from collections import Counter
from collections.abc import Iterable, Iterator

from agentkit_client._definition import names
from agentkit_client._definition.callbacks import by_position
from agentkit_client._definition.handoffs import OnToolResult
from agentkit_client._definition.server_tools import ServerTool
from agentkit_client._definition.strategy import Strategy
from agentkit_client._definition.structure import (
    DISCUSSIONS,
    WITHOUT_LOOP,
    Definition,
    children_of,
    guardrails_of,
    has_typed_answer,
    is_team,
    refusal,
    staff_of,
    takes_own_turns,
    tools_of,
    walk,
)

_ONE_STRATEGY = {
    "router": Strategy.ROUTER,
    "allowed_transitions": Strategy.SWARM,
    "planner": Strategy.PLAN_EXECUTE,
    "planner_context": Strategy.PLAN_EXECUTE,
    "fallback": Strategy.PLAN_EXECUTE,
}
_MODEL_SETTINGS = (
    *("instructions", "max_tokens", "temperature", "reasoning_effort"),
    *("thinking_budget_tokens", "base_url", "model_timeout"),
)
_THINKING_PROVIDERS = ("anthropic", "gemini", "google_gemini", "vertex_ai")
_LEAST_ANTHROPIC_THINKING = 1024


def check(agent: Definition) -> None:
    """Raise for the first problem. Each names a field, and says what to do instead."""
    rules = [_values, _thinking, _place, _names, _required_tools, _guardrails]
    rules += [_team, _team_loop, _team_model, _swarm, _plan] if is_team(agent) else [_lone_agent]
    for rule in rules:
        for problem in rule(agent):
            raise refusal(agent, problem)


def _given(agent: Definition, *fields: str) -> list[str]:
    return [field for field in fields if getattr(agent, field) not in (None, ())]


def _values(agent: Definition) -> Iterator[str]:
    if isinstance(agent.model, str):
        names.check_model(agent.model, f"agent {agent.name!r}")
    limits = "max_turns", "max_tokens", "thinking_budget_tokens", "timeout", "model_timeout"
    for limit in _given(agent, *limits):
        if getattr(agent, limit) <= 0:
            yield f"{limit} must be above zero"
    if not (isinstance(agent.instructions, str | None) or callable(agent.instructions)):
        yield "instructions must be text or a function: fill a prompt template in a function"
    if agent.output_retries < 0:
        yield "output_retries cannot be negative"
    if agent.output_retries and agent.output_type in (None, str):
        yield "output_retries needs an output_type for the answer to fit"
    if agent.include_contents not in (None, "default", "none"):
        yield f"include_contents must be 'default' or 'none', not {agent.include_contents!r}"
    if agent.prefill_tools:
        yield (
            "prefill_tools would run past approvals: call their functions in an instructions "
            "function, or use required_tools"
        )
    tools = (tool for each in walk(agent) for tool in tools_of(each))
    if agent.credentials and all(isinstance(tool, ServerTool) for tool in tools):
        yield "only function tools get credentials; in a header, pass Secret(name)"
    for field in _given(agent, *_ONE_STRATEGY):
        if agent.strategy is not _ONE_STRATEGY[field]:
            yield f"{field} needs strategy=Strategy.{_ONE_STRATEGY[field].name}"


def _thinking(agent: Definition) -> Iterator[str]:
    if (budget := agent.thinking_budget_tokens) is None:
        return
    if budget >= (most := agent.max_tokens or budget + 1):
        yield f"thinking_budget_tokens leaves no room for an answer: raise max_tokens above {most}"
    provider = agent.model.partition("/")[0].lower() if isinstance(agent.model, str) else None
    if provider and provider not in _THINKING_PROVIDERS:
        yield "only Anthropic and Gemini are sent thinking_budget_tokens: use reasoning_effort"
    if provider == "anthropic" and budget < _LEAST_ANTHROPIC_THINKING:
        yield f"Anthropic takes no thinking_budget_tokens below {_LEAST_ANTHROPIC_THINKING}"
    if provider == "anthropic" and agent.temperature not in (None, 1):
        yield "an Anthropic model that thinks takes no temperature: leave it out"


def _place(agent: Definition) -> Iterator[str]:
    for each in children_of(agent):
        if each.on_server and not agent.on_server:
            yield f"{each.name!r} within it has on_server=True: set that on both, or on neither"


def _required_tools(agent: Definition) -> Iterator[str]:
    if agent.required_tools and is_team(agent):
        yield "a team cannot be asked again: put required_tools on the member that answers"
    for name in agent.required_tools:
        if not _may_have_tool([agent], name):
            yield f"required_tools names {name!r}, which is none of its tools"


def _may_have_tool(agents: Iterable[Definition], name: str) -> bool:
    """The tools of a toolset are known only during a run."""
    tools = (tool for each in agents for tool in tools_of(each))
    return any(t.name == name or (isinstance(t, ServerTool) and t.is_toolset) for t in tools)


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
        if each.position == "input" and each.on_fail == "retry":
            yield f"{subject}, but a prompt cannot be asked for again: use another on_fail"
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
    can_skip_synthesis = strategy in (Strategy.HANDOFF, Strategy.PARALLEL)
    is_transcript = can_skip_synthesis and not (agent.synthesize or takes_own_turns(agent))
    if is_transcript and has_typed_answer(agent):
        yield "its answer is a transcript, which fits no output_type: leave synthesize on"


def _team_loop(agent: Definition) -> Iterator[str]:
    for field in _given(agent, "termination", "stop_when"):
        # A router's one turn meets any condition, as does that of an agent without tools.
        if agent.strategy in WITHOUT_LOOP and agent.router is None:
            yield f"a {agent.strategy} team has no loop for {field} to end: set it on a member"


def _team_model(agent: Definition) -> Iterator[str]:
    """Each strategy makes different use of the team's own model, and some make none."""
    positions = list(by_position(agent.callbacks)) if agent.callbacks else []
    if not (purpose := _use_of_model(agent)):
        on_model = [each for each in positions if each.endswith("_model")]
        for field in (*_given(agent, *_MODEL_SETTINGS), *on_model):
            yield f"no model of its own would use {field}: set that on the agents within it"
    elif agent.model is None:
        yield f"it needs a model {purpose}"
    for position in positions:
        if position.endswith("_tool") and not takes_own_turns(agent):
            yield f"no model of its own calls tools: set {position} on the agents within it"


def _use_of_model(team: Definition) -> str | None:
    if team.strategy is Strategy.HANDOFF:
        return "to choose among its members"
    if team.strategy is Strategy.PARALLEL and team.synthesize:
        return "to synthesize, or synthesize=False"
    if team.strategy in DISCUSSIONS and has_typed_answer(team):
        return "to turn its transcript into the output_type"
    return None


def _swarm(agent: Definition) -> Iterator[str]:
    if agent.strategy is not Strategy.SWARM:
        return
    members = {member.name for member in agent.agents}
    for source, targets in (agent.allowed_transitions or {}).items():
        for name in {source, *names.many(targets)}.difference(members):
            yield f"allowed_transitions names {name!r}, which is not one of its agents"
    for owner in (agent, *(each for each in agent.agents if each.strategy is not Strategy.SWARM)):
        for rule in owner.handoffs:
            subject = f"one of the handoffs of {owner.name!r}"
            if rule.target not in members:
                yield f"{subject} leads to {rule.target!r}: add that agent to the team's agents"
            if isinstance(rule, OnToolResult) and not _may_have_tool(walk(owner), rule.tool_name):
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
    for each in filter(None, (agent.planner, agent.fallback)):
        if each.include_contents == "none":
            yield f"include_contents would hide from {each.name!r} what it is to do: leave it out"
    if agent.planner_context and agent.planner is None:
        yield "planner_context needs a planner"
