"""Annotations that msgspec would refuse or not enforce, rewritten so that `_codec` can use them.

Each such part is replaced by a stand-in: a class with the two methods of a pydantic model that
`_codec` calls. Everything else is left to msgspec.
"""

import contextlib
import dataclasses
import functools
import os
import sys
import typing
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path, PurePath
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NamedTuple, get_args, get_origin

import msgspec

from agentkit_client import _codec

Schema = dict[str, Any]

_CONSTRAINTS = ("gt", "ge", "lt", "le", "multiple_of", "pattern", "min_length", "max_length")
_UNIONS = (typing.Union, UnionType)
_NEAREST_KNOWN: dict[Any, Any] = {object: Any, os.PathLike: Path, Iterable: list}


def adapted(annotation: Any, scope: Mapping[str, Any]) -> Any:
    """`annotation` for `_codec`. Raises `TypeError` or `NameError` if it cannot be described.

    Args:
        scope: Local names that the annotations of a class's fields may use.
    """
    return _Adapter(scope).adapt(annotation)


def is_pydantic_field(value: object) -> bool:
    """Whether `value` came from pydantic's `Field()`."""
    return isinstance(value, getattr(sys.modules.get("pydantic.fields"), "FieldInfo", ()))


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
        if annotation is ... or (_is_known(annotation) and not _hides_rules(annotation, set())):
            return annotation
        origin, arguments = get_origin(annotation), get_args(annotation)
        if origin is Annotated:
            return self._annotated(arguments[0], arguments[1:])
        if origin in _UNIONS:
            return self._union(arguments)
        if origin is os.PathLike:
            return self.adapt(Path)
        if origin is not None and origin is not Literal and arguments:
            return _NEAREST_KNOWN.get(origin, origin)[tuple(map(self.adapt, arguments))]
        if isinstance(annotation, typing.NewType):
            return self.adapt(annotation.__supertype__)
        if _is_alias(annotation):
            return self._once(annotation, lambda: (self.adapt(annotation.__value__), _as_it_is))
        return self._class(annotation) if isinstance(annotation, type) else annotation

    def _class(self, kind: Any) -> Any:
        if kind in _NEAREST_KNOWN:
            return self.adapt(_NEAREST_KNOWN[kind])
        if _is_pydantic_type(kind):
            return _through_pydantic(kind)
        if issubclass(kind, PurePath) or kind.__module__ == "ipaddress":
            return _stand_in(lambda: {"type": "string"}, lambda v: kind(msgspec.convert(v, str)))
        return self._once(kind, lambda: self._record(kind)) if _is_record(kind) else kind

    def _annotated(self, base: Any, metadata: Sequence[Any]) -> Any:
        notes = {key: value for item in metadata for key, value in _notes_of(item).items()}
        metas = [item for item in metadata if isinstance(item, msgspec.Meta)]
        if rules := [rule for item in metadata for rule in _pydantic_rules_of(item)]:
            try:
                base = _through_pydantic(Annotated[base, *rules])
            except TypeError:  # pydantic does not know every type; a Struct, for one
                metas += map(_as_meta, rules)
        kind = _constrained(self.adapt(base), metas)
        return Annotated[kind, msgspec.Meta(extra_json_schema=notes)] if notes else kind

    def _union(self, given: Sequence[Any]) -> Any:
        options = [self.adapt(option) for option in given]
        if len(options) == 2 and NoneType in options:
            return typing.Union[*options]
        # Any string would do for these, so a date or an enum beside them is tried first.
        ranks = [(kind is str) + 2 * (kind in (bytes, Path)) for kind in given]
        union = _Union(options, ranks)
        return _stand_in(union.schema, union.load)

    def _record(self, kind: Any) -> tuple[Any, Callable[[Any], Any]]:
        """A Struct with the same fields, and what turns one into a `kind`."""
        scope = {**self._scope, kind.__name__: kind} if "<locals>" in kind.__qualname__ else None
        fields = _fields_of(kind, typing.get_type_hints(kind, None, scope, include_extras=True))
        config = getattr(kind, "__struct_config__", None)
        copied = ("tag", "tag_field", "array_like", "forbid_unknown_fields") if config else ()
        twin = msgspec.defstruct(
            kind.__name__,
            [(each.name, self.adapt(each.annotation), each.twin()) for each in fields],
            namespace={"__doc__": _codec.own_docstring(kind)},
            kw_only=True,
            **{option: getattr(config, option) for option in copied},
        )

        def build(parsed: msgspec.Struct) -> Any:
            values = msgspec.structs.asdict(parsed).items()
            return kind(**{name: value for name, value in values if value is not msgspec.UNSET})

        return twin, build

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
        self._entries += 1
        if self._entries > 1:
            return {"$ref": f"#/$defs/{self._name}"}
        schema = _codec.schema_of(self.annotation)
        holds_itself, self._entries = self._entries > 1, 0
        if not holds_itself:
            return schema
        definitions = schema.pop("$defs", {})
        return schema | {"$defs": definitions | {self._name: schema}}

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


class _Field(NamedTuple):
    name: str
    key: str
    annotation: Any
    default: Any

    def twin(self) -> Any:
        """A default that the schema cannot show is left to the real class."""
        is_plain = self.default is msgspec.NODEFAULT or isinstance(self.default, str | int | float)
        return msgspec.field(name=self.key, default=self.default if is_plain else msgspec.UNSET)


def _fields_of(kind: Any, hints: Mapping[str, Any]) -> list[_Field]:
    none = msgspec.NODEFAULT
    if dataclasses.is_dataclass(kind):
        return [
            _Field(f.name, f.name, hints[f.name], none if _is_required(f) else f.default)
            for f in dataclasses.fields(kind)
            if f.init
        ]
    if issubclass(kind, msgspec.Struct):
        names, defaults = kind.__struct_fields__, kind.__struct_defaults__
        padded = (none,) * (len(names) - len(defaults)) + defaults
        listed = zip(names, kind.__struct_encode_fields__, padded, strict=True)
        return [_Field(name, key, hints[name], default) for name, key, default in listed]
    fields = []
    for name, hint in hints.items():
        mark = (
            get_origin(hint) if get_origin(hint) in (typing.Required, typing.NotRequired) else None
        )
        required = mark is typing.Required if mark else name in kind.__required_keys__
        bare = get_args(hint)[0] if mark else hint
        fields.append(_Field(name, name, bare, none if required else None))
    return fields


def _is_required(field: dataclasses.Field[Any]) -> bool:
    return field.default is field.default_factory is dataclasses.MISSING


def _is_record(kind: Any) -> bool:
    """Whether `kind` is a dataclass, a Struct or a TypedDict."""
    marks = ("__dataclass_fields__", "__struct_fields__", "__required_keys__")
    return isinstance(kind, type) and any(hasattr(kind, mark) for mark in marks)


def _is_alias(annotation: Any) -> bool:
    return type(annotation).__name__ == "TypeAliasType"  # in typing only since Python 3.12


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
        if any(_notes_of(item) or _pydantic_rules_of(item) for item in parts[1:]):
            return True
        parts = parts[:1]
    elif isinstance(annotation, typing.NewType):
        parts = (annotation.__supertype__,)
    elif _is_alias(annotation):
        parts, seen = (annotation.__value__,), seen | {id(annotation)}
    elif _is_record(annotation):
        if _is_pydantic_type(annotation):
            return True
        seen.add(id(annotation))
        with contextlib.suppress(NameError):
            parts = tuple(typing.get_type_hints(annotation, include_extras=True).values())
    return any(_hides_rules(part, seen) for part in parts)


def _notes_of(item: Any) -> Schema:
    """What one item of `Annotated` tells the model, apart from constraints."""
    if isinstance(text := getattr(item, "documentation", item), str):
        return {"description": text}
    if not is_pydantic_field(item):
        return {}
    extra = item.json_schema_extra if isinstance(item.json_schema_extra, dict) else {}
    notes = {key: getattr(item, key) for key in ("title", "description", "examples")} | extra
    return {key: _codec.to_json(value) for key, value in notes.items() if value is not None}


def _pydantic_rules_of(item: Any) -> list[Any]:
    if is_pydantic_field(item):
        return list(item.metadata)
    is_theirs = type(item).__module__.startswith(("pydantic", "annotated_types"))
    return [item] if is_theirs or _is_pydantic_type(item) else []


def _is_pydantic_type(kind: object) -> bool:
    return hasattr(kind, "__pydantic_validator__") or hasattr(kind, "__get_pydantic_core_schema__")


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


def _as_meta(rule: object) -> msgspec.Meta:
    limits = {key: limit for key in _CONSTRAINTS if (limit := getattr(rule, key, None)) is not None}
    if not limits:
        raise TypeError(f"pydantic cannot apply {type(rule).__name__} to this type")
    return msgspec.Meta(**limits)


def _constrained(kind: Any, metas: Sequence[msgspec.Meta]) -> Any:
    """msgspec takes no limit on `int | None`, so the limit moves to the `int`."""
    if not metas:
        return kind
    whole = Annotated[kind, *metas]
    if get_origin(kind) not in _UNIONS or _is_known(whole):
        return whole
    options = [each if each is NoneType else Annotated[each, *metas] for each in get_args(kind)]
    return typing.Union[*options]


def _as_it_is(value: Any) -> Any:
    return value
