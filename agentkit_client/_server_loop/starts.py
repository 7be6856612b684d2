"""The arguments of a start that the server would accept and then ignore."""

from collections.abc import Iterator
from typing import Any

from agentkit_client._definition import names
from agentkit_client._run.start_options import StartOptions
from agentkit_client.errors import UnsupportedError

_DEPEND_ON_DEFINITION = ("plan", "budget", "context", "credentials", "max_duration", "model")


def depends_on_definition(options: StartOptions) -> bool:
    return any(options.get(name) for name in _DEPEND_ON_DEFINITION)


def check_against(definition: dict[str, Any], options: StartOptions, *, by_name: bool) -> None:
    """Refuse what the server would accept for this definition and then ignore."""
    agent = f"agent {names.owner_of(definition.get('name', ''))!r}"
    parts = list(_parts(definition))
    if options.get("plan") and definition.get("strategy") != "plan_execute":
        raise UnsupportedError(f"{agent} would ignore plan: its strategy is not plan_execute")
    if options.get("context") and not any(_reads_context(part) for part in parts):
        raise UnsupportedError(f"{agent} has no tools, so would ignore context: use the prompt")
    if options.get("budget") and any(part.get("strategy") == "plan_execute" for part in parts):
        raise UnsupportedError(f"a budget would miss the calls of the plan of {agent}")
    declared = {name for part in parts for name in part.get("credentials") or ()}
    if undeclared := set(names.many(options.get("credentials") or ())) - declared:
        raise UnsupportedError(
            f"the server passes on only the secrets that a definition declares: add "
            f"{min(undeclared)!r} to the credentials of a tool of {agent}"
        )
    if by_name and options.get("max_duration") and not definition.get("timeoutSeconds"):
        raise UnsupportedError(
            f"{agent} was deployed with no timeout, so the server would ignore max_duration: "
            "deploy it with one, or start the Agent itself"
        )
    if by_name and options.get("model") and definition.get("_worker_name"):
        raise UnsupportedError(f"{agent} runs in a worker, which would keep its own model")
    if by_name and options.get("model") and definition.get("agents"):
        raise UnsupportedError(
            f"the members of {agent} would keep their models: start the Agent itself"
        )


def check_shareable(name: str, definition: dict[str, Any]) -> None:
    """For a start by name from a process that does not serve the agent, and so holds no run."""
    tools = (tool for part in _parts(definition) for tool in part.get("tools") or ())
    if any(isinstance(tool, dict) and tool.get("stateful") for tool in tools):
        raise UnsupportedError(
            f"agent {name!r} is stateful, so the process that starts a run must serve it: "
            "start the Agent itself, or pass it to this runtime in agents="
        )


def _reads_context(part: dict[str, Any]) -> bool:
    has_tools = any(not names.is_added(tool.get("name", "")) for tool in part.get("tools") or ())
    return has_tools or part.get("strategy") == "swarm"


def _parts(definition: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """A definition, its members and their tools' settings, at any depth."""
    yield definition
    configs = [tool.get("config") for tool in definition.get("tools") or ()]
    nested = [definition.get(key) for key in ("planner", "fallback", "agentConfig")]
    for part in filter(None, [*(definition.get("agents") or ()), *configs, *nested]):
        yield from _parts(part)
