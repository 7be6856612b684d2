"""A plan in its JSON form, which is stored with a run and which a planner writes."""

import contextlib
import json
import re
from collections.abc import Collection, Mapping
from typing import Any

import msgspec

from agentkit_client import _codec
from agentkit_client._definition.plan import Generate, Op, Plan, Ref, Step
from agentkit_client.errors import DefinitionError


class _Generate(msgspec.Struct):
    instructions: str
    context: Any = None
    output_schema: dict[str, Any] | str | None = None
    model: str | None = None
    max_tokens: int | None = None
    temperature: float | None = None


class _Op(msgspec.Struct):
    tool: str
    args: dict[str, Any] | None = None
    generate: _Generate | None = None


class _Step(msgspec.Struct):
    operations: list[_Op]
    id: str | int | None = None
    depends_on: list[str | int] | None = None
    parallel: bool = False


class Hook(msgspec.Struct, omit_defaults=True):
    """A call that validates a plan's outcome, or follows from that."""

    tool: str
    args: dict[str, Any] = {}
    success_condition: str | None = None


class _Plan(msgspec.Struct):
    steps: list[_Step]
    validation: list[Hook] | None = None
    on_success: list[Hook] | None = None
    on_failure: list[Hook] | None = None


def read_plan(
    given: Mapping[str, Any] | str, tools: Collection[str] | None = None
) -> tuple[Plan, dict[str, list[Hook]]]:
    """The plan and its hooks, which may call only `tools` if those are given.

    A step that lists no dependencies follows all those before it.
    """
    try:
        written = msgspec.convert(_found_in(given) if isinstance(given, str) else given, _Plan)
    except msgspec.ValidationError as error:
        raise DefinitionError(f"the plan is malformed: {error}") from error
    steps: list[Step] = []
    for number, step in enumerate(written.steps, 1):
        before = [each.id for each in steps] if step.depends_on is None else step.depends_on
        steps.append(
            Step(
                f"step_{number}" if step.id is None else str(step.id),
                [_operation(op) for op in step.operations],
                depends_on=[str(name) for name in before],
                parallel=step.parallel,
            )
        )
    hooks = {key: getattr(written, key) for key in ("validation", "on_success", "on_failure")}
    called = [op.tool for step in steps for op in step.operations]
    for name in (*called, *(hook.tool for calls in hooks.values() for hook in calls or ())):
        if tools is not None and name not in tools:
            raise DefinitionError(f"the plan calls {name!r}, which is none of {', '.join(tools)}")
    return Plan(steps), {key: calls for key, calls in hooks.items() if calls}


def plan_as_json(plan: Plan) -> dict[str, Any]:
    return {"steps": _without_refs(plan.steps)}


def _without_refs(value: Any) -> Any:
    if isinstance(value, Ref):
        return {"$ref": value.step}
    if isinstance(value, Step | Op | Generate):
        value = vars(value)
    if isinstance(value, Mapping):
        return {key: _without_refs(item) for key, item in value.items()}
    return [_without_refs(item) for item in value] if isinstance(value, list | tuple) else value


def _found_in(text: str) -> Any:
    for brace in re.finditer(r"\{", text):
        with contextlib.suppress(ValueError):
            found, end = json.JSONDecoder().raw_decode(text, brace.start())
            if "steps" in found:
                return _codec.parse_json(text[brace.start() : end])
    raise DefinitionError(f"there is no plan in the planner's answer: {text[:500]}")


def _operation(op: _Op) -> Op:
    if op.generate is None:
        return Op(op.tool, _with_refs(op.args or {}))
    fields = msgspec.structs.asdict(op.generate)
    return Op(op.tool, op.args or {}, Generate(**_with_refs(fields)))


def _with_refs(value: Any) -> Any:
    if isinstance(value, list):
        return [_with_refs(item) for item in value]
    if not isinstance(value, dict):
        return value
    if value.keys() == {"$ref"}:
        return Ref(str(value["$ref"]))
    return {key: _with_refs(item) for key, item in value.items()}
