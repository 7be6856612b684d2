"""A tool's step as it is stored: its value or its failure, which come back as they were."""

import contextlib
import typing
from collections.abc import Callable, Iterator
from typing import Any

import msgspec

from agentkit_client import _codec
from agentkit_client._definition.parameters import annotated_part
from agentkit_client._engine.journal import entries as e
from agentkit_client._engine.store import MAX_ENTRY_BYTES
from agentkit_client._run.supervisor import describe
from agentkit_client.errors import AgentError, DefinitionError


class _Failure(msgspec.Struct):
    kind: str
    description: str
    args: list[Any]
    attributes: dict[str, Any]


def value_entry(key: str, name: str, function: Callable[..., Any], value: Any) -> e.Noted:
    """Raises `DefinitionError` unless the same value would come back."""
    subject = f"step {name!r} has run, but its value cannot be stored"
    try:
        stored = _codec.to_text([value]).encode()
        noted = e.Noted(key, value=msgspec.Raw(stored))
        restored = value_in(noted, function)
    except (TypeError, ValueError, RecursionError, msgspec.MsgspecError) as error:
        raise DefinitionError(f"{subject}: {error}") from error
    if len(stored) > MAX_ENTRY_BYTES - 1000:
        raise DefinitionError(f"{subject}: it has {len(stored):,} bytes, of {MAX_ENTRY_BYTES:,}")
    if _type_of(function) is Any and not _is_plain(value, restored):
        kind = type(value).__name__
        raise DefinitionError(f"{subject}: give its function a return type, such as {kind}")
    return noted


def value_in(noted: e.Noted, function: Callable[..., Any]) -> Any:
    (data,) = _codec.parse_json(bytes(noted.value))
    return data if (kind := _type_of(function)) is Any else _codec.from_json(data, kind)


def failure_entry(key: str, error: Exception) -> e.Noted:
    attributes = {}
    for name, value in vars(error).items():
        with contextlib.suppress(TypeError, ValueError, RecursionError):
            attributes[name] = _codec.to_json(value)
    args = [each if isinstance(each, int | float | None) else _text(each) for each in error.args]
    failure = _Failure(_name_of(type(error)), describe(error)[:10_000], args, attributes)
    return e.Noted(key, value=msgspec.Raw(msgspec.json.encode(failure)))


def failure_in(noted: e.Noted) -> Exception:
    """Nothing is imported or constructed on the journal's word: the class must be loaded."""
    failure = msgspec.json.decode(noted.value, type=_Failure)
    for kind in _kinds_within(Exception):
        if _name_of(kind) == failure.kind:
            with contextlib.suppress(TypeError):  # a compiled class may not be made like this
                error = kind.__new__(kind, *failure.args)
                (OSError if isinstance(error, OSError) else Exception).__init__(
                    error, *failure.args
                )
                vars(error).update(failure.attributes)
                return error
    return AgentError(failure.description)


def fingerprint(arguments: Any) -> str:
    """What has no JSON form, such as a client, counts only by its type."""
    encoded = msgspec.json.encode(arguments, enc_hook=_stand_in, order="deterministic")
    return encoded.decode()


def _stand_in(value: object) -> Any:
    try:
        return _codec.to_json(value)
    except TypeError:
        return type(value).__name__


def _type_of(function: Callable[..., Any]) -> Any:
    try:
        return typing.get_type_hints(annotated_part(function), include_extras=True).get(
            "return", Any
        )
    except (NameError, TypeError):  # a built-in, or a name that is only for type checkers
        return Any


def _is_plain(value: Any, restored: Any) -> bool:
    return isinstance(restored, type(value)) and bool(value == restored)


def _text(value: object) -> str:
    return str(_codec.sendable(str(value)))[:10_000]


def _name_of(kind: type) -> str:
    return f"{kind.__module__}.{kind.__qualname__}"


def _kinds_within(kind: type[Exception]) -> Iterator[type[Exception]]:
    yield kind
    for each in reversed(kind.__subclasses__()):  # a class that was defined again comes first
        yield from _kinds_within(each)
