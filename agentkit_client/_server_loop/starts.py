"""From the arguments of a start to its request, refusing what the server would ignore."""

import math
import uuid
from collections.abc import Iterator, Mapping
from typing import Any

from agentkit_client._definition import names
from agentkit_client._definition.escaping import hide_secret_references
from agentkit_client._definition.plan import Plan
from agentkit_client._definition.plan_json import read_plan
from agentkit_client._run.history import read_messages
from agentkit_client._run.json_objects import json_object
from agentkit_client._run.start_options import StartOptions
from agentkit_client._server_loop.compiler.blueprint import Json
from agentkit_client._server_loop.compiler.plans.steps import wire_plan
from agentkit_client._server_loop.compiler.refusals import DEFAULT_WAY
from agentkit_client._server_loop.record import history
from agentkit_client._server_loop.record.plan_values import VALUE_TOOL
from agentkit_client._server_loop.record.start_data import StartData, with_start_data
from agentkit_client.errors import UnsupportedError
from agentkit_client.wire import AgentRequest


def request_for(
    name: str, definition: Json, prompt: str, options: StartOptions
) -> tuple[AgentRequest, StartData]:
    """The request, which lacks its version and domain, and what travels in it beside its fields."""
    for problem in _ignored(definition, options):
        raise UnsupportedError(f"agent {name!r} runs in the server's loop, which {problem}")
    private, context, plan = options.get("private"), options.get("context"), options.get("plan")
    key = options.get("idempotency_key")
    data = StartData(
        private=json_object("private", private) if private else {},
        has_private=bool(private),
        has_deps=options.get("deps") is not None,
        nonce=None if key is None else uuid.uuid4().hex,
    )
    earlier = read_messages(options.get("history") or ())
    request = AgentRequest(
        name=name,
        prompt=hide_secret_references(history.in_prompt(earlier, prompt)),
        session_id=options.get("session_id"),
        context=hide_secret_references(json_object("context", context)) if context else None,
        media=_media(options) or None,
        idempotency_key=None if key is None else str(key),
        static_plan=with_start_data(_static_plan(plan, definition) if plan else None, data),
        timeout_seconds=math.ceil(options.get("max_duration") or 0) or None,
    )
    return request, data


def is_stateful(definition: Json) -> bool:
    tools = (tool for part in _parts(definition) for tool in part.get("tools") or ())
    return any(isinstance(tool, dict) and tool.get("stateful") for tool in tools)


def _ignored(definition: Json, options: StartOptions) -> Iterator[str]:
    parts = list(_parts(definition))
    if options.get("budget"):
        yield f"keeps to no budget: {DEFAULT_WAY}"
    if not all(isinstance(each, str) and not each.startswith("data:") for each in _media(options)):
        yield f"takes media only as a URL that the server can download: {DEFAULT_WAY}"
    if options.get("plan") and definition.get("strategy") != "plan_execute":
        yield "would ignore plan: its strategy is not plan_execute"
    if options.get("plan") and options.get("private"):
        yield f"would take private data for part of the plan: {DEFAULT_WAY}"
    if options.get("context") and not any(_reads_context(part) for part in parts):
        yield "shows context only to an agent with tools: use the prompt"
    declared = {name for part in parts for name in part.get("credentials") or ()}
    if undeclared := set(names.many(options.get("credentials") or ())) - declared:
        yield f"passes on only declared secrets: add {min(undeclared)!r} to a tool's credentials"
    if options.get("max_duration") and not definition.get("timeoutSeconds"):
        yield "ignores max_duration where the definition has no timeout: start an Agent itself"
    if options.get("model"):
        yield "takes another model only with the definition: start an Agent itself"


def _media(options: StartOptions) -> list[Any]:
    media = options.get("media") or ()
    return [media] if isinstance(media, bytes) else list(names.listed(media))


def _static_plan(plan: Plan | Mapping[str, Any], definition: Json) -> Json:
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


def _reads_context(part: Json) -> bool:
    has_tools = any(not names.is_added(tool.get("name", "")) for tool in part.get("tools") or ())
    return has_tools or part.get("strategy") == "swarm"


def _parts(definition: Json) -> Iterator[Json]:
    """A definition, its members and their tools' settings, at any depth."""
    yield definition
    tools = (tool for tool in definition.get("tools") or () if isinstance(tool, dict))
    configs = [tool.get("config") for tool in tools]
    nested = [definition.get(key) for key in ("planner", "fallback", "agentConfig")]
    for part in filter(None, [*(definition.get("agents") or ()), *configs, *nested]):
        yield from _parts(part) if isinstance(part, dict) else ()
