"""What the items of an `Annotated` say, pydantic's among them. It does not import pydantic."""

import sys
from typing import Any

import msgspec

from agentkit_client import _codec

_CONSTRAINTS = ("gt", "ge", "lt", "le", "multiple_of", "pattern", "min_length", "max_length")


def is_pydantic_field(value: object) -> bool:
    """Whether `value` came from pydantic's `Field()`."""
    return isinstance(value, getattr(sys.modules.get("pydantic.fields"), "FieldInfo", ()))


def notes_of(item: Any) -> dict[str, Any]:
    """What one item of `Annotated` tells the model, apart from constraints."""
    if isinstance(text := getattr(item, "documentation", item), str):
        return {"description": text}
    if not is_pydantic_field(item):
        return {}
    extra = item.json_schema_extra if isinstance(item.json_schema_extra, dict) else {}
    notes = {key: getattr(item, key) for key in ("title", "description", "examples")} | extra
    return {key: _codec.to_json(value) for key, value in notes.items() if value is not None}


def pydantic_rules_of(item: Any) -> list[Any]:
    if is_pydantic_field(item):
        return list(item.metadata)
    is_theirs = type(item).__module__.startswith(("pydantic", "annotated_types"))
    return [item] if is_theirs or is_pydantic_type(item) else []


def is_pydantic_type(kind: object) -> bool:
    return hasattr(kind, "__pydantic_validator__") or hasattr(kind, "__get_pydantic_core_schema__")


def as_meta(rule: object) -> msgspec.Meta:
    limits = {key: limit for key in _CONSTRAINTS if (limit := getattr(rule, key, None)) is not None}
    if not limits:
        raise TypeError(f"pydantic cannot apply {type(rule).__name__} to this type")
    return msgspec.Meta(**limits)
