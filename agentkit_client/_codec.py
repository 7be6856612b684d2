"""Users' Python types to and from JSON, with pydantic models handled like msgspec's own."""

from typing import Any

import msgspec


def to_json(value: object) -> Any:
    """`value` as plain JSON data. Raises `TypeError` if it has no JSON form."""
    return msgspec.json.decode(msgspec.json.encode(value, enc_hook=_dump_model))


def to_text(value: object) -> str:
    """Text as it is, anything else as JSON."""
    if isinstance(value, str):
        return value
    return msgspec.json.encode(value, enc_hook=_dump_model).decode()


def from_json(value: object, annotation: Any) -> Any:
    """JSON data as an instance of `annotation`. Raises `msgspec.ValidationError`."""
    return msgspec.convert(value, annotation, strict=False, dec_hook=_load_model)


def schema_of(annotation: Any) -> dict[str, Any]:
    """A JSON Schema without references. Raises `TypeError` if the type has none.

    Only a recursive type keeps its `$defs`.
    """
    return _flatten(msgspec.json.schema(annotation, schema_hook=_model_schema))


def _dump_model(value: Any) -> Any:
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json", by_alias=True)
    raise TypeError(f"{type(value).__name__} has no JSON form")


def _load_model(annotation: Any, value: object) -> Any:
    return value if annotation is object else annotation.model_validate(value)


def _model_schema(annotation: Any) -> dict[str, Any]:
    if hasattr(annotation, "model_json_schema"):
        return _flatten(annotation.model_json_schema())
    raise TypeError(f"{annotation.__name__} has no JSON form")


def _flatten(schema: dict[str, Any]) -> dict[str, Any]:
    definitions = schema.pop("$defs", {})
    recursive: dict[str, Any] = {}

    def expand(node: Any, within: tuple[str, ...]) -> Any:
        if isinstance(node, list):
            return [expand(item, within) for item in node]
        if not isinstance(node, dict):
            return node
        if isinstance(node.get("$defs"), dict):  # a nested recursive model: lift them to the top
            recursive.update(node.pop("$defs"))
        name = str(node.get("$ref")).removeprefix("#/$defs/")
        if name not in definitions:
            return {key: expand(value, within) for key, value in node.items()}
        if name in within:
            recursive.update(definitions)
            return node
        siblings = {key: value for key, value in node.items() if key != "$ref"}
        return expand(definitions[name], (*within, name)) | siblings

    flat: dict[str, Any] = expand(schema, ())
    return flat | {"$defs": recursive} if recursive else flat
