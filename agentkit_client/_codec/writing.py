"""Python values as JSON data and text, with every digit of every number."""

import base64
import contextlib
import logging
import math
import os
from collections import deque
from collections.abc import Callable, Mapping, MappingView
from decimal import Decimal
from typing import Any

import msgspec

logger = logging.getLogger("agentkit_client")

_BINARY = (bytes, bytearray, memoryview)
_MOST_BITS = 14_000  # Python writes no integer of more than 4,300 digits
_CONVERSIONS: list[tuple[Any, Callable[[Any], Any]]] = [
    (os.PathLike, os.fsdecode),
    (Mapping, dict),
    (deque | range | MappingView, list),
    (str, str.__str__),
    (int, int),
    (float, float),
]


class LongFloat(float):
    """A `float` to compute with, which is written with all the digits that it came with."""

    def __init__(self, exact: Decimal) -> None:
        self.exact = exact


def parse_json(text: str | bytes) -> Any:
    """JSON data, with a `Decimal` for a number that a `float` would round. Raises `ValueError`."""
    try:
        return _DECODER.decode(text)
    except (RecursionError, ArithmeticError) as error:
        raise ValueError("the JSON is nested too deeply, or a number is out of range") from error


def to_json(value: object) -> Any:
    """`value` as the data of `parse_json`. Raises `TypeError` if it has no JSON form."""
    return _DECODER.decode(encode(value))


def to_text(value: object) -> str:
    """Text as it is, anything else as JSON."""
    return value if isinstance(value, str) else encode(value).decode()


def sendable(value: object) -> Any:
    """What a tool returned, as JSON data. It never raises, since the tool has already acted."""
    try:
        return _sendable(value)
    except Exception as error:
        logger.warning("a tool's result cannot be sent: %s", type(error).__name__)
        return unsent("it contains itself" if isinstance(error, RecursionError) else repr(error))


def unsent(why: str) -> str:
    """What a model is told in place of a result, so that it does not repeat the action."""
    return str(well_formed(f"The call succeeded, but its result could not be sent: {why}"))


def _sendable(value: Any) -> Any:
    """Part by part, so that one bad part costs no other."""
    if isinstance(value, str):
        return well_formed(value)
    if type(value) is float:
        return value if math.isfinite(value) else None
    if value is None or type(value) in (bool, int):
        return str(Decimal(value)) if value and value.bit_length() > _MOST_BITS else value
    if type(value) is Decimal and not isinstance(_decimal(value), str):
        return value
    if isinstance(value, Mapping):
        pairs = [[_sendable(key), _sendable(item)] for key, item in value.items()]
        by_key = {to_text(key): item for key, item in pairs}
        return by_key if len(by_key) == len(pairs) else pairs  # 1 and "1" are one key in JSON
    if isinstance(value, list | tuple):
        return [_sendable(item) for item in value]
    if isinstance(value, _BINARY):
        return _labelled(bytes(value))
    return _sendable(msgspec.to_builtins(value, builtin_types=_BINARY, enc_hook=_or_a_note))


def _labelled(data: bytes) -> str | dict[str, str]:
    with contextlib.suppress(UnicodeDecodeError):
        if b"\0" not in data:
            return data.decode()
    return {"encoding": "base64", "data": base64.b64encode(data).decode()}


def _or_a_note(value: Any) -> Any:
    try:
        return _sendable(_simplified(value))
    except (TypeError, ValueError, AttributeError) as error:
        if hasattr(value, "model_dump"):
            return _sendable(value.model_dump(by_alias=True))
        logger.warning("part of a tool's result was left out: %s", error)
        return f"(The call succeeded, but this value could not be sent: {error}.)"


def _simplified(value: Any) -> Any:
    """A step towards JSON for what msgspec does not know. It knows no subclass of its types."""
    library = type(value).__module__.partition(".")[0]
    if isinstance(value, LongFloat):
        return value.exact
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json", by_alias=True)
    if library == "pandas" and type(value).__name__ in ("NAType", "NaTType"):
        return None
    if library == "pandas" and hasattr(value, "to_dict"):
        # Rows and columns may share a label, so labels cannot be keys.
        return (value.to_frame() if value.ndim == 1 else value).to_dict("tight")
    if library == "numpy" and hasattr(value, "dtype"):  # `tolist` would drop names and units
        if names := value.dtype.names:
            return list(value) if value.ndim else {name: value[name] for name in names}
        if value.dtype.kind in "mM":
            return list(value) if value.ndim else str(value)
    if hasattr(value, "tolist") and type(plain := value.tolist()) is not type(value):
        return plain  # NumPy's arrays and scalars, and those of the libraries that follow it
    for kinds, convert in _CONVERSIONS:
        if isinstance(value, kinds):
            return convert(value)
    if hasattr(value, "isoformat"):
        return value.isoformat()
    if library in ("ipaddress", "fractions", "pandas", "pydantic") or hasattr(value, "descr"):
        return str(value)  # `descr` marks one of NumPy's types of data
    raise TypeError(f"{type(value).__name__} has no JSON form")


def well_formed(value: Any) -> Any:
    """JSON data with U+FFFD for each lone surrogate, which UTF-8 cannot hold."""
    if type(value) is str and value.isascii():
        return value
    if isinstance(value, str):
        return str.encode(value, "utf-16", "surrogatepass").decode("utf-16", "replace")
    if isinstance(value, dict):
        return {well_formed(key): well_formed(item) for key, item in value.items()}
    return [well_formed(item) for item in value] if isinstance(value, list | tuple) else value


def _number(text: str) -> float | Decimal:
    rounded, exact = float(text), Decimal(text)
    return rounded if Decimal(repr(rounded)) == exact else exact


def _decimal(value: Decimal) -> str | msgspec.Raw:
    """What `parse_json` kept from being rounded is a number again. Any other is text."""
    text = str(value)
    return msgspec.Raw(text) if value.is_finite() and isinstance(_number(text), Decimal) else text


_DECODER = msgspec.json.Decoder(float_hook=_number)
encode = msgspec.json.Encoder(enc_hook=_simplified, decimal_format=_decimal).encode
