"""What the stub reads in a definition, and what it refuses to pretend to run."""

from collections.abc import Iterator

from agentkit_client._definition import names
from agentkit_client.testing._stub.state import Json, Refusal

_NOT_RUN = ("callbacks", "termination", "planner")
_PLUMBING = names.added("agentkit", "")  # starts the name of a step that holds no rule of a user's


def check(config: Json) -> None:
    """A team's strategy is not checked: its script says who runs."""
    for agent in walk(config):
        if feature := next(_not_run(agent), None):
            raise Refusal(
                400, f"StubServer does not run {feature} ({agent['name']!r}): use LocalConductor"
            )


def walk(config: Json) -> Iterator[Json]:
    yield config
    for member in config.get("agents") or ():
        yield from walk(member)


def member(team: Json, name: str) -> Json | None:
    """The innermost of that name, since a wrapper may be named as the agent in it."""
    _, *members = walk(team)
    return {each["name"]: each for each in members}.get(name)


def tools(config: Json) -> dict[str, Json]:
    return {tool["name"]: tool for tool in config.get("tools") or ()}


def required_workers(config: Json) -> list[str]:
    return sorted({name for agent in walk(config) for name in tools(agent)})


def _not_run(agent: Json) -> Iterator[str]:
    for holder in (agent, *tools(agent).values()):
        for name in (guardrail["name"] for guardrail in holder.get("guardrails", ())):
            if not (name.startswith(_PLUMBING) or name.endswith(names.added("", "timeout"))):
                yield "guardrails"
    if agent.get("agents") or any(name.startswith(_PLUMBING) for name in tools(agent)):
        return
    yield from (key for key in _NOT_RUN if agent.get(key))
    if not agent.get("stopWhen", {"taskName": _PLUMBING})["taskName"].startswith(_PLUMBING):
        yield "termination"
    if not isinstance(agent.get("instructions", ""), str):
        yield "input guardrails or computed instructions"
    if not agent.get("model"):
        yield "helper steps"
    for tool in tools(agent).values():
        if tool.get("toolType", "worker") != "worker":
            yield f"{tool['toolType']} tools"
