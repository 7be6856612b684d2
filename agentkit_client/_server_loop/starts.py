"""The arguments of one start: checked, refused where the server would ignore them, and encoded."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypedDict

from agentkit_client._definition import names
from agentkit_client._definition.budget import Budget
from agentkit_client._definition.plan import Plan
from agentkit_client._server_loop.media import Media
from agentkit_client.errors import DefinitionError, UnsupportedError
from agentkit_client.results import Message


class StartOptions(TypedDict, total=False):
    """The keyword arguments of `start`, which `run`, `stream` and `map` take too.

    Attributes:
        plan: The steps for a plan-execute agent: a `Plan`, or the server's JSON form of one.
        history: Earlier turns: a result's `history` or `messages`, or OpenAI-style dicts.
        session_id: A label; Conductor keeps no conversation under it.
        context: JSON data that the model sees and tools find in `ToolContext.state`.
        private: JSON data that tools find in `ToolContext.private`, and that no model sees.
        deps: An object for `ToolContext.deps`, in place of the runtime's. The run's calls are
            then served in this process only.
        budget: The most that the run may spend, beside any budget of its agents.
        media: For the model to see: URLs that the server downloads, or images as `Path` or bytes.
        credentials: Secrets that the run needs; each must be declared in its definition.
        idempotency_key: A repeated start with this key joins the first one's run, which must
            have the same `private`.
        max_duration: Seconds after which the server ends the run as `TIMED_OUT`.
        version: Of a deployed agent.
        model: Replaces the model of the agent and its members, for this run only.
    """

    plan: Plan | Mapping[str, Any] | None
    history: Sequence[Message | Mapping[str, Any]] | None
    session_id: str | None
    context: Mapping[str, Any] | None
    private: Mapping[str, Any] | None
    deps: object
    budget: Budget | None
    media: Media | Sequence[Media] | None
    credentials: Sequence[str] | None
    idempotency_key: str | None
    max_duration: float | None
    version: int | None
    model: str | None


_DEPEND_ON_DEFINITION = ("plan", "budget", "context", "credentials", "max_duration", "model")


def check_options(prompt: str, options: StartOptions) -> None:
    if unknown := options.keys() - StartOptions.__optional_keys__:
        raise DefinitionError(f"a start has no argument {min(unknown)!r}")
    if not isinstance(prompt, str):
        raise DefinitionError(f"the prompt must be text, not {type(prompt).__name__}")
    if not (prompt.strip() or options.get("media") or options.get("context")):
        raise DefinitionError("the prompt is blank")
    if (model := options.get("model")) is not None:
        names.check_model(model, "start")
    if (seconds := options.get("max_duration")) is not None and seconds <= 0:
        raise DefinitionError("max_duration must be above zero")
    if not isinstance(options.get("budget"), Budget | None):
        raise DefinitionError("budget must be a Budget, such as Budget(tokens=50_000)")
    if (key := options.get("idempotency_key")) is not None and not str(key).strip():
        raise DefinitionError("idempotency_key is blank, which the server takes for none")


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
