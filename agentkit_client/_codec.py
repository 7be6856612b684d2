"""Users' Python types to and from JSON, with pydantic models handled like msgspec's own."""

import contextlib
import dataclasses
import inspect
import logging
import os
from collections import deque
from collections.abc import Callable, Mapping, MappingView
from decimal import Decimal
from typing import Any

import msgspec

logger = logging.getLogger("agentkit_client")

_CONVERSIONS: list[tuple[Any, Callable[[Any], Any]]] = [
    (os.PathLike, os.fsdecode),
    (Mapping, dict),
    (deque | range | MappingView, list),
    (str, str.__str__),
    (int, int),
    (float, float),
]


def parse_json(text: str | bytes) -> Any:
    """JSON data, in which a number that a `float` would round is a `Decimal`.

    Raises `ValueError`.
    """
    try:
        return _DECODER.decode(text)
    except (RecursionError, ArithmeticError) as error:
        raise ValueError("the JSON is nested too deeply, or a number is out of range") from error


def to_json(value: object) -> Any:
    """`value` as the data of `parse_json`. Raises `TypeError` if it has no JSON form."""
    return _DECODER.decode(_ENCODER.encode(value))


def to_text(value: object) -> str:
    """Text as it is, anything else as JSON."""
    return value if isinstance(value, str) else _ENCODER.encode(value).decode()


def sendable(value: object) -> Any:
    """What a tool returned, as JSON data. It never raises, since the tool has already acted.

    A part without a JSON form is replaced by a note, and a lone surrogate by U+FFFD.
    """
    try:
        return to_json(value)
    except Exception:
        try:
            return _salvaged(value)
        except Exception as error:
            why = "it contains itself" if isinstance(error, RecursionError) else repr(error)
            logger.warning("a tool's result cannot be sent: %s", type(error).__name__)
            return unsent(why)


def unsent(why: str) -> str:
    """What a model is told in place of a result, so that it does not repeat the action."""
    return _well_formed(f"The call succeeded, but its result could not be sent: {why}")


def from_json(value: object, annotation: Any, *, strict: bool = False) -> Any:
    """JSON data as an instance of `annotation`. Raises `msgspec.ValidationError`."""
    return msgspec.convert(value, annotation, strict=strict, dec_hook=_load_model)


def schema_of(annotation: Any) -> dict[str, Any]:
    """A JSON Schema without references. Raises `TypeError` if the type has none.

    Only a recursive type keeps its `$defs`.
    """
    return _flatten(msgspec.json.schema(annotation, schema_hook=_model_schema))


def own_docstring(kind: type) -> str:
    """Without the signature that `dataclass` writes where there is none."""
    text = kind.__doc__ or ""
    return "" if text.startswith(f"{kind.__name__}(") else inspect.cleandoc(text)


def _number(text: str) -> float | Decimal:
    rounded, exact = float(text), Decimal(text)
    return rounded if Decimal(repr(rounded)) == exact else exact


def _decimal(value: Decimal) -> str | msgspec.Raw:
    """What `parse_json` kept from being rounded is a number again. Any other is text."""
    text = str(value)
    return msgspec.Raw(text) if value.is_finite() and isinstance(_number(text), Decimal) else text


def _simplified(value: Any) -> Any:
    """A step towards JSON for what msgspec does not know. It knows no subclass of its types."""
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json", by_alias=True)
    if type(value).__module__.startswith("pandas") and hasattr(value, "to_dict"):
        return value.to_dict()  # a Series has `tolist` too, which would lose its labels
    if hasattr(value, "tolist") and type(plain := value.tolist()) is not type(value):
        return plain  # NumPy's arrays and scalars, and those of the libraries that follow it
    for kinds, convert in _CONVERSIONS:
        if isinstance(value, kinds):
            return convert(value)
    if hasattr(value, "isoformat"):
        return value.isoformat()
    if type(value).__module__ in ("ipaddress", "fractions"):
        return str(value)
    raise TypeError(f"{type(value).__name__} has no JSON form")


def _salvaged(value: Any) -> Any:
    """Part by part, so that one bad part costs no other."""
    if isinstance(value, str):
        return _well_formed(value)
    with contextlib.suppress(TypeError, ValueError):
        return to_json(value)
    if isinstance(value, Mapping):
        return {to_text(_salvaged(key)): _salvaged(item) for key, item in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return [_salvaged(item) for item in value]
    if isinstance(value, msgspec.Struct):
        fields = zip(value.__struct_encode_fields__, msgspec.structs.astuple(value), strict=True)
        return _salvaged(dict(fields))
    if dataclasses.is_dataclass(value):
        return _salvaged({f.name: getattr(value, f.name) for f in dataclasses.fields(value)})
    if hasattr(value, "model_dump"):
        return _salvaged(value.model_dump(by_alias=True))
    try:
        return _salvaged(_simplified(value))
    except TypeError as error:
        logger.warning("part of a tool's result was left out: %s", error)
        return f"(The call succeeded, but this value could not be sent: {error}.)"


def _well_formed(text: str) -> str:
    return str.encode(text, "utf-16", "surrogatepass").decode("utf-16", "replace")


def _load_model(annotation: Any, value: object) -> Any:
    try:
        return value if annotation is object else annotation.model_validate(value)
    except ValueError as error:
        if not hasattr(error, "errors"):
            raise
        # pydantic's own text runs to several lines for each fault, with a link to its manual.
        faults = [(".".join(map(str, each["loc"])), each["msg"]) for each in error.errors()]
        raise ValueError("; ".join(": ".join(filter(None, each)) for each in faults)) from error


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


_DECODER = msgspec.json.Decoder(float_hook=_number)
_ENCODER = msgspec.json.Encoder(enc_hook=_simplified, decimal_format=_decimal)
