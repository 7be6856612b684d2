"""A call's JSON as the model meant it, going by the tool's schema."""

from collections.abc import Iterator
from typing import Any

from agentkit_client import _codec
from agentkit_client._definition import names

Schema = dict[str, Any]


def as_meant(arguments: dict[str, Any], schema: Schema) -> dict[str, Any]:
    """Makes two repairs, at any depth.

    The server parses any string that holds JSON, which is undone where a string is wanted. And
    models write `null` for what they mean to leave out, so it is dropped where it is not allowed.
    """
    return dict(_Repair(schema).of(arguments, schema))


class _Repair:
    def __init__(self, root: Schema) -> None:
        self._definitions = root.get("$defs", {})

    def of(self, value: Any, schema: Any) -> Any:
        if not isinstance(value, dict | list):
            return value
        options = list(self._options(schema))
        if isinstance(value, list) and (arrays := _of_type(options, "array")):
            return [self.of(item, arrays[0].get("items")) for item in value]
        if isinstance(value, dict) and (objects := _of_type(options, "object")):
            best = min(objects, key=lambda each: len(value.keys() - each.get("properties", value)))
            properties, others = best.get("properties", {}), best.get("additionalProperties")
            optional = properties.keys() - best.get("required", ())
            return {
                key: self.of(item, properties.get(key, others))
                for key, item in value.items()
                if item is not None or key not in optional or self._allows_null(properties[key])
            }
        return _codec.to_text(value) if _of_type(options, "string") else value

    def _options(self, schema: Any) -> Iterator[Schema]:
        if not isinstance(schema, dict):
            return
        schema = self._definitions.get(str(schema.get("$ref")).removeprefix("#/$defs/"), schema)
        if alternatives := schema.get("anyOf") or schema.get("oneOf"):
            for alternative in alternatives:
                yield from self._options(alternative)
        else:
            yield schema

    def _allows_null(self, schema: Any) -> bool:
        return not isinstance(schema, dict) or any(
            "null" in names.listed(option.get("type", "null"))
            and None in option.get("enum", [None])
            for option in self._options(schema)
        )


def _of_type(options: list[Schema], kind: str) -> list[Schema]:
    return [option for option in options if kind in names.listed(option.get("type"))]
