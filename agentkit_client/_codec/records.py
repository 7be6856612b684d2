"""Classes with typed fields: dataclasses, structs, attrs classes, named tuples and typed dicts."""

import dataclasses
import inspect
import typing
from collections.abc import Callable, Iterator, Mapping
from typing import Annotated, Any, NotRequired, Required, get_args, get_origin

import msgspec

_MARKS = ("__dataclass_fields__", "__struct_fields__", "__attrs_attrs__", "_field_defaults")
_REQUIRED = msgspec.NODEFAULT


def is_record(kind: Any) -> bool:
    return isinstance(kind, type) and any(hasattr(kind, m) for m in (*_MARKS, "__required_keys__"))


def hints(kind: type, names: Mapping[str, Any] | None = None) -> dict[str, Any]:
    return typing.get_type_hints(kind, None, names, include_extras=True)


def own_docstring(kind: type) -> str:
    """Without the signature that `dataclass` writes where there is none."""
    text = kind.__doc__ or ""
    return "" if text.startswith(f"{kind.__name__}(") else inspect.cleandoc(text)


def filled_in(hint: Any, variables: Mapping[Any, Any]) -> Any:
    """With the arguments of a generic in place of its type variables."""
    if isinstance(hint, typing.TypeVar):
        return variables.get(hint, hint)
    free = () if isinstance(hint, type) else getattr(hint, "__parameters__", ())
    return hint[tuple(variables.get(each, each) for each in free)] if free else hint


def twin_of(
    annotation: Any, scope: Mapping[str, Any], adapt: Callable[[Any], Any]
) -> tuple[type, Callable[[Any], Any]]:
    """A struct with the same fields but adapted types, and what makes the real thing from one.

    Args:
        scope: Local names that the annotations of a local class may use.
    """
    kind = get_origin(annotation) or annotation
    names = {**scope, kind.__name__: kind} if "<locals>" in kind.__qualname__ else None
    written = hints(kind, names)
    variables = dict(zip(getattr(kind, "__parameters__", ()), get_args(annotation), strict=False))
    fields, keywords = [], {}
    for name, key, keyword, default in _fields_of(kind, written):
        # A default that a schema cannot show is left to the real class.
        is_plain = default is _REQUIRED or isinstance(default, str | int | float)
        field = msgspec.field(name=key, default=default if is_plain else msgspec.UNSET)
        hint = filled_in(_unmarked(written.get(name, Any))[0], variables)
        fields.append((name, adapt(hint), field))
        keywords[name] = keyword
    options: dict[str, Any] = {"array_like": issubclass(kind, tuple)}
    if issubclass(kind, msgspec.Struct):
        copied = ("tag", "tag_field", "array_like", "forbid_unknown_fields")
        options = {option: getattr(kind.__struct_config__, option) for option in copied}
    namespace = {"__doc__": own_docstring(kind)}
    twin = msgspec.defstruct(kind.__name__, fields, namespace=namespace, kw_only=True, **options)

    def build(parsed: msgspec.Struct) -> Any:
        values = msgspec.structs.asdict(parsed).items()
        return kind(**{keywords[name]: v for name, v in values if v is not msgspec.UNSET})

    return twin, build


def _fields_of(kind: Any, hints: Mapping[str, Any]) -> Iterator[tuple[str, str, str, Any]]:
    """For each: its name, its key in JSON, its keyword in the constructor, and its default."""
    if issubclass(kind, msgspec.Struct):
        names, defaults = kind.__struct_fields__, kind.__struct_defaults__
        padded = (_REQUIRED,) * (len(names) - len(defaults)) + defaults
        yield from zip(names, kind.__struct_encode_fields__, names, padded, strict=True)
    elif dataclasses.is_dataclass(kind):
        passed = {name for name, hint in hints.items() if isinstance(hint, dataclasses.InitVar)}
        for f in (
            *dataclasses.fields(kind),
            *(kind.__dataclass_fields__[n] for n in sorted(passed)),
        ):
            is_required = f.default is f.default_factory is dataclasses.MISSING
            if f.init:
                yield f.name, f.name, f.name, _REQUIRED if is_required else f.default
    elif hasattr(kind, "__attrs_attrs__"):
        from attr import NOTHING  # noqa: PLC0415

        for a in kind.__attrs_attrs__:
            if a.init:
                yield a.name, a.name, a.alias, _REQUIRED if a.default is NOTHING else a.default
    elif issubclass(kind, tuple):
        yield from ((n, n, n, kind._field_defaults.get(n, _REQUIRED)) for n in kind._fields)
    else:
        for name, hint in hints.items():
            mark = _unmarked(hint)[1]  # `__required_keys__` overlooks a mark that is in quotes
            is_required = mark is Required if mark else name in kind.__required_keys__
            yield name, name, name, _REQUIRED if is_required else None


def _unmarked(hint: Any) -> tuple[Any, Any]:
    """A typed dict's field without its `Required` or `NotRequired`, and that mark."""
    hint = hint.type if isinstance(hint, dataclasses.InitVar) else hint
    origin, arguments = get_origin(hint), get_args(hint)
    if origin in (Required, NotRequired):
        return arguments[0], origin
    if origin is Annotated:
        bare, mark = _unmarked(arguments[0])
        return Annotated[bare, *arguments[1:]], mark
    return hint, None
