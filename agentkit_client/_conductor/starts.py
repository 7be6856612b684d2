"""The arguments of one start: checked, refused where the server would ignore them, and encoded."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypedDict

import msgspec

from agentkit_client._compiler import history
from agentkit_client._compiler.plans.parsing import read_plan
from agentkit_client._compiler.plans.steps import wire_plan
from agentkit_client._compiler.plans.values import VALUE_TOOL
from agentkit_client._compiler.start_data import StartData, with_start_data
from agentkit_client._compiler.workflow import Json
from agentkit_client._conductor.registry import Stored
from agentkit_client._definition import names
from agentkit_client._definition.escaping import inert
from agentkit_client._definition.plan import Plan
from agentkit_client._run.json_objects import json_object
from agentkit_client.errors import DefinitionError, UnsupportedError
from agentkit_client.results import Message
from agentkit_client.wire import AgentRequest


class StartOptions(TypedDict, total=False):
    """The keyword arguments of `start`, which `run`, `stream` and `map` take too.

    Attributes:
        plan: The steps for a plan-execute agent: a `Plan`, or the server's JSON form of one.
        history: Earlier turns: a result's `history` or `messages`, or OpenAI-style dicts.
        session_id: A label; Conductor keeps no conversation under it.
        context: JSON data that the model sees and tools find in `ToolContext.state`.
        media: URLs that the server downloads and shows to the model.
        credentials: Secrets that the run needs; each must be declared in its definition.
        idempotency_key: A repeated start with this key joins the first one's run.
        max_duration: Seconds after which the server ends the run as `TIMED_OUT`.
        version: Of a deployed agent.
        model: Replaces the model of the agent and its members, for this run only.
    """

    plan: Plan | Mapping[str, Any] | None
    history: Sequence[Message | Mapping[str, Any]] | None
    session_id: str | None
    context: Mapping[str, Any] | None
    media: Sequence[str] | None
    credentials: Sequence[str] | None
    idempotency_key: str | None
    max_duration: float | None
    version: int | None
    model: str | None


_DEPEND_ON_DEFINITION = ("plan", "context", "credentials", "max_duration", "model", "history")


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


class Start:
    """One start's arguments. Making it checks them, so that a refused start stores nothing.

    Args:
        wire: The definition that will run, if the options depend on it.
    """

    def __init__(self, prompt: str, options: StartOptions, wire: Json) -> None:
        plan, context = options.get("plan"), options.get("context")
        self.data = StartData()
        self._prompt = prompt
        self._options = options
        self._earlier = history.read_messages(options.get("history") or ())
        self._context = inert(json_object("context", context)) if context else None
        self._plan = _static_plan(plan, wire) if plan else None

    def inline(self, definition: AgentRequest, stored: Stored | None) -> AgentRequest:
        """For an agent that this process has compiled, `model` and `max_duration` included."""
        target = AgentRequest(name=stored.name, version=stored.version) if stored else definition
        return self._request(target, stored, self.data)

    def by_name(self, name: str, stored: Stored | None) -> AgentRequest:
        """`stored` is needed only if the options depend on the definition."""
        options, data = self._options, self.data
        target = AgentRequest(
            name=name, version=stored.version if stored else options.get("version")
        )
        target.timeout_seconds = math.ceil(options.get("max_duration") or 0) or None
        if stored and stored.has_model:  # given a model, the server would compile the agent anew
            data = msgspec.structs.replace(data, model=options.get("model"))
        else:
            target.model = options.get("model")
        return self._request(target, stored, data)

    def _request(
        self, target: AgentRequest, stored: Stored | None, data: StartData
    ) -> AgentRequest:
        media, key = self._options.get("media"), self._options.get("idempotency_key")
        earlier = self._earlier
        if earlier and stored and stored.has_model:
            data, earlier = (
                msgspec.structs.replace(data, history=inert(history.to_wire(earlier))),
                [],
            )
        return msgspec.structs.replace(
            target,
            prompt=inert(history.in_prompt(earlier, self._prompt)),
            session_id=self._options.get("session_id"),
            context=self._context,
            media=list(names.many(media)) if media else None,
            idempotency_key=None if key is None else str(key),
            static_plan=with_start_data(self._plan, data),
        )


def workflow_input(request: AgentRequest, wire: Json) -> Json:
    """What the server's start route makes of a request."""
    return {
        "prompt": request.prompt,
        "media": request.media or [],
        "context": request.context or {},
        "session_id": request.session_id or "",
        "static_plan": request.static_plan,
        "cwd": wire.get("cwd", "."),
    }


def _static_plan(plan: Plan | Mapping[str, Any], definition: dict[str, Any]) -> dict[str, Any]:
    tools = definition.get("tools") or []
    if any(tool["name"] == VALUE_TOOL for tool in tools):
        steps, hooks = (plan, {}) if isinstance(plan, Plan) else read_plan(plan)
        return wire_plan(steps, hooks, tools=tools)
    if isinstance(plan, Plan) or any(tool.get("approvalRequired") for tool in tools):
        raise UnsupportedError(
            f"agent {definition.get('name')!r} was not defined with this package, so it takes a "
            "plan only in the server's JSON form, and only if no tool needs approval"
        )
    return json_object("plan", plan)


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
