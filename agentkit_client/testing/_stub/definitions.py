"""What the stub reads in a definition, and what it refuses to pretend to run."""

from collections.abc import Iterator

from agentkit_client._definition import names
from agentkit_client.testing._stub.state import Json, Refusal

_NOT_RUN = ("callbacks", "termination", "stopWhen", "planner")


def check(config: Json) -> None:
    """A team's own rules are not checked: its script says who runs."""
    for agent in walk(config):
        if not agent.get("agents") and (feature := next(_not_run(agent), None)):
            raise Refusal(
                400, f"StubServer does not run {feature} ({agent['name']!r}): use LocalConductor"
            )


def walk(config: Json) -> Iterator[Json]:
    yield config
    for member in config.get("agents") or ():
        yield from walk(member)


def member(team: Json, name: str) -> Json | None:
    _, *members = walk(team)
    return next((each for each in members if each["name"] == name), None)


def tools(config: Json) -> dict[str, Json]:
    return {tool["name"]: tool for tool in config.get("tools") or ()}


def required_workers(config: Json) -> list[str]:
    return sorted({name for agent in walk(config) for name in tools(agent)})


def _not_run(agent: Json) -> Iterator[str]:
    yield from (key for key in _NOT_RUN if agent.get(key))
    if not isinstance(agent.get("instructions", ""), str):
        yield "input guardrails or computed instructions"
    if not agent.get("model"):
        yield "an agent without a model"
    guardrails = [*agent.get("guardrails", ())]
    for tool in tools(agent).values():
        guardrails += tool.get("guardrails", ())
        if tool.get("toolType", "worker") != "worker":
            yield f"{tool['toolType']} tools"
    if any(not names.is_helper(each["name"]) for each in guardrails):  # ours change no outcome
        yield "guardrails"
