"""A `Plan` as the steps that the server runs, one after another."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import msgspec

from agentkit_client import _codec
from agentkit_client._definition import names
from agentkit_client._definition.escaping import literal, wire_parameter
from agentkit_client._definition.plan import Generate, Op, Plan, Ref, Step, layers_of
from agentkit_client._definition.plan_json import Hook
from agentkit_client._server_loop.compiler.blueprint import Json
from agentkit_client._server_loop.record.plan_values import (
    AMBIENT,
    APPROVAL_TOOL,
    ARGUMENTS,
    VALUE_TOOL,
)
from agentkit_client.errors import DefinitionError

_APPROVAL_SCHEMA = {
    "type": "object",
    "required": ["approved"],
    "properties": {"approved": {"type": "boolean"}, "reason": {"type": "string"}},
}
# An example with one of the last two keys is taken for a JSON Schema, and refused.
_CANNOT_BE_GENERATED = AMBIENT | {"properties", "required"}


def wire_plan(plan: Plan, hooks: Mapping[str, list[Hook]], *, tools: Iterable[Json]) -> Json:
    """`tools` are the agent's in wire form, so that a deployed definition serves as well."""
    writer = _Writer(tools)
    for layer in layers_of(plan):
        writer.add(layer)
    writer.end_with(plan.steps[-1])
    extras = {key: [writer.hook(call) for call in calls] for key, calls in hooks.items()}
    return {"steps": writer.steps, **extras}


class _Writer:
    """Our steps are numbered, since the server pastes their ids into expressions."""

    def __init__(self, tools: Iterable[Json]) -> None:
        self.steps: list[Json] = []
        self._tools = {tool["name"]: tool for tool in tools if not names.is_added(tool["name"])}
        self._values: dict[str, Json] = {}
        self._within_list: dict[str, Json] = {}

    def add(self, independent: Sequence[Step]) -> None:
        """The server forks only within a step, so independent steps become one."""
        together = [step for step in independent if self._can_share_a_fork(step)]
        if len(together) > 1:
            results = self._run([step.operations[0] for step in together])
            for index, step in enumerate(together):
                self._within_list[step.id] = {"value": results, "index": index}
        for step in independent:
            if step.id not in self._within_list:
                groups = [step.operations] if step.parallel else [[op] for op in step.operations]
                for group in groups:
                    self._values[step.id] = self._run(group)
                if step.parallel and len(step.operations) == 1:  # which the server does not list
                    self._values[step.id] = self._pass_on(value=[[self._values[step.id]]], index=0)

    def end_with(self, step: Step) -> None:
        """The plan's result is the value of whichever step runs last."""
        if (value := self._value_of(step.id))["$ref"] != self.steps[-1]["id"]:
            self._pass_on(value=[value], index=0)

    def hook(self, hook: Hook) -> Json:
        op = Op(hook.tool, hook.args)
        if self._tool(op).get("approvalRequired"):
            raise DefinitionError(f"{op.tool!r} needs approval, so only a step can call it")
        condition = {"success_condition": hook.success_condition} if hook.success_condition else {}
        return self._call(op, self._arguments(op)) | literal(condition)

    def _can_share_a_fork(self, step: Step) -> bool:
        """Not if it pauses: the server takes an answer only for an execution's first pause."""
        op, *more = step.operations
        tool = self._tool(op)
        pauses = tool.get("approvalRequired") or tool.get("toolType") == "human"
        return not (more or step.parallel or op.generate or pauses)

    def _run(self, ops: Sequence[Op]) -> Json:
        calls = [(op, self._arguments(op)) for op in ops]
        self._ask_approval(calls)
        return self._step(*(self._call(op, arguments) for op, arguments in calls))

    def _ask_approval(self, calls: Sequence[tuple[Op, Json]]) -> None:
        """The server would not. Each tool's worker then refuses a call that was not allowed."""
        asked = [
            {"name": op.tool, "inputParameters": arguments}
            for op, arguments in calls
            if self._tool(op).get("approvalRequired")
        ]
        if asked:
            args = {"tool_calls": asked, "response_schema": _APPROVAL_SCHEMA}
            self._step({"tool": APPROVAL_TOOL, "args": args})

    def _arguments(self, op: Op) -> Json:
        """A function's generated arguments are a step of their own, so can be approved."""
        if op.generate and self._is_function(op):
            return self._step({"tool": VALUE_TOOL, "generate": self._generate(op, op.generate)})
        declared = self._parameters(op)
        spelled = {key: wire_parameter(key) for key in op.args if wire_parameter(key) in declared}
        encode = self._data if self._is_function(op) else self._text
        return {spelled.get(key, key): encode(value) for key, value in op.args.items()}

    def _call(self, op: Op, arguments: Json) -> Json:
        if self._is_function(op):
            args = {ARGUMENTS: arguments, "_agent_state": "${workflow.input.context}"}
            return {"tool": op.tool, "args": args}
        if op.generate:
            return {"tool": op.tool, "generate": self._generate(op, op.generate)}
        return {"tool": op.tool, "args": arguments | {"_agent_tool_name": op.tool}}

    def _generate(self, op: Op, generate: Generate) -> Json:
        example = generate.output_schema or {
            name: f"<{schema.get('description') or schema.get('type', 'value')}>"
            for name, schema in self._parameters(op).items()
        }
        try:
            example = msgspec.json.decode(_codec.to_text(example), type=dict)
        except msgspec.MsgspecError as error:
            problem = f"the output_schema for {op.tool!r} must be an example object"
            raise DefinitionError(f"{problem}: {error}") from error
        if reserved := _CANNOT_BE_GENERATED.intersection(example):
            raise DefinitionError(
                f"the server cannot generate an argument named {min(reserved)!r} for {op.tool!r}: "
                "rename it; output_schema is an example of the arguments, not a JSON Schema"
            )
        options = {key: getattr(generate, key) for key in ("model", "max_tokens", "temperature")}
        if generate.context is not None:
            options["context"] = self._text(generate.context)
        texts = {"instructions": generate.instructions, "output_schema": _codec.to_text(example)}
        return literal(texts) | {key: value for key, value in options.items() if value is not None}

    def _data(self, value: Any) -> Any:
        if isinstance(value, Ref):
            return self._value_of(value.step)
        if isinstance(value, Mapping):
            return {key: self._data(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self._data(item) for item in value]
        try:
            return literal(_codec.to_json(value))
        except TypeError as error:
            raise DefinitionError(f"a plan's arguments must be JSON data: {error}") from error

    def _text(self, value: Any) -> Any:
        """Where text is wanted, the server would fail on data or print it as Java does."""
        data = self._data(value)
        return self._pass_on(value=data) if isinstance(data, dict | list) else data

    def _value_of(self, step_id: str) -> Json:
        if step_id not in self._values:
            self._values[step_id] = self._pass_on(**self._within_list[step_id])
        return self._values[step_id]

    def _pass_on(self, **request: Any) -> Json:
        return self._step({"tool": VALUE_TOOL, "args": {ARGUMENTS: request}})

    def _step(self, *operations: Json) -> Json:
        """Add a step, and return a reference to its value."""
        before = [step["id"] for step in self.steps]
        step_id, is_fork = f"n{len(before)}", len(operations) > 1
        self.steps.append(
            {"id": step_id, "depends_on": before, "parallel": is_fork, "operations": [*operations]}
        )
        return {"$ref": step_id}

    def _tool(self, op: Op) -> Json:
        if op.tool not in self._tools:
            raise DefinitionError(
                f"the plan calls {op.tool!r}, but the agent's tools are {', '.join(self._tools)}"
            )
        return self._tools[op.tool]

    def _is_function(self, op: Op) -> bool:
        return self._tool(op).get("toolType") == "worker"

    def _parameters(self, op: Op) -> Json:
        return dict((self._tool(op).get("inputSchema") or {}).get("properties", {}))
