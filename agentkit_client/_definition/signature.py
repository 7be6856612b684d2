"""A function's parameters as a JSON Schema, and a call's JSON as its arguments."""

import contextlib
import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, get_args, get_type_hints

import msgspec

from agentkit_client import _codec
from agentkit_client._definition import names
from agentkit_client._definition.context import ToolContext
from agentkit_client._definition.escaping import wire_parameter
from agentkit_client.errors import DefinitionError

_BY_NAME = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)


class ArgumentError(ValueError):
    """A call does not fit the tool's signature; the message is meant for the model."""


class _Parameter(NamedTuple):
    annotation: Any
    schema: dict[str, Any]
    required: bool


class Signature:
    """Refuses, when the tool is defined, any parameter that a model could not fill."""

    def __init__(self, function: Callable[..., Any], tool_name: str) -> None:
        self._parameters: dict[str, _Parameter] = {}
        self._contexts: list[str] = []
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise DefinitionError(f"tool {tool_name!r} is a generator: return a value instead")
        try:
            parameters = inspect.signature(function).parameters
            hints = get_type_hints(annotated_part(function), include_extras=True)
        except (NameError, TypeError, ValueError) as error:
            raise DefinitionError(
                f"tool {tool_name!r}: its signature cannot be read: {error}"
            ) from error
        self.output_schema: dict[str, Any] | None = None
        with contextlib.suppress(TypeError, NameError):  # what is returned may still be JSON
            self.output_schema = _codec.schema_of(hints.get("return", Any)) or None
        # What a partial has bound, such as a tenant, is not the model's to change.
        bound = function.keywords if isinstance(function, functools.partial) else {}
        for name, parameter in parameters.items():
            if name not in bound:
                self._add(parameter, hints.get(name, Any), f"tool {tool_name!r}: {name!r}")

    @property
    def schema(self) -> dict[str, Any]:
        properties, required, definitions = {}, [], {}
        for name, parameter in self._parameters.items():
            schema = properties[wire_parameter(name)] = dict(parameter.schema)
            definitions.update(schema.pop("$defs", {}))
            if parameter.required:
                required.append(wire_parameter(name))
        whole = {"type": "object", "properties": properties, "required": required}
        return whole | {"$defs": definitions} if definitions else whole

    def bind(self, arguments: Mapping[str, Any], context: ToolContext) -> dict[str, Any]:
        """Validated keyword arguments. Raises `ArgumentError` with every mismatch."""
        bound: dict[str, Any] = dict.fromkeys(self._contexts, context)
        problems = [f"{name!r} is unknown" for name in arguments if name not in self._parameters]
        for name, parameter in self._parameters.items():
            if name in arguments:
                value = _restore_text(arguments[name], parameter.schema)
                try:
                    bound[name] = _codec.from_json(value, parameter.annotation)
                except msgspec.ValidationError as error:
                    problems.append(f"{wire_parameter(name)!r}: {error}")
            elif parameter.required:
                problems.append(f"{wire_parameter(name)!r} is missing")
        if problems:
            raise ArgumentError("; ".join(problems))
        return bound

    def _add(self, parameter: inspect.Parameter, annotation: Any, where: str) -> None:
        if parameter.kind not in _BY_NAME:
            raise DefinitionError(
                f"{where} is {parameter.kind.description}, but a model passes named arguments"
            )
        if annotation is ToolContext or ToolContext in get_args(annotation):
            self._contexts.append(parameter.name)
            return
        try:
            schema = _codec.schema_of(annotation)
        except (TypeError, NameError) as error:
            raise DefinitionError(f"{where} has a type that JSON cannot carry: {error}") from error
        required = parameter.default is parameter.empty
        if isinstance(parameter.default, str | int | float):
            schema["default"] = _codec.to_json(parameter.default)
        self._parameters[parameter.name] = _Parameter(annotation, schema, required)


class SchemaSignature:
    """A ready JSON Schema, for a function that takes its arguments as one dict."""

    output_schema = None

    def __init__(self, schema: Mapping[str, Any], *, with_context: bool) -> None:
        if not isinstance(schema, Mapping) or schema.get("type", "object") != "object":
            raise DefinitionError("a tool's schema must be a JSON Schema of type 'object'")
        self._given = {"type": "object", "properties": {}, **schema}
        self._with_context = with_context

    @property
    def schema(self) -> dict[str, Any]:
        properties = {wire_parameter(k): v for k, v in self._given["properties"].items()}
        required = [wire_parameter(name) for name in self._given.get("required", ())]
        return self._given | {"properties": properties, "required": required}

    def bind(self, arguments: Mapping[str, Any], context: ToolContext) -> tuple[Any, ...]:
        """Positional arguments. Raises `ArgumentError` if a required one is missing."""
        if missing := [name for name in self._given.get("required", ()) if name not in arguments]:
            raise ArgumentError("; ".join(f"{wire_parameter(n)!r} is missing" for n in missing))
        restored = _restore_text(dict(arguments), self._given)
        return (restored, context) if self._with_context else (restored,)


def annotated_part(function: Callable[..., Any]) -> Callable[..., Any]:
    """The function that holds a callable's name, docstring and annotations."""
    if isinstance(function, functools.partial):
        return annotated_part(function.func)
    return function if inspect.isroutine(function) else type(function).__call__


def _restore_text(value: Any, schema: Any) -> Any:
    """The server parses any string that holds JSON; undo that where a string is wanted."""
    if not isinstance(value, dict | list) or not isinstance(schema, dict):
        return value
    options = {
        kind: option
        for option in schema.get("anyOf", [schema])
        for kind in names.listed(option.get("type"))
    }
    if isinstance(value, list) and (array := options.get("array")):
        return [_restore_text(item, array.get("items")) for item in value]
    if isinstance(value, dict) and (mapping := options.get("object")):
        properties, others = mapping.get("properties", {}), mapping.get("additionalProperties")
        return {
            key: _restore_text(item, properties.get(key, others)) for key, item in value.items()
        }
    return _codec.to_text(value) if "string" in options else value
