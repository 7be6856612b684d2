"""From the arguments of a start to the request that the server is sent."""

import contextlib
import math
import uuid
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import msgspec

from agentkit_client._conductor.client import AgentClient
from agentkit_client._definition import names
from agentkit_client._definition.budget import limits_of
from agentkit_client._definition.escaping import inert
from agentkit_client._definition.plan import Plan
from agentkit_client._run.history import read_messages
from agentkit_client._run.json_objects import json_object
from agentkit_client._run.start_options import StartOptions, check_options
from agentkit_client._server_loop import starts
from agentkit_client._server_loop.catalog import Catalog
from agentkit_client._server_loop.compiler import history
from agentkit_client._server_loop.compiler.blueprint import Blueprint
from agentkit_client._server_loop.compiler.plans.parsing import read_plan
from agentkit_client._server_loop.compiler.plans.steps import wire_plan
from agentkit_client._server_loop.compiler.plans.values import VALUE_TOOL
from agentkit_client._server_loop.compiler.start_data import StartData, with_start_data
from agentkit_client._server_loop.compiler.stored_rules import with_workers_of
from agentkit_client._server_loop.compiler.workflow import Json
from agentkit_client._server_loop.media import is_inline, wire_media
from agentkit_client._server_loop.registry import Registry
from agentkit_client._server_loop.workflow_store import Stored
from agentkit_client.errors import AgentAPIError, DefinitionError, UnsupportedError
from agentkit_client.wire import AgentRequest


@dataclass(frozen=True)
class Prepared:
    """A start that is ready to be sent.

    Attributes:
        blueprint: The agent's, if this process has it.
        data: What travels in the request beside the server's own fields.
    """

    blueprint: Blueprint | None
    request: AgentRequest
    data: StartData


class Preparer:
    """Finds the definition that a start means, and has it stored if it is this process's."""

    def __init__(
        self, client: AgentClient, catalog: Catalog, registry: Registry, relay: str | None
    ) -> None:
        self._client = client
        self._catalog = catalog
        self._registry = registry
        self._relay = relay

    async def prepare(
        self,
        agent: object,
        prompt: str,
        options: StartOptions,
        turns: list[tuple[int, int]] | None = None,
    ) -> Prepared:
        """`turns` is for a conversation, as `StartData` describes."""
        check_options(prompt, options)
        media = await wire_media(given) if (given := options.get("media")) else []
        start = _Start(prompt, options, media, StartData(turns=turns))
        if isinstance(agent, str):
            return await self._by_name(agent.strip(), start, options)
        return await self._inline(agent, start, options)

    async def workflow_input(self, name: str, prompt: str, options: StartOptions) -> Json:
        """What the start route would make of the request, for a start that no process makes."""
        if options.get("deps") is not None:
            raise DefinitionError("deps belong to a process: give them to the runtime that serves")
        stored = await self._registry.look_up(name, options.get("version"), fresh=True)
        starts.check_shareable(name, stored.definition)
        request = (await self.prepare(name, prompt, options)).request
        return {
            "prompt": request.prompt,
            "media": request.media or [],
            "context": request.context or {},
            "session_id": request.session_id or "",
            "static_plan": request.static_plan,
            "cwd": stored.definition.get("cwd", "."),
        }

    async def _inline(self, agent: object, start: "_Start", options: StartOptions) -> Prepared:
        checked_blueprint = partial(self._checked_blueprint, agent, start, options)
        await self._catalog.meet(self._client, checked_blueprint)
        blueprint = checked_blueprint()
        name, target = names.owner_of(blueprint.name), blueprint.request
        if stored := await self._registry.for_start(blueprint):
            target = AgentRequest(name=stored.name, version=stored.version)
        return self._finished(start, name, blueprint, target, stored)

    def _checked_blueprint(
        self, agent: object, start: "_Start", options: StartOptions
    ) -> Blueprint:
        if options.get("version") is not None:
            raise DefinitionError("version selects a deployed agent: start it by its name")
        model, timeout = options.get("model"), options.get("max_duration")
        blueprint = self._catalog.blueprint(agent, model=model, timeout=timeout)
        name, target = names.owner_of(blueprint.name), blueprint.request
        if blueprint.needs_plan and not options.get("plan"):
            raise DefinitionError(f"agent {name!r} has no planner: start it with plan=")
        if starts.depends_on_definition(options):
            wire = msgspec.to_builtins(target.agent_config or target.raw_config or {})
            start.check_against(wire, by_name=False)
        return blueprint

    async def _by_name(self, name: str, start: "_Start", options: StartOptions) -> Prepared:
        if not name:
            raise DefinitionError("the agent's name is blank")
        served, stored = self._catalog.served_as(name), None
        target = AgentRequest(name=name, version=options.get("version"))
        if starts.depends_on_definition(options):
            stored = await self._registry.look_up(name, target.version, fresh=True)
            start.check_against(stored.definition, by_name=True)
            target.version = stored.version  # the one that was checked
        else:
            with contextlib.suppress(AgentAPIError):  # if that matters, the start will say so
                stored = await self._registry.look_up(name, target.version, fresh=False)
        if served and stored:  # it may be another version than the one that is served here
            served = with_workers_of(served, stored.workers)
        elif stored:
            starts.check_shareable(name, stored.definition)
        if served is None and start.data.has_deps:
            raise UnsupportedError(
                f"this process does not serve agent {name!r}, so no tool would get deps: "
                "start the Agent itself, or pass it to this runtime in agents="
            )
        target.timeout_seconds = math.ceil(options.get("max_duration") or 0) or None
        if stored and stored.has_model:  # given a model, the server would compile the agent anew
            start.data.model = options.get("model")
        else:
            target.model = options.get("model")
        return self._finished(start, name, served, target, stored)

    def _finished(
        self,
        start: "_Start",
        name: str,
        blueprint: Blueprint | None,
        target: AgentRequest,
        stored: Stored | None,
    ) -> Prepared:
        is_ours = bool(stored and stored.has_model)
        if is_ours:
            start.data.relay = self._relay
        elif start.leaks_into_plan and not (stored and stored.is_amended):
            raise self._registry.unsupported("private data beside a plan", name)
        elif feature := start.needs_our_loop:
            if stored and stored.is_amended:
                raise UnsupportedError(f"agent {name!r} calls its model itself, past {feature}")
            raise self._registry.unsupported(feature, name)
        return Prepared(blueprint, start.request(target, history_as_messages=is_ours), start.data)


class _Start:
    """One start's arguments. Making it checks them, so that a refused start stores nothing."""

    def __init__(
        self, prompt: str, options: StartOptions, media: list[str], data: StartData
    ) -> None:
        context, private, budget = (
            options.get("context"),
            options.get("private"),
            options.get("budget"),
        )
        self.data = data
        self._prompt = prompt
        self._options = options
        self._media = media
        self._earlier = read_messages(options.get("history") or ())
        self._context = inert(json_object("context", context)) if context else None
        self._plan: Json | None = None
        data.private = json_object("private", private) if private else {}
        data.has_private = bool(data.private)
        data.has_deps = options.get("deps") is not None
        data.budget = limits_of(budget) if budget else {}
        if options.get("idempotency_key") is not None:
            data.nonce = uuid.uuid4().hex

    @property
    def needs_our_loop(self) -> str | None:
        if self.data.budget:
            return "a budget"
        return "an image of this process" if any(map(is_inline, self._media)) else None

    @property
    def leaks_into_plan(self) -> bool:
        """The server's own workflow would take it for part of the plan, which a fallback reads."""
        return bool(self._plan and self.data.private)

    def check_against(self, definition: Json, *, by_name: bool) -> None:
        starts.check_against(definition, self._options, by_name=by_name)
        if plan := self._options.get("plan"):
            self._plan = _static_plan(plan, definition)

    def request(self, target: AgentRequest, *, history_as_messages: bool) -> AgentRequest:
        key, in_prompt = self._options.get("idempotency_key"), self._earlier
        if history_as_messages:
            self.data.history, in_prompt = inert(history.to_wire(self._earlier)), []
        return msgspec.structs.replace(
            target,
            prompt=inert(history.in_prompt(in_prompt, self._prompt)),
            session_id=self._options.get("session_id"),
            context=self._context,
            media=self._media or None,
            idempotency_key=None if key is None else str(key),
            static_plan=with_start_data(self._plan, self.data),
        )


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
