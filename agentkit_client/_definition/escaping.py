"""Keeps users' text from meaning something to the server."""

import re
from collections.abc import Mapping
from typing import Any, TypeVar, cast

T = TypeVar("T")

_METHOD = re.compile(r"method_*")
_ADDED_BY_SERVER = frozenset({"method", "_agent_state", "_agent_tool_name", "_allowed_commands"})


def literal(value: T) -> T:
    """`value` with each `${` escaped; the server would put its own environment there."""
    return _replaced(hide_secret_references(value), "${", "$${")


def hide_secret_references(value: T) -> T:
    """Data for a run, in which nothing asks the server for one of its secrets.

    The server fills `${workflow.secrets.NAME}` into any task's input, and has no escape for it.
    So an invisible word joiner goes after the dollar sign.
    """
    return _replaced(value, "${workflow.secrets.", "$\u2060{workflow.secrets.")


def wire_parameter(name: str) -> str:
    """The server overwrites an argument named `method`, so it travels as `method_`."""
    return f"{name}_" if _METHOD.fullmatch(name) else name


def wire_arguments(arguments: Mapping[str, Any]) -> dict[str, Any]:
    return {wire_parameter(name): value for name, value in arguments.items()}


def wire_schema(schema: dict[str, Any]) -> dict[str, Any]:
    required = [wire_parameter(name) for name in schema["required"]]
    return schema | {"properties": wire_arguments(schema["properties"]), "required": required}


def user_arguments(arguments: Mapping[str, Any] | None) -> dict[str, Any]:
    """A call's arguments under the user's names, without those that the server adds."""
    return {
        name[:-1] if "method" in name and _METHOD.fullmatch(name) else name: value
        for name, value in (arguments or {}).items()
        if name not in _ADDED_BY_SERVER
    }


def _replaced(value: T, old: str, new: str) -> T:
    if isinstance(value, str):
        return cast(T, value.replace(old, new))
    if isinstance(value, dict):
        return cast(T, {key: _replaced(item, old, new) for key, item in value.items()})
    if isinstance(value, list):
        return cast(T, [_replaced(item, old, new) for item in value])
    return value
