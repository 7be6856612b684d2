"""Rewrites the parts of an annotation that msgspec would refuse, or would not enforce."""

import contextlib
import dataclasses
import os
import typing
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path, PurePath
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, get_args, get_origin

import msgspec

from agentkit_client._codec import pydantic_types, records
from agentkit_client._codec.stand_ins import Alternatives, Named, describe, load, stand_in

UNIONS = (typing.Union, UnionType)
_NEAREST_KNOWN: dict[Any, Any] = {object: Any, os.PathLike: Path, Iterable: list}


class Adapter:
    """Rewrites one annotation. It remembers named types, since they may hold themselves."""

    def __init__(self, scope: Mapping[str, Any]) -> None:
        self._scope = scope
        self._named: dict[Any, type] = {}

    def adapt(self, annotation: Any) -> Any:
        if not any(map(_is_foreign, _parts(annotation, []))) and _is_known(annotation):
            return annotation
        origin, arguments = get_origin(annotation), get_args(annotation)
        kind = origin or annotation
        if is_alias(annotation):
            return self._alias(annotation)
        if origin is Annotated:
            return self._annotated(arguments[0], arguments[1:])
        if origin in UNIONS:
            return self._union(arguments)
        if isinstance(annotation, typing.NewType):
            return self.adapt(annotation.__supertype__)
        if pydantic_types.is_type(kind):
            return pydantic_types.through_pydantic(annotation)
        if records.is_record(kind):
            return self._once(annotation, records.twin_of, self._scope, self.adapt)
        kind = _NEAREST_KNOWN.get(kind, kind)
        if _is_made_from_text(kind):
            return stand_in(lambda: {"type": "string"}, lambda value: kind(load(value, str)))
        return kind[tuple(map(self.adapt, arguments))] if arguments else kind

    def _annotated(self, base: Any, metadata: Sequence[Any]) -> Any:
        notes = {key: value for item in metadata for key, value in notes_of(item).items()}
        metas = [item for item in metadata if isinstance(item, msgspec.Meta)]
        rules = [rule for item in metadata for rule in pydantic_types.rules_of(item)]
        within = [item for part in _parts(base, []) for item in metadata_of(part)]
        # pydantic would pass over a Meta, and does not know every type; a Struct, for one.
        if rules and not any(isinstance(item, msgspec.Meta) for item in within):
            with contextlib.suppress(TypeError):
                base, rules = pydantic_types.through_pydantic(Annotated[base, *rules]), []
        metas += map(pydantic_types.as_meta, rules)
        kind = _constrained(self.adapt(base), metas)
        return Annotated[kind, msgspec.Meta(extra_json_schema=notes)] if notes else kind

    def _union(self, given: Sequence[Any]) -> Any:
        given = [option for option in given if option is not msgspec.UnsetType]
        options = [self.adapt(option) for option in given]
        if sum(option is not NoneType for option in options) == 1:
            return typing.Union[*options]
        # Any string would do for these, so a date or an enum beside them is tried first.
        ranks = [(kind is str) + 2 * (kind in (bytes, Path)) for kind in given]
        union = Alternatives(options, ranks)
        return stand_in(union.schema, union.load)

    def _alias(self, alias: Any) -> Any:
        value, name = aliased(alias), get_origin(alias) or alias
        if not any(name in (part, get_origin(part)) for part in _parts(value, [])):
            return self.adapt(value)
        return self._once(alias, lambda _: (self.adapt(value), lambda loaded: loaded))

    def _once(self, named: Any, read: Callable[..., tuple[Any, Any]], *arguments: Any) -> type:
        if named not in self._named:
            late = Named(named.__name__)
            self._named[named] = stand_in(late.schema, late.load)
            late.annotation, late.build = read(named, *arguments)
        return self._named[named]


def is_alias(annotation: Any) -> bool:
    """Whether it was made by a `type` statement, whose class is in `typing` only since 3.12."""
    return type(get_origin(annotation) or annotation).__name__ == "TypeAliasType"


def aliased(alias: Any) -> Any:
    variables = zip(alias.__type_params__, get_args(alias), strict=False)
    return records.filled_in(alias.__value__, dict(variables))


def metadata_of(annotation: Any) -> tuple[Any, ...]:
    return get_args(annotation)[1:] if get_origin(annotation) is Annotated else ()


def notes_of(item: Any) -> dict[str, Any]:
    """What one item of `Annotated` tells the model, apart from constraints."""
    if isinstance(text := getattr(item, "documentation", item), str):
        return {"description": text}
    return pydantic_types.notes_of(item) if pydantic_types.is_field(item) else {}


def _parts(annotation: Any, seen: list[Any]) -> Iterator[Any]:
    """The annotation, and those within it at any depth."""
    yield annotation
    kind, within = get_origin(annotation) or annotation, get_args(annotation)
    if kind in (Literal, Annotated):
        within = () if kind is Literal else within[:1]
    elif isinstance(kind, typing.NewType):
        within = (kind.__supertype__,)
    elif (is_alias(kind) or records.is_record(kind)) and kind not in seen:
        seen.append(kind)
        with contextlib.suppress(NameError):
            within += (kind.__value__,) if is_alias(kind) else (*records.hints(kind).values(),)
    for each in within:
        yield from _parts(each, seen)


def _is_foreign(annotation: Any) -> bool:
    """Whether msgspec may take it for a type that it knows, and get it wrong."""
    return (
        is_alias(annotation)  # it may hold itself, which msgspec does not survive
        or _is_made_from_text(annotation)
        or isinstance(annotation, dataclasses.InitVar)
        or pydantic_types.is_type(get_origin(annotation) or annotation)
        or any(notes_of(item) or pydantic_types.rules_of(item) for item in metadata_of(annotation))
    )


def _is_made_from_text(kind: Any) -> bool:
    return isinstance(kind, type) and (issubclass(kind, PurePath) or kind.__module__ == "ipaddress")


def _is_known(annotation: Any) -> bool:
    try:
        describe(annotation)
    except (TypeError, NameError):
        return False
    return True


def _constrained(kind: Any, metas: Sequence[msgspec.Meta]) -> Any:
    """msgspec takes no limit on `int | None`, so the limit moves to the `int`."""
    if not metas:
        return kind
    whole = Annotated[kind, *metas]
    if get_origin(kind) not in UNIONS or _is_known(whole):
        return whole
    options = [each if each is NoneType else Annotated[each, *metas] for each in get_args(kind)]
    return typing.Union[*options]
