"""A tool's step as it is stored: its value or its failure, which come back as they were."""

import contextlib
import functools
import sys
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

_UNSTORABLE = (TypeError, ValueError, RecursionError, NameError, AttributeError)


class _Failure(msgspec.Struct):
    kind: str
    description: str
    args: list[Any]
    attributes: dict[str, tuple[str, Any]]  # each with the name of its class
    text: str


def value_entry(key: str, name: str, function: Callable[..., Any], value: Any) -> e.Noted:
    """Raises `DefinitionError` unless the same value would come back."""
    subject = f"step {name!r} has run, but its value cannot be stored"
    try:
        stored = _codec.to_text([value]).encode()
        noted = e.Noted(key, value=msgspec.Raw(stored))
        restored = value_in(noted, function)
    except _UNSTORABLE as error:
        raise DefinitionError(f"{subject}: {error}") from error
    if len(stored) > MAX_ENTRY_BYTES - 1000:
        raise DefinitionError(f"{subject}: it has {len(stored):,} bytes, of {MAX_ENTRY_BYTES:,}")
    if _type_of(function) is Any and not _is_plain(value, restored):
        kind = type(value).__name__
        raise DefinitionError(f"{subject}: give its function a return type, such as {kind}")
    if _can_be_compared(value) and value != restored:
        raise DefinitionError(f"{subject}: it would come back changed, as its return type is loose")
    return noted


def value_in(noted: e.Noted, function: Callable[..., Any]) -> Any:
    (data,) = _codec.parse_json(bytes(noted.value))
    return data if (kind := _type_of(function)) is Any else _codec.from_json(data, kind)


def failure_entry(key: str, error: Exception, hide: Callable[[str], str] = str) -> e.Noted:
    """It keeps the attributes that would come back the same. `hide` takes secrets out of text."""
    attributes = {}
    for name, value in vars(error).items():
        with contextlib.suppress(*_UNSTORABLE):
            stored = _name_of(type(value)), _codec.parse_json(hide(_codec.to_text([value])))[0]
            if _attribute(*stored) == value:
                attributes[name] = stored
    given = error.__reduce__()[1] if isinstance(error, OSError) else error.args  # with its path
    args = [a if isinstance(a, int | float | None) else hide(_text(a)) for a in given]
    description, text = hide(describe(error))[:10_000], hide(_text(error))
    failure = _Failure(_name_of(type(error)), description, args, attributes, text)
    return e.Noted(key, value=msgspec.Raw(msgspec.json.encode(failure)))


def failure_in(noted: e.Noted, among: type[Exception] = Exception) -> Exception:
    """Nothing is imported or constructed on the journal's word: the class must be loaded."""
    failure = msgspec.json.decode(noted.value, type=_Failure)
    for kind in _kinds_within(among):
        if _name_of(kind) == failure.kind:
            with contextlib.suppress(TypeError):  # a compiled class may not be made like this
                return _rebuilt(kind, failure)
    return AgentError(failure.description)


def _rebuilt(kind: type[Exception], failure: _Failure) -> Exception:
    def build(made: type[Exception]) -> Exception:
        error = made.__new__(made, *failure.args)
        (OSError if isinstance(error, OSError) else Exception).__init__(error, *failure.args)
        for name, stored in failure.attributes.items():
            with contextlib.suppress(*_UNSTORABLE):
                vars(error)[name] = _attribute(*stored)
        return error

    with contextlib.suppress(Exception):  # its text may need an attribute that was not kept
        if str(error := build(kind)) == failure.text:
            return error
    shown = dict.fromkeys(("__str__", "__repr__"), lambda _: failure.text)
    names = {"__module__": kind.__module__, "__qualname__": kind.__qualname__}
    return build(type(kind.__name__, (kind,), {**shown, **names}))


def _attribute(kind: str, data: Any) -> Any:
    if data is None:
        return None
    module, _, path = kind.partition(":")
    found = functools.reduce(getattr, path.split("."), sys.modules.get(module))
    return _codec.from_json(data, found)


def _type_of(function: Callable[..., Any]) -> Any:
    try:
        return typing.get_type_hints(annotated_part(function), include_extras=True).get(
            "return", Any
        )
    except (NameError, TypeError):  # a built-in, or a name that is only for type checkers
        return Any


def _can_be_compared(value: object) -> bool:
    return any("__eq__" in vars(kind) for kind in type(value).__mro__[:-1])


def _is_plain(value: Any, restored: Any) -> bool:
    return isinstance(restored, type(value)) and bool(value == restored)


def _text(value: object) -> str:
    return str(_codec.sendable(str(value)))[:10_000]


def _name_of(kind: type) -> str:
    return f"{kind.__module__}:{kind.__qualname__}"


def _kinds_within(kind: type[Exception]) -> Iterator[type[Exception]]:
    yield kind
    for each in reversed(kind.__subclasses__()):  # a class that was defined again comes first
        yield from _kinds_within(each)
