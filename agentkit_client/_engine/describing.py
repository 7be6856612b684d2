"""Taking an agent apart into the data that is stored and the code that stays in this process."""

import dataclasses
import hashlib
from collections.abc import Callable, Sequence
from typing import Any

import msgspec

from agentkit_client import _codec
from agentkit_client._definition import names, placement, termination
from agentkit_client._definition.agent import Agent
from agentkit_client._definition.budget import limits_of
from agentkit_client._definition.callbacks import by_position
from agentkit_client._definition.functions import is_module_level, name_of
from agentkit_client._definition.guardrails import (
    FunctionGuardrail,
    Guardrail,
    LLMGuardrail,
    RegexGuardrail,
    as_guardrails,
    patterns_of,
)
from agentkit_client._definition.handoffs import Handoff, OnCondition, OnTextMention
from agentkit_client._definition.own_loop import OwnLoop
from agentkit_client._definition.plan import PlannerDocument
from agentkit_client._definition.server_tools import ServerTool
from agentkit_client._definition.structure import (
    guardrails_of,
    has_typed_answer,
    refusal,
    summary_of,
    tools_of,
    walk,
)
from agentkit_client._definition.tool import Tool
from agentkit_client._engine import spec
from agentkit_client._engine.code import Code
from agentkit_client._engine.journal.entries import FORMAT
from agentkit_client._engine.store import Definition
from agentkit_client.errors import DefinitionError
from agentkit_client.models import Settings
from agentkit_client.models._calling import is_model, providers_of
from agentkit_client.models._providers import PROVIDERS

# All of them, since a start or a function may name any model.
_PROVIDER_SECRETS = [name for row in PROVIDERS.values() for name in (row.key, row.address)]


@dataclasses.dataclass(frozen=True, eq=False)
class Program:
    """An agent that is ready to run."""

    definition: Definition
    spec: spec.Spec
    code: Code
    output_type: Any = None


def describe(agent: Agent[Any] | OwnLoop) -> Program:
    """Raises `DefinitionError` for a part that cannot work where it stands."""
    code, secrets = Code(), set(_PROVIDER_SECRETS)
    if isinstance(agent, OwnLoop):
        loop = code.add(agent.name, "own loop", agent, is_portable=False)
        root, is_stateful = spec.AgentSpec(name=agent.name, own_loop=loop), False
    else:
        placement.check(agent)
        root = _Describer(code, secrets, agent.name).agent(agent)
        parts = [part for each in walk(agent) for part in (each, *each.tools)]
        is_stateful = any(getattr(part, "stateful", False) for part in parts)
    whole = spec.Spec(format=FORMAT, agent=root, needs=list(code.needed), is_stateful=is_stateful)
    data = msgspec.json.encode(whole)
    definition = Definition(
        name=root.name,
        digest=hashlib.sha256(data).hexdigest()[:32],
        data=data,
        secrets=sorted(secrets),
        timeout=root.timeout,
        description=root.summary,
        model=root.model.name or "",
    )
    return Program(definition, whole, code, getattr(agent, "output_type", None))


def listed_tool(service: spec.Named, tool: Tool[..., Any], code: Code) -> spec.ToolSpec:
    """One of the tools that a service turned out to have."""
    return spec.ToolSpec(
        name=tool.name,
        kind="service",
        description=tool.description,
        schema=tool.signature.schema,
        code=service,
        approval_required=tool.approval_required,
        approval_timeout=tool.approval_timeout,
        max_calls=tool.max_calls,
        guardrails=_Describer(code, set(), service.partition(":")[0])._guardrails(tool.guardrails),
    )


@dataclasses.dataclass(frozen=True)
class _Describer:
    """Describes the agent at one `place`, which gets the `credentials` of those around it."""

    code: Code
    secrets: set[str]
    place: str
    credentials: tuple[str, ...] = ()

    def agent(self, agent: Agent[Any]) -> spec.AgentSpec:
        within = dataclasses.replace(self, credentials=(*self.credentials, *agent.credentials))
        agent = placement.with_inheritance(agent)
        instructions, router = agent.instructions, agent.router
        transitions = agent.allowed_transitions
        callbacks = by_position(agent.callbacks) if agent.callbacks else {}
        return spec.AgentSpec(
            name=agent.name,
            summary=summary_of(agent),
            model=self._own_model(agent),
            instructions=instructions if isinstance(instructions, str) else "",
            instructions_function=self._optional("instructions", instructions),
            tools=[within._tool(each) for each in tools_of(agent)],
            agents=[within._member(each) for each in agent.agents],
            strategy=agent.strategy,
            synthesize=agent.synthesize,
            router=within._member(router)
            if isinstance(router, Agent)
            else self._optional("router", router),
            handoffs=[self._handoff(each) for each in agent.handoffs],
            allowed_transitions=None
            if transitions is None
            else {source: list(names.many(each)) for source, each in transitions.items()},
            termination=None if agent.termination is None else self._ending(agent.termination),
            stop_when=self._optional("stop_when", agent.stop_when),
            gate=self._optional("gate", agent.gate),
            required_tools=list(agent.required_tools),
            planner=within._member(agent.planner) if agent.planner else None,
            planner_context=[self._note(each) for each in agent.planner_context],
            fallback=within._member(agent.fallback) if agent.fallback else None,
            guardrails=self._guardrails(guardrails_of(agent)),
            callbacks={key: self._function(key, each) for key, each in callbacks.items()},
            on_full_context=self._optional("on_full_context", agent.on_full_context),
            output=self._output(agent) if has_typed_answer(agent) else None,
            budget=limits_of(agent.budget) if agent.budget else {},
            max_turns=agent.max_turns or placement.DEFAULT_MAX_TURNS,
            timeout=agent.timeout,
            credentials=list(within.credentials),
            sees_only_the_prompt=agent.include_contents == "none",
            metadata=_metadata(agent),
        )

    def _member(self, member: Agent[Any]) -> spec.AgentSpec:
        return dataclasses.replace(self, place=f"{self.place}/{member.name}").agent(member)

    def _function(self, role: str, function: Callable[..., Any]) -> spec.Named:
        what = f"{role} {name_of(function)}"
        return self.code.add(self.place, what, function, is_portable=is_module_level(function))

    def _optional(self, role: str, given: object) -> spec.Named | None:
        return self._function(role, given) if callable(given) else None

    def _own_model(self, agent: Agent[Any]) -> spec.ModelSpec:
        settings = Settings(
            max_tokens=agent.max_tokens,
            temperature=agent.temperature,
            reasoning_effort=agent.reasoning_effort,
            thinking_budget_tokens=agent.thinking_budget_tokens,
            timeout=agent.model_timeout,
        )
        model = msgspec.structs.replace(self._model("model", agent.model), settings=settings)
        if not agent.base_url:
            return model
        if len(providers_of(agent.model)) > 1 or (model.code and not is_model(agent.model)):
            raise DefinitionError(
                f"agent {agent.name!r}: its base_url could be sent the keys of several providers. "
                "Give each model its own, as in OpenAI(name, base_url=...)"
            )
        what = f"base_url {names.digest(agent.base_url)}"
        base_url = self.code.add(self.place, what, agent.base_url, is_portable=True)
        return msgspec.structs.replace(model, base_url=base_url)

    def _model(self, role: str, model: Any) -> spec.ModelSpec:
        if isinstance(model, str | None):
            return spec.ModelSpec(name=model)
        is_portable = not is_model(model) and is_module_level(model)
        what = f"{role} of {self.place.rpartition('/')[2]}"
        return spec.ModelSpec(code=self.code.add(self.place, what, model, is_portable=is_portable))

    def _tool(self, tool: Tool[..., Any] | ServerTool) -> spec.ToolSpec:
        rules = tool.options if isinstance(tool, Tool) else tool.rules
        credentials = list(names.many(rules.get("credentials", ())))
        self.secrets.update(credentials, self.credentials)
        fields: dict[str, Any]
        if isinstance(tool, Tool):
            is_portable = all(
                map(is_module_level, filter(None, [tool.function, tool.approval_rule]))
            )
            code = self.code.add(self.place, f"tool {tool.name}", tool, is_portable=is_portable)
            fields = {"code": code, "schema": tool.signature.schema}
        elif tool.is_web:
            self.secrets.update(tool.secret_names)
            for own in tool.per_tool.values():  # so that `listed_tool` finds them in any process
                self._guardrails(as_guardrails(own.get("guardrails", ()), f"tool {tool.name!r}"))
            # The name has the address in it, so that no run is sent to another than its own.
            what = f"tool {tool.name} at {names.digest(_address_of(tool))}"
            code = self.code.add(self.place, what, tool, is_portable=_holds_no_data(tool))
            fields = {"code": code, "kind": "service"}
        else:
            fields = {"kind": tool.kind, "schema": tool.schema or {}, "settings": tool.settings}
            fields["approval"] = self._approval(tool)
            if tool.agent:  # it is given no secret of its caller's
                fields["agent"] = dataclasses.replace(self, credentials=())._member(tool.agent)
        return spec.ToolSpec(
            name=tool.name,
            description=tool.description or tool.name,
            approval_required=bool(tool.approval_required),
            approval_timeout=rules.get("approval_timeout"),
            max_calls=rules.get("max_calls"),
            guardrails=self._guardrails(tool.guardrails),
            credentials=credentials,
            **fields,
        )

    def _approval(self, tool: ServerTool) -> spec.Named:
        """Every such tool has the name, since later code may ask for an approval."""
        rule, what = tool.rules.get("approval_required"), f"approval of {tool.name}"
        if not rule:
            return f"{self.place}:{what}"
        is_portable = not callable(rule) or is_module_level(rule)
        asking = tool.calling(repr)
        return self.code.add(
            self.place, what, asking, is_portable=is_portable, is_needed=callable(rule)
        )

    def _guardrails(self, guardrails: Sequence[Guardrail]) -> list[spec.GuardrailSpec]:
        return [
            spec.GuardrailSpec(
                name=each.name,
                position=each.position,
                on_fail=each.on_fail,
                max_retries=each.max_retries,
                **self._check_of(each),
            )
            for each in guardrails
        ]

    def _check_of(self, guardrail: Guardrail) -> dict[str, Any]:
        if isinstance(guardrail, FunctionGuardrail):
            return {"function": self._function("guardrail", guardrail.function)}
        if isinstance(guardrail, LLMGuardrail):
            model = self._model(f"guardrail {guardrail.name}", guardrail.model)
            return {"model": model, "policy": guardrail.policy}
        assert isinstance(guardrail, RegexGuardrail)
        return {
            "patterns": [(each.pattern, each.flags) for each in patterns_of(guardrail)],
            "mode": guardrail.mode,
            "message": guardrail.message,
            "replacement": guardrail.replacement,
        }

    def _handoff(self, rule: Handoff) -> spec.HandoffSpec:
        if isinstance(rule, OnCondition):
            predicate = self._function(f"handoff to {rule.target}", rule.predicate)
            return spec.HandoffSpec(target=rule.target, predicate=predicate)
        if isinstance(rule, OnTextMention):
            return spec.HandoffSpec(target=rule.target, text=rule.text)
        return spec.HandoffSpec(target=rule.target, tool=rule.tool_name, text=rule.contains or "")

    def _ending(self, condition: Any) -> spec.TerminationSpec:
        kind = type(condition).__name__
        if type(condition) is not getattr(termination, kind, None):
            code = self.code.add(self.place, f"termination {kind}", condition, is_portable=False)
            return spec.TerminationSpec(code=code)
        if isinstance(condition, termination.Either | termination.Both):
            parts = [self._ending(condition.left), self._ending(condition.right)]
            return spec.TerminationSpec(kind=kind, parts=parts)
        return spec.TerminationSpec(kind=kind, fields=dataclasses.asdict(condition))

    def _note(self, note: str | PlannerDocument) -> spec.NoteSpec:
        if isinstance(note, str):
            return spec.NoteSpec(text=note)
        self.secrets.update(note.secret_names)
        what = f"document {names.digest(note.url)}"
        return spec.NoteSpec(document=self.code.add(self.place, what, note, is_portable=False))

    def _output(self, agent: Agent[Any]) -> spec.OutputSpec:
        try:
            schema = _codec.schema_of(agent.output_type)
        except (TypeError, NameError) as error:
            raise refusal(agent, f"its output_type has no JSON form: {error}") from error
        if not agent.output_retries:
            return spec.OutputSpec(schema=schema)
        what = f"output_type of {agent.name}"
        kind = self.code.add(self.place, what, agent.output_type, is_portable=True)
        return spec.OutputSpec(schema=schema, retries=agent.output_retries, type=kind)


def _address_of(tool: ServerTool) -> str:
    return _codec.to_text([tool.settings.get("method"), tool.settings.get("url")])


def _holds_no_data(tool: ServerTool) -> bool:
    """A header that is no `Secret` may be one tenant's token."""
    rules = [each.get("approval_required") for each in (tool.rules, *tool.per_tool.values())]
    headers = tool.settings.get("headers", {}).values()
    is_plain = all(is_module_level(each) for each in rules if callable(each))
    return is_plain and all(isinstance(each, dict) for each in headers)


def _metadata(agent: Agent[Any]) -> dict[str, Any]:
    try:
        return dict(_codec.to_json(dict(agent.metadata or {})))
    except TypeError as error:
        raise refusal(agent, f"its metadata must be JSON data: {error}") from error
