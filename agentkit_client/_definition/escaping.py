"""Keeps users' text from meaning something to the server."""

import re
from collections.abc import Mapping
from typing import Any, TypeVar, cast

T = TypeVar("T")

_METHOD = re.compile(r"method_*")
_ADDED_BY_SERVER = frozenset({"method", "_agent_state", "_agent_tool_name", "_allowed_commands"})


def literal(value: T) -> T:
    """`value` with each `${` escaped; the server would put its own environment there."""
    if isinstance(value, str):
        return cast(T, value.replace("${", "$${"))
    if isinstance(value, dict):
        return cast(T, {key: literal(item) for key, item in value.items()})
    if isinstance(value, list):
        return cast(T, [literal(item) for item in value])
    return value


def wire_parameter(name: str) -> str:
    """The server overwrites an argument named `method`, so it travels as `method_`."""
    return f"{name}_" if _METHOD.fullmatch(name) else name


def user_arguments(arguments: Mapping[str, Any] | None) -> dict[str, Any]:
    """A call's arguments under the user's names, without those that the server adds."""
    return {
        name[:-1] if _METHOD.fullmatch(name) else name: value
        for name, value in (arguments or {}).items()
        if name not in _ADDED_BY_SERVER
    }
