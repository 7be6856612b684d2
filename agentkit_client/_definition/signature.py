"""A function's parameters as a JSON Schema, and a call's JSON as its arguments."""

import contextlib
import functools
import inspect
from collections.abc import Callable, Mapping
from decimal import Decimal
from typing import Annotated, Any, NamedTuple, TypeVar

import msgspec

from agentkit_client import _codec
from agentkit_client._codec import pydantic_types, repairs
from agentkit_client._codec.adapting import metadata_of, notes_of
from agentkit_client._codec.writing import LongFloat
from agentkit_client._definition.context import ToolContext
from agentkit_client._definition.parameters import (
    Annotations,
    docstring_of,
    signature_of,
    split_docstring,
)
from agentkit_client.errors import DefinitionError

R = TypeVar("R")
Schema = dict[str, Any]

_EMPTY = inspect.Parameter.empty
_BY_NAME = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)


class ArgumentError(ValueError):
    """A call does not fit the tool's signature; the message is meant for the model."""


class _Parameter(NamedTuple):
    reader: _codec.Reader
    schema: Schema
    required: bool
    field: Any  # the pydantic `Field` that holds its default, if one does


class Signature:
    """Refuses, when the tool is defined, any parameter that a model could not fill."""

    def __init__(self, function: Callable[..., Any], tool_name: str) -> None:
        owner = f"tool {tool_name!r}"
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise DefinitionError(f"{owner} is a generator: return a value instead")
        signature, annotations = _read(function, owner), Annotations(function)
        docstring = docstring_of(function)
        self.description, described = split_docstring(docstring, frozenset(signature.parameters))
        self.contexts: list[str] = []
        self.defaults: dict[str, Any] = {}
        self.written: dict[str, tuple[Any, Any]] = {}  # each annotation, and its default
        self._parameters: dict[str, _Parameter] = {}
        # What a partial has bound, such as a tenant, is not the model's to change.
        bound = function.keywords if isinstance(function, functools.partial) else {}
        for name, parameter in signature.parameters.items():
            if name not in bound:
                self._add(parameter, annotations, described.get(name), f"{owner}: {name!r}")
        self.names = list(self._parameters)
        self.schema = object_of({n: (p.schema, p.required) for n, p in self._parameters.items()})
        self.returns: Any = Any
        with contextlib.suppress(TypeError, NameError):
            self.returns = annotations.evaluate(signature.return_annotation)

    def values(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """Validated keyword arguments. Raises `ArgumentError` with every mismatch."""
        values = {}
        problems = [f"{name!r} is unknown" for name in arguments if name not in self._parameters]
        for name, (reader, _, required, field) in self._parameters.items():
            if name in arguments:
                try:
                    values[name] = reader.read(arguments[name])
                except msgspec.ValidationError as error:
                    if required or arguments[name] is not None:  # `null` asks for the default
                        problems.append(f"{name!r}: {error}")
            elif required:
                problems.append(f"{name!r} is missing")
            if field and name not in values:
                values[name] = field.get_default(call_default_factory=True)
        if problems:
            raise ArgumentError("; ".join(problems))
        return values

    def bind(
        self, function: Callable[..., R], arguments: Mapping[str, Any], context: ToolContext
    ) -> Callable[[], R]:
        contexts = dict.fromkeys(self.contexts, context)
        return functools.partial(function, **self.values(arguments), **contexts)

    def _add(
        self, parameter: inspect.Parameter, annotations: Annotations, about: str | None, where: str
    ) -> None:
        if parameter.kind not in _BY_NAME:
            raise DefinitionError(
                f"{where} is {parameter.kind.description}, but a model passes named arguments"
            )
        if annotations.is_context(parameter.annotation):
            self.contexts.append(parameter.name)
            return
        try:
            written = annotations.evaluate(parameter.annotation)
            is_field = pydantic_types.is_field(parameter.default)
            whole = Annotated[written, parameter.default] if is_field else written
            reader = _codec.Reader(whole, annotations.scope)
            schema = dict(reader.schema)
        except NameError as error:
            raise DefinitionError(
                f"{where} has a type that cannot be found: {error}. A parameter's type must exist "
                "at run time, so define it before the tool and import it outside TYPE_CHECKING"
            ) from error
        except TypeError as error:
            raise DefinitionError(f"{where} has a type that JSON cannot carry: {error}") from error
        if about and not _describes_itself(whole):
            schema["description"] = about
        has_default = not is_field and parameter.default is not _EMPTY
        field = None if has_default else _field_with_default(whole)
        if has_default:
            self.defaults[parameter.name] = parameter.default
        schema = with_default(schema, field.default if field else parameter.default)
        required = not (has_default or field)
        self._parameters[parameter.name] = _Parameter(reader, schema, required, field)
        self.written[parameter.name] = written, parameter.default


class SchemaSignature:
    """A ready JSON Schema, for a function that takes its arguments as one dict."""

    description = None
    returns = Any
    contexts = ()

    def __init__(self, schema: Mapping[str, Any], *, with_context: bool) -> None:
        if not isinstance(schema, Mapping) or schema.get("type", "object") != "object":
            raise DefinitionError("a tool's schema must be a JSON Schema of type 'object'")
        self.schema: Schema = {"type": "object", "properties": {}, **schema}
        self.schema.setdefault("required", [])
        self._with_context = with_context
        self.names = list(self.schema["properties"])
        self.defaults = {
            name: each["default"]
            for name, each in self.schema["properties"].items()
            if isinstance(each, dict) and "default" in each
        }

    def values(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """Raises `ArgumentError` if a required one is missing."""
        if missing := [name for name in self.schema["required"] if name not in arguments]:
            raise ArgumentError("; ".join(f"{n!r} is missing" for n in missing))
        values = repairs.without_forbidden_nulls(dict(arguments), self.schema)
        return dict(repairs.rewritten(values, self.schema, _as_float))

    def bind(
        self, function: Callable[..., R], arguments: Mapping[str, Any], context: ToolContext
    ) -> Callable[[], R]:
        contexts = [context] if self._with_context else []
        return functools.partial(function, self.values(arguments), *contexts)


class Rule:
    """A function that is asked about a call, and takes any of its arguments by name."""

    def __init__(
        self, function: Callable[..., Any], tool: Signature | SchemaSignature, tool_name: str
    ) -> None:
        self._function, self._tool = function, tool
        self._takes_all = False
        self._names: list[str] = []
        self._contexts: list[str] = []
        owner, annotations = f"tool {tool_name!r}: approval_required", Annotations(function)
        for name, parameter in _read(function, owner).parameters.items():
            by_name = parameter.kind in _BY_NAME
            is_context = name in tool.contexts or annotations.is_context(parameter.annotation)
            if parameter.kind is parameter.VAR_KEYWORD:
                self._takes_all = True
            elif by_name and name in tool.names and not is_context:
                self._names.append(name)
            elif by_name and (is_context or name == "context"):  # a lambda has no annotations
                self._contexts.append(name)
            elif parameter.default is _EMPTY:
                choice = ", ".join(dict.fromkeys([*tool.names, "context"]))
                raise DefinitionError(
                    f"{owner} takes {name!r}, but can take only, by name: {choice}"
                )

    def bind(self, arguments: Mapping[str, Any], context: ToolContext) -> Callable[[], Any]:
        """It sees what the tool would get: validated values, and defaults for the rest."""
        values = self._tool.defaults | self._tool.values(arguments)
        taken = {name: values.get(name) for name in self._names}
        if self._takes_all:
            taken |= values
        return functools.partial(self._function, **taken | dict.fromkeys(self._contexts, context))


def _read(function: Callable[..., Any], owner: str) -> inspect.Signature:
    try:
        return signature_of(function)
    except (TypeError, ValueError) as error:
        raise DefinitionError(f"{owner}: its signature cannot be read: {error}") from error


def _as_float(value: Any, _: object) -> Any:
    return LongFloat(value) if isinstance(value, Decimal) else value


def _describes_itself(annotation: Any) -> bool:
    """Such a description wins over the docstring's. One that a class brings along does not."""
    items = metadata_of(annotation)
    return any("description" in notes_of(i) or getattr(i, "description", None) for i in items)


def _field_with_default(annotation: Any) -> Any:
    fields = filter(pydantic_types.is_field, reversed(metadata_of(annotation)))
    return next((field for field in fields if not field.is_required()), None)


def with_default(schema: Schema, default: object) -> Schema:
    is_plain = isinstance(default, str | int | float)
    return schema | {"default": _codec.to_json(default)} if is_plain else schema


def object_of(parameters: Mapping[str, tuple[Schema, bool]]) -> Schema:
    """From each parameter's schema, and whether it is required."""
    properties, required, definitions = {}, [], {}
    for name, (schema, is_required) in parameters.items():
        own = properties[name] = dict(schema)
        definitions.update(own.pop("$defs", {}))
        if is_required:
            required.append(name)
    whole = {"type": "object", "properties": properties, "required": required}
    return whole | {"$defs": definitions} if definitions else whole
