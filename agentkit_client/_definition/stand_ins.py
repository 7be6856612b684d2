"""Annotations that msgspec would refuse or not enforce, rewritten so that `_codec` can use them.

Each such part is replaced by a stand-in: a class with the two methods of a pydantic model that
`_codec` calls. Everything else is left to msgspec.
"""

import contextlib
import dataclasses
import functools
import os
import typing
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path, PurePath
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, get_args, get_origin

import msgspec

from agentkit_client import _codec
from agentkit_client._definition import records
from agentkit_client._definition.metadata import (
    as_meta,
    is_pydantic_type,
    notes_of,
    pydantic_rules_of,
)
from agentkit_client._definition.parameters import aliased, is_alias

Schema = dict[str, Any]

_UNIONS = (typing.Union, UnionType)
_NEAREST_KNOWN: dict[Any, Any] = {object: Any, os.PathLike: Path, Iterable: list}


def adapted(annotation: Any, scope: Mapping[str, Any]) -> Any:
    """`annotation` for `_codec`. Raises `TypeError` or `NameError` if it cannot be described.

    Args:
        scope: Local names that the annotations of a class's fields may use.
    """
    return _Adapter(scope).adapt(annotation)


class _StandIn(type):
    def __instancecheck__(cls, instance: object) -> bool:
        return True  # msgspec checks that a hook returns what it was asked for


def _stand_in(schema: Callable[[], Schema], load: Callable[[Any], Any]) -> type:
    return _StandIn("StandIn", (), {"model_json_schema": schema, "model_validate": load})


class _Adapter:
    """Rewrites one annotation. It remembers named types, since they may hold themselves."""

    def __init__(self, scope: Mapping[str, Any]) -> None:
        self._scope = scope
        self._named: dict[Any, type] = {}

    def adapt(self, annotation: Any) -> Any:
        if annotation is ... or (not _hides_rules(annotation, set()) and _is_known(annotation)):
            return annotation
        origin, arguments = get_origin(annotation), get_args(annotation)
        if is_alias(annotation):
            return self._alias(annotation)
        if origin is Annotated:
            return self._annotated(arguments[0], arguments[1:])
        if origin in _UNIONS:
            return self._union(arguments)
        if origin is os.PathLike:
            return self.adapt(Path)
        if records.is_record(origin) and not is_pydantic_type(origin):
            return self._once(annotation, lambda: self._record(annotation))
        if origin is not None and origin is not Literal and arguments:
            return _NEAREST_KNOWN.get(origin, origin)[tuple(map(self.adapt, arguments))]
        if isinstance(annotation, typing.NewType):
            return self.adapt(annotation.__supertype__)
        return self._class(annotation) if isinstance(annotation, type) else annotation

    def _class(self, kind: Any) -> Any:
        if kind in _NEAREST_KNOWN:
            return self.adapt(_NEAREST_KNOWN[kind])
        if is_pydantic_type(kind):
            return _through_pydantic(kind)
        if issubclass(kind, PurePath) or kind.__module__ == "ipaddress":
            return _stand_in(lambda: {"type": "string"}, lambda v: kind(msgspec.convert(v, str)))
        return self._once(kind, lambda: self._record(kind)) if records.is_record(kind) else kind

    def _annotated(self, base: Any, metadata: Sequence[Any]) -> Any:
        notes = {key: value for item in metadata for key, value in notes_of(item).items()}
        metas = [item for item in metadata if isinstance(item, msgspec.Meta)]
        if rules := [rule for item in metadata for rule in pydantic_rules_of(item)]:
            try:
                base = _through_pydantic(Annotated[base, *rules])
            except TypeError:  # pydantic does not know every type; a Struct, for one
                metas += map(as_meta, rules)
        kind = _constrained(self.adapt(base), metas)
        return Annotated[kind, msgspec.Meta(extra_json_schema=notes)] if notes else kind

    def _union(self, given: Sequence[Any]) -> Any:
        given = [option for option in given if option is not msgspec.UnsetType]
        options = [self.adapt(option) for option in given]
        if sum(option is not NoneType for option in options) == 1:
            return typing.Union[*options]
        # Any string would do for these, so a date or an enum beside them is tried first.
        ranks = [(kind is str) + 2 * (kind in (bytes, Path)) for kind in given]
        union = _Union(options, ranks)
        return _stand_in(union.schema, union.load)

    def _alias(self, alias: Any) -> Any:
        value = aliased(alias)
        if not _mentions(value, get_origin(alias) or alias, set()):
            return self.adapt(value)
        return self._once(alias, lambda: (self.adapt(value), lambda loaded: loaded))

    def _record(self, annotation: Any) -> tuple[Any, Callable[[Any], Any]]:
        return records.twin_of(annotation, self._scope, self.adapt)

    def _once(self, named: Any, read: Callable[[], tuple[Any, Callable[[Any], Any]]]) -> type:
        if named not in self._named:
            late = _Named(named.__name__)
            self._named[named] = _stand_in(late.schema, late.load)
            late.annotation, late.build = read()
        return self._named[named]


class _Named:
    """A class or an alias. What it stands for is set later, so that this may refer to it."""

    annotation: Any
    build: Callable[[Any], Any]

    def __init__(self, name: str) -> None:
        self._name = name
        self._entries = 0

    def schema(self) -> Schema:
        reference: Schema = {"$ref": f"#/$defs/{self._name}"}
        self._entries += 1
        if self._entries > 1:
            return reference
        schema = _codec.schema_of(self.annotation)
        holds_itself, self._entries = self._entries > 1, 0
        if not holds_itself:
            return schema
        definitions = schema.pop("$defs", {})
        return reference | {"$defs": definitions | {self._name: schema}}

    def load(self, value: object) -> Any:
        return self.build(_codec.from_json(value, self.annotation))


@dataclasses.dataclass
class _Union:
    """Alternatives that no tag tells apart. The one that loses the least of a value gets it."""

    options: list[Any]
    ranks: list[int]

    def schema(self) -> Schema:
        return {"anyOf": [_codec.schema_of(option) for option in self.options]}

    def load(self, value: object) -> Any:
        keys = set(value) if isinstance(value, dict) else set()
        order = sorted(
            range(len(self.options)),
            key=lambda i: (
                len(keys - set(self._schemas[i].get("properties", keys))),
                self.ranks[i],
            ),
        )
        problems = {}
        for strict in (True, False):
            for index in order:
                try:
                    return _codec.from_json(value, self.options[index], strict=strict)
                except msgspec.ValidationError as error:
                    title = self._schemas[index].get("title")
                    problems[index] = f"{title}: {error}" if title else str(error)
        raise ValueError(f"it fits none of its types ({'; '.join(problems.values())})")

    @functools.cached_property
    def _schemas(self) -> list[Schema]:
        return list(self.schema()["anyOf"])


def _is_known(annotation: Any) -> bool:
    try:
        _codec.schema_of(annotation)
    except (TypeError, NameError):
        return False
    return True


def _hides_rules(annotation: Any, seen: set[int]) -> bool:
    """Whether it holds, at any depth, a description or a constraint that msgspec passes over."""
    if id(annotation) in seen or get_origin(annotation) is Literal:
        return False
    parts = get_args(annotation)
    if get_origin(annotation) is Annotated:
        if any(notes_of(item) or pydantic_rules_of(item) for item in parts[1:]):
            return True
        parts = parts[:1]
    elif isinstance(annotation, typing.NewType):
        parts = (annotation.__supertype__,)
    elif is_alias(annotation):
        return True  # it may hold itself, which msgspec does not survive
    elif records.is_record(kind := get_origin(annotation) or annotation) and id(kind) not in seen:
        if is_pydantic_type(kind):
            return True
        seen.add(id(kind))
        with contextlib.suppress(NameError):
            parts += tuple(typing.get_type_hints(kind, include_extras=True).values())
    elif isinstance(annotation, type) and issubclass(annotation, PurePath):
        return True  # as a dict's key, it passes for known
    return any(_hides_rules(part, seen) for part in parts)


def _through_pydantic(annotation: Any) -> type:
    """Only pydantic can enforce its own rules. Whoever wrote one has it installed."""
    import pydantic  # noqa: PLC0415
    import pydantic_core  # noqa: PLC0415

    try:
        adapter = pydantic.TypeAdapter(annotation)
        adapter.json_schema()
    except (pydantic.PydanticUserError, pydantic_core.SchemaError) as error:
        raise TypeError(str(error).partition("\n")[0]) from error
    return _stand_in(
        adapter.json_schema, lambda value: adapter.validate_json(msgspec.json.encode(value))
    )


def _constrained(kind: Any, metas: Sequence[msgspec.Meta]) -> Any:
    """msgspec takes no limit on `int | None`, so the limit moves to the `int`."""
    if not metas:
        return kind
    whole = Annotated[kind, *metas]
    if get_origin(kind) not in _UNIONS or _is_known(whole):
        return whole
    options = [each if each is NoneType else Annotated[each, *metas] for each in get_args(kind)]
    return typing.Union[*options]


def _mentions(annotation: Any, alias: Any, seen: set[Any]) -> bool:
    parts = get_args(annotation)
    if is_alias(annotation) and (other := get_origin(annotation) or annotation) not in seen:
        seen.add(other)
        parts += (other.__value__,)
    return alias in seen or any(_mentions(part, alias, seen) for part in parts)
