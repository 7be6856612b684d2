"""What the stub reads in a definition, and what it refuses to pretend to run."""

from collections.abc import Iterator

import msgspec

from agentkit_client._server_loop.compiler.workflow import OURS
from agentkit_client.testing._stub.state import Json, Refusal

_TOOL_TYPES = ("worker", "human", "agent_tool", "pull_workflow_messages")
_HOLD_A_WORKER = ("gate", "router", "stopWhen", "instructions")
# Our compiler sends none of these: it has a worker do the job.
_FIELDS_NOT_RUN = ("termination", "external", "prefillTools", "requiredTools", "planSource")


def check(config: Json, *, scripted: bool) -> None:
    """A `scripted` team runs what its `delegate` steps say, and none of its own steps."""
    for agent in walk(config):
        if feature := next(_not_run(agent, scripted), None):
            raise Refusal(
                400, f"StubServer does not run {feature} ({agent['name']!r}): use LocalConductor"
            )


def evaluated(config: Json) -> Json:
    """As the server reads it, where `$${` stands for `${`."""
    return msgspec.json.decode(msgspec.json.encode(config).replace(b"$${", b"${"), type=Json)


def walk(config: Json) -> Iterator[Json]:
    """The agent, its members and the agents that are their tools, at any depth."""
    yield config
    called = (tool.get("config", {}).get("agentConfig") for tool in tools(config).values())
    for each in (*config.get("agents", ()), *filter(None, called)):
        yield from walk(each)


def member(team: Json, name: str) -> Json | None:
    """The innermost of that name, since a wrapper may be named as the agent in it."""
    _, *members = walk(team)
    return {each["name"]: each for each in members}.get(name)


def tools(config: Json) -> dict[str, Json]:
    return {tool["name"]: tool for tool in config.get("tools") or ()}


def is_worker_step(config: Json) -> bool:
    return bool(config.get("metadata", {}).get("_framework_passthrough"))


def hides_conversation(config: Json) -> bool:
    return bool(config.get("metadata", {}).get(OURS, {}).get("hides_conversation"))


def takes_turns(config: Json) -> bool:
    """Whether its own model does the work: it has no members, or hands over to them by a tool."""
    is_handoff = config.get("strategy", "handoff") == "handoff"
    return not config.get("agents") or (is_handoff and bool(config.get("tools")))


def required_workers(config: Json) -> list[str]:
    return sorted({name for each in walk(config) for name in (*_functions(each), *rules(each))})


def rules(agent: Json) -> Iterator[str]:
    """The agent's own workers that are no tools."""
    yield from (each["name"] for each in _guardrails(agent) if each["guardrailType"] == "external")
    approvals = agent.get("metadata", {}).get(OURS, {}).get("approvals")
    holders = *agent.get("callbacks", ()), *map(agent.get, _HOLD_A_WORKER), approvals
    for holder in holders:
        if isinstance(holder, dict):
            yield from (
                holder[key] for key in ("taskName", "_worker_ref", "worker") if key in holder
            )
    if agent.get("strategy") == "manual":
        yield f"{agent['name']}_process_selection"


def _functions(agent: Json) -> list[str]:
    return [name for name, t in tools(agent).items() if t.get("toolType", "worker") == "worker"]


def _guardrails(agent: Json) -> list[Json]:
    holders = (agent, *tools(agent).values())
    return [guardrail for holder in holders for guardrail in holder.get("guardrails", ())]


def _not_run(agent: Json, scripted: bool) -> Iterator[str]:
    yield from (f"the field {key}" for key in _FIELDS_NOT_RUN if agent.get(key))
    if agent.get("strategy") == "swarm" and not scripted:
        yield "the server's own swarm"
    if scripted and is_worker_step(agent) and not agent["tools"][0]["name"].startswith("agentkit_"):
        yield "delegate() in a team with guardrails or a planner"
    if "taskName" not in agent.get("gate", {"taskName": None}):
        yield "the server's own gate"
    if any("url" in each for each in agent.get("plannerContext", ())):
        yield "a planner's documents"
    for tool in tools(agent).values():
        if tool.get("toolType", "worker") not in _TOOL_TYPES:
            yield f"{tool['toolType']} tools"
    for guardrail in _guardrails(agent):
        never_fires = guardrail.get("patterns") == ["(?!)"]
        if guardrail.get("guardrailType") != "external" and not never_fires:
            yield f"the server's own {guardrail.get('guardrailType')} guardrails"
