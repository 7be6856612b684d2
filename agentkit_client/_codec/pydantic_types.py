"""pydantic's types and rules. It is imported only for those, whose writer has it installed."""

import sys
from typing import Any

import msgspec

from agentkit_client._codec.stand_ins import Schema, stand_in
from agentkit_client._codec.writing import encode, to_json

_CONSTRAINTS = ("gt", "ge", "lt", "le", "multiple_of", "pattern", "min_length", "max_length")
_MARKS = ("__pydantic_validator__", "__pydantic_config__", "__get_pydantic_core_schema__")


def is_field(value: object) -> bool:
    """Whether `value` came from pydantic's `Field()`."""
    return isinstance(value, getattr(sys.modules.get("pydantic.fields"), "FieldInfo", ()))


def is_type(kind: object) -> bool:
    """A plain dataclass is one too, if it has a `Field()` for a default or with an alias."""
    fields = getattr(kind, "__dataclass_fields__", {}).values()
    notes = (item for f in fields for item in getattr(f.type, "__metadata__", ()))
    return (
        any(hasattr(kind, mark) for mark in _MARKS)
        or any(is_field(f.default) for f in fields)
        or any(is_field(item) and item.validation_alias for item in notes)
    )


def notes_of(field: Any) -> Schema:
    extra = field.json_schema_extra if isinstance(field.json_schema_extra, dict) else {}
    notes = {key: getattr(field, key) for key in ("title", "description", "examples")} | extra
    return {key: to_json(value) for key, value in notes.items() if value is not None}


def rules_of(item: Any) -> list[Any]:
    """What pydantic must enforce of one item of `Annotated`."""
    if is_field(item):
        tag = [type(item)(discriminator=item.discriminator)] if item.discriminator else []
        return [*tag, *item.metadata]
    is_theirs = type(item).__module__.startswith(("pydantic", "annotated_types"))
    return [item] if is_theirs or is_type(item) else []


def as_meta(rule: object) -> msgspec.Meta:
    limits = {key: limit for key in _CONSTRAINTS if (limit := getattr(rule, key, None)) is not None}
    if not limits:
        raise TypeError(f"pydantic cannot apply {type(rule).__name__} to this type")
    return msgspec.Meta(**limits)


def through_pydantic(annotation: Any) -> type:
    import pydantic.json_schema  # noqa: PLC0415
    import pydantic_core  # noqa: PLC0415

    class MarkingDecimals(pydantic.json_schema.GenerateJsonSchema):
        def decimal_schema(self, schema: Any) -> Schema:
            return {"format": "decimal"} | super().decimal_schema(schema)

    def load(value: object) -> Any:
        try:
            return adapter.validate_json(encode(value))
        except pydantic.ValidationError as error:
            # Its own text runs to several lines for each fault, with a link to its manual.
            faults = [(".".join(map(str, each["loc"])), each["msg"]) for each in error.errors()]
            raise ValueError("; ".join(": ".join(filter(None, f)) for f in faults)) from error

    try:
        adapter = pydantic.TypeAdapter(annotation)
        schema = encode(adapter.json_schema(schema_generator=MarkingDecimals))
    except (pydantic.PydanticUserError, pydantic_core.SchemaError) as error:
        raise TypeError(str(error).partition("\n")[0]) from error
    return stand_in(lambda: msgspec.json.decode(schema), load)
