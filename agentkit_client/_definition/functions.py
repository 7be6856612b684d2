"""Questions about the functions that users put in a definition."""

import inspect
import sys
from collections.abc import Callable
from typing import Any

from agentkit_client._definition.parameters import Annotations, annotated_part, signature_of


def name_of(function: Callable[..., Any]) -> str:
    return str(getattr(annotated_part(function), "__name__", type(function).__name__))


def context_parameter(function: Callable[..., Any]) -> str | None:
    """The parameter after the first that takes a `ToolContext`, if there is one.

    It is known by its type or, since a lambda has no annotations, by the name `context`.
    """
    try:
        _, *others = signature_of(function).parameters.values()
    except ValueError:  # a built-in, such as `str.isascii`
        return None
    annotations = Annotations(function)
    for each in others:
        is_named = each.name == "context" and each.default is each.empty
        if is_named or annotations.is_context(each.annotation):
            return each.name
    return None


def is_module_level(function: Callable[..., Any]) -> bool:
    """Whether `function` can be imported by name, and so holds no one caller's state."""
    if not inspect.isfunction(function):
        return False
    found: Any = sys.modules.get(function.__module__)
    for part in function.__qualname__.split("."):
        found = getattr(found, part, None)
    # Compared by identity, because functools.wraps lends a module's names to a closure.
    return function is getattr(found, "function", found)
