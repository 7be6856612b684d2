"""Checks arguments against a tool's JSON Schema, where there is no Python type to check them.

It knows the keywords that tools' schemas are made of, and lets any other pass.
"""

import contextlib
import operator
import re
from collections.abc import Iterator, Mapping
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any
from uuid import UUID

import msgspec

from agentkit_client import _codec
from agentkit_client._codec.repairs import of_item, of_key, types_of

_TYPES: dict[str, type | tuple[type, ...]] = {
    "null": type(None),
    "boolean": bool,
    "integer": int,
    "number": (int, float, Decimal),
    "string": str,
    "array": list,
    "object": dict,
}
_FORMATS = {"date": date, "date-time": datetime, "time": time, "uuid": UUID, "decimal": Decimal}
_BOUNDS = {
    "minimum": (operator.ge, "at least"),
    "exclusiveMinimum": (operator.gt, "above"),
    "maximum": (operator.le, "at most"),
    "exclusiveMaximum": (operator.lt, "below"),
}


def mismatches(arguments: dict[str, Any], schema: Mapping[str, Any]) -> list[str]:
    """Each as a phrase. An argument that the schema does not list is one, unless it says so."""
    closed = {"additionalProperties": not schema.get("properties"), **schema}
    return list(_Checker(schema).check(arguments, closed, ""))


class _Checker:
    def __init__(self, root: Mapping[str, Any]) -> None:
        self._root = root

    def check(self, value: Any, schema: Any, path: str) -> Iterator[str]:
        if schema is False:
            yield f"{path!r} is unknown"
        if not isinstance(schema, Mapping):
            return
        if "$ref" in schema:
            yield from self.check(value, self._at(schema["$ref"]), path)
        for part in schema.get("allOf", ()):
            yield from self.check(value, part, path)
        if options := schema.get("anyOf") or schema.get("oneOf"):
            found = [list(self.check(value, option, path)) for option in options]
            yield from found[0] if all(found) else ()
        if demand := next(_unmet(value, schema), None):
            yield f"{path!r} must be {demand}, not {_codec.to_text([value])[1:-1]}"
        elif isinstance(value, dict):
            yield from self._check_object(value, schema, path and f"{path}.")
        elif isinstance(value, list):
            for index, item in enumerate(value):
                yield from self.check(item, of_item(schema, index), f"{path}[{index}]")

    def _at(self, reference: str) -> Any:
        node: Any = self._root
        with contextlib.suppress(LookupError, TypeError, ValueError):
            for key in reference.split("/")[1:]:
                node = node[int(key) if isinstance(node, list) else key]
            return node if reference.startswith("#") else None

    def _check_object(
        self, value: dict[str, Any], schema: Mapping[str, Any], prefix: str
    ) -> Iterator[str]:
        for key in schema.get("required", ()):
            if key not in value:
                yield f"{prefix + key!r} is missing"
        for key, item in value.items():
            yield from self.check(item, of_key(schema, key), prefix + key)


def _unmet(value: Any, schema: Mapping[str, Any]) -> Iterator[str]:
    kinds = ["string", "number"] if schema.get("format") == "decimal" else types_of(schema)
    if kinds and not any(_is_of(value, each) for each in kinds):
        yield f"of type {' or '.join(kinds)}"
    allowed = [schema["const"]] if "const" in schema else schema.get("enum")
    if allowed and value not in allowed:
        yield f"one of {_codec.to_text(allowed)}"
    if _is_of(value, "number"):
        for keyword, (holds, words) in _BOUNDS.items():
            bound: Any = schema.get(keyword)
            if _is_of(bound, "number") and not holds(value, bound):
                yield f"{words} {bound}"
    if isinstance(value, str | list):
        unit = "Length" if isinstance(value, str) else "Items"
        if len(value) < (least := schema.get(f"min{unit}", 0)):
            yield f"at least {least} long"
        if len(value) > (most := schema.get(f"max{unit}", len(value))):
            yield f"at most {most} long"
    if isinstance(value, str):
        yield from _unmet_by_text(value, schema)


def _unmet_by_text(text: str, schema: Mapping[str, Any]) -> Iterator[str]:
    with contextlib.suppress(re.error):  # a pattern in another language's dialect
        if not re.search(schema.get("pattern", ""), text):
            yield f"text that matches {schema['pattern']}"
    try:
        msgspec.convert(text, _FORMATS.get(schema.get("format", ""), str))
    except msgspec.ValidationError:
        yield f"a valid {schema['format']}"


def _is_of(value: Any, kind: str) -> bool:
    if isinstance(value, bool):
        return kind == "boolean"
    is_whole = kind == "integer" and isinstance(value, float) and value.is_integer()
    return is_whole or isinstance(value, _TYPES.get(kind, object))
