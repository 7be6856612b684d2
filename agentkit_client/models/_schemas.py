"""JSON Schemas in the forms that providers take."""

from collections.abc import Callable, Collection
from typing import Any

from agentkit_client import _codec
from agentkit_client._codec.repairs import types_of, with_own_top
from agentkit_client.models._messages import Json, ToolSchema

_ONE_SCHEMA = ("items", "additionalProperties", "not")
_LISTS_OF_SCHEMAS = ("anyOf", "oneOf", "allOf", "prefixItems", "items")
_SCHEMAS_BY_NAME = ("properties", "$defs", "definitions")
_SAYS_WHAT_IT_IS = {"type", "anyOf", "enum", "const"}
_ENFORCED = {*_SAYS_WHAT_IT_IS, "description", "properties", "items"}
_NOT_ENFORCEABLE = {"$ref", "allOf", "oneOf", "not", "prefixItems", "patternProperties"}
_TYPE_NAMES = {str: "string", int: "integer", bool: "boolean", type(None): "null"}
_COMBINED = ("allOf", "anyOf", "oneOf")


class _NotEnforceableError(Exception):
    pass


def declared(tool: ToolSchema, schema_key: str, unknown_keywords: Collection[str] = ()) -> Json:
    """A tool as every format has it, which differ in what they call its schema."""
    schema = for_tool(tool.parameters, unknown_keywords)
    return {"name": tool.name, "description": tool.description, schema_key: schema}


def for_tool(schema: Json, unknown_keywords: Collection[str] = ()) -> Json:
    """An object at the top, and `items` in every array. A tuple's order moves to its text."""

    def adapt(node: Json) -> Json:
        is_old_tuple = isinstance(node.get("items"), list)
        if members := node.pop("items" if is_old_tuple else "prefixItems", None):
            order = f"The items, in order: {_codec.to_text(members)}"
            node["description"] = f"{node.get('description', '')} {order}".strip()
            members = [*members, node["items"]] if node.get("items") else members
            kinds = [each for at, each in enumerate(members) if each not in members[:at]]
            node["items"] = kinds[0] if len(kinds) == 1 else {"anyOf": kinds}
        kind = node.get("type")
        is_array = "array" in kind if isinstance(kind, list) else kind == "array"
        if is_array and not isinstance(node.get("items"), dict):
            node["items"] = {}
        return {key: value for key, value in node.items() if key not in unknown_keywords}

    return {"type": "object", "properties": {}, **_rewritten(_as_one_object(schema), adapt)}


def for_answer(schema: Json) -> Json | None:
    """The form that a provider can enforce, or `None` if that would rule out a right answer.

    Every field is required in it, so one that may be left out may be null. Limits such as
    `minimum` are left to our own check.
    """

    def close(node: Json) -> Json:
        kind = node.get("type")
        kinds = kind if isinstance(kind, list) else [kind]
        if (
            node.keys() & _NOT_ENFORCEABLE
            or not node.keys() & _SAYS_WHAT_IT_IS
            or ("array" in kinds and not isinstance(node.get("items"), dict))
            or (
                "object" in kinds and (node.get("additionalProperties") or "properties" not in node)
            )
        ):
            raise _NotEnforceableError
        kept = {key: value for key, value in node.items() if key in _ENFORCED}
        if values := node.get("enum") or ([node["const"]] if "const" in node else ()):
            types = sorted({_TYPE_NAMES.get(type(each), "number") for each in values})
            kept.setdefault("type", types if types[1:] else types[0])
        if "object" in kinds:
            fields = {
                name: field if name in node.get("required", ()) else _or_null(field)
                for name, field in node["properties"].items()
            }
            kept |= {"properties": fields, "required": list(fields), "additionalProperties": False}
        return kept

    try:
        return _rewritten(schema, close) if schema.get("type") == "object" else None
    except _NotEnforceableError:
        return None


def _or_null(schema: Json) -> Json:
    options = schema.get("anyOf", [schema])
    if any("null" in types_of(option) for option in options):
        return schema
    return {**(schema if "anyOf" in schema else {}), "anyOf": [*options, {"type": "null"}]}


def _as_one_object(schema: Json) -> Json:
    """Providers refuse a choice of schemas at the top, so it moves into the description."""
    schema, definitions = with_own_top(schema), {"$defs": schema.get("$defs", {})}
    if not (rules := {key: schema[key] for key in _COMBINED if key in schema}):
        return schema
    parts = [with_own_top(definitions | part) for each in rules.values() for part in each]
    properties = {k: v for each in (*parts, schema) for k, v in each.get("properties", {}).items()}
    rule = f"The arguments must also fit: {_codec.to_text(rules)}"
    merged = {"properties": properties, "description": f"{schema.get('description', '')} {rule}"}
    return {key: value for key, value in schema.items() if key not in rules} | merged


def _rewritten(schema: Any, change: Callable[[Json], Json]) -> Any:
    """A copy with `change` applied to each schema in it, from the inside out."""
    if not isinstance(schema, dict):
        return schema
    node = dict(schema)
    for key, value in schema.items():
        if key in _LISTS_OF_SCHEMAS and isinstance(value, list):
            node[key] = [_rewritten(each, change) for each in value]
        elif key in _ONE_SCHEMA:
            node[key] = _rewritten(value, change)
        elif key in _SCHEMAS_BY_NAME and isinstance(value, dict):
            node[key] = {name: _rewritten(each, change) for name, each in value.items()}
    return change(node)
