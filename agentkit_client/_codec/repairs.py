"""JSON data as its writer meant it, going by its schema."""

import re
from collections.abc import Callable, Iterator, Mapping
from decimal import Decimal
from typing import Any

import msgspec

Schema = dict[str, Any]

_NOT_FINITE = re.compile(r"\s*[-+]?(s?nan\d*|inf(inity)?)\s*", re.IGNORECASE)


def with_exact_decimals(data: Any, schema: Schema) -> Any:
    """A long number that is meant for a `Decimal` becomes text, which no parser rounds.

    Text such as "NaN" is refused for a number, since it would pass every comparison with a limit.
    """

    def change(value: Any, options: list[Schema]) -> Any:
        if isinstance(value, str) and _NOT_FINITE.fullmatch(value) and _wants_number(options):
            raise msgspec.ValidationError(f"{value!r} is not a finite number")
        is_meant = isinstance(value, Decimal) and any(o.get("format") == "decimal" for o in options)
        return str(value) if is_meant else value

    return rewritten(data, schema, change)


def without_forbidden_nulls(data: Any, schema: Schema) -> Any:
    """Models write `null` for a field that they mean to leave out."""

    def change(value: Any, options: list[Schema]) -> Any:
        if not isinstance(value, dict):
            return value
        optional = {
            key
            for option in options
            if not has_other_tag(option, value)
            for key, own in option.get("properties", {}).items()
            if key not in option.get("required", ())
            and not any(map(_allows_null, options_of([own], schema)))
        }
        return {key: item for key, item in value.items() if item is not None or key not in optional}

    return rewritten(data, schema, change)


def rewritten(data: Any, root: Schema, change: Callable[[Any, list[Schema]], Any]) -> Any:
    """With `change` applied at every depth, given each value and the schemas that it may fit."""

    def walk(value: Any, schemas: list[Any]) -> Any:
        options = list({id(each): each for each in options_of(schemas, root)}.values())
        value = change(value, options)
        if isinstance(value, dict):
            return {k: walk(v, [of_key(o, k) for o in options]) for k, v in value.items()}
        if isinstance(value, list):
            return [walk(v, [of_item(o, i) for o in options]) for i, v in enumerate(value)]
        return value

    return walk(data, [root])


def has_other_tag(schema: Schema, value: dict[str, Any]) -> bool:
    """Whether a field that can have only one value shows that the object is of another class."""
    fields = schema.get("properties", {})
    return any(
        len(allowed := [field["const"]] if "const" in field else field.get("enum", ())) == 1
        and item not in (None, *allowed)
        for key, item in value.items()
        if isinstance(field := fields.get(key), dict)
    )


def with_own_top(schema: Schema) -> Schema:
    """A recursive type's schema begins with a reference, in place of the object itself."""
    top = schema.get("$defs", {}).get(schema.get("$ref", "").rpartition("/")[2])
    return top | {key: value for key, value in schema.items() if key != "$ref"} if top else schema


def types_of(schema: Mapping[str, Any]) -> list[str]:
    return [kind] if isinstance(kind := schema.get("type", []), str) else kind


def options_of(schemas: list[Any], root: Schema) -> Iterator[Schema]:
    for given in schemas:
        if isinstance(given, dict):
            schema = root.get("$defs", {}).get(str(given.get("$ref")).split("/")[-1], given)
            alternatives = schema.get("anyOf") or schema.get("oneOf")
            yield schema
            yield from options_of(alternatives or [], root)


def of_key(schema: Mapping[str, Any], key: str) -> Any:
    return schema.get("properties", {}).get(key, schema.get("additionalProperties"))


def of_item(schema: Mapping[str, Any], index: int) -> Any:
    leading = schema.get("prefixItems", ())
    return leading[index] if index < len(leading) else schema.get("items")


def _wants_number(options: list[Schema]) -> bool:
    kinds = {kind for option in options for kind in types_of(option)}
    is_decimal = any(option.get("format") == "decimal" for option in options)
    return is_decimal or ("number" in kinds and "string" not in kinds)


def _allows_null(schema: Schema) -> bool:
    if "anyOf" in schema or "oneOf" in schema:
        return False  # its alternatives have the say
    return "null" in (types_of(schema) or ["null"]) and None in schema.get("enum", [None])
