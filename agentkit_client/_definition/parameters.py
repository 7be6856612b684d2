"""Reading a callable: its docstring, its parameters, and what their annotations refer to."""

import builtins
import contextlib
import functools
import inspect
import re
import sys
import traceback
import typing
from collections.abc import Callable, Mapping
from types import SimpleNamespace
from typing import Annotated, Any, get_args, get_origin

import docstring_parser

from agentkit_client._codec.adapting import UNIONS, aliased, is_alias
from agentkit_client._codec.records import own_docstring
from agentkit_client._definition.context import ToolContext

_CONTEXT_AS_TEXT = re.compile(r"(Optional\[|Annotated\[)?([\w.]+\.)?ToolContext\b")
_NUMPY_HEADING = r"^\w[\w ]*\n-{3,}[ ]*$"
# A NumPy section, or else one line with those that are indented under it.
_BLOCK = re.compile(
    rf"{_NUMPY_HEADING}.*?(?={_NUMPY_HEADING}|\Z)|^.+?(?=^\S|\Z)", re.MULTILINE | re.DOTALL
)


def annotated_part(function: Callable[..., Any]) -> Callable[..., Any]:
    """The function that holds a callable's name, docstring and annotations."""
    if isinstance(function, functools.partial):
        return annotated_part(function.func)
    return function if inspect.isroutine(function) else type(function).__call__


def docstring_of(function: Callable[..., Any]) -> str:
    """For an object whose `__call__` has none, its class's."""
    if isinstance(function, functools.partial):
        return docstring_of(function.func)
    if inspect.isroutine(function):
        return inspect.getdoc(function) or ""
    kind = type(function)
    own = (vars(base)["__call__"].__doc__ for base in kind.__mro__ if "__call__" in vars(base))
    return inspect.cleandoc(next(filter(None, own), "") or own_docstring(kind))


@functools.lru_cache  # a plain function becomes a new tool in every agent that lists it
def split_docstring(text: str, parameters: frozenset[str]) -> tuple[str, dict[str, str]]:
    """Takes the descriptions of `parameters` out of a Google, NumPy or Sphinx docstring.

    The parser drops what it does not know, such as a `Note:`. So it is asked about one block at
    a time, and a block that holds anything else stays in the description as it was written.
    """
    kept: list[str] = []
    described: dict[str, str] = {}
    for block in _BLOCK.findall(text):
        parsed = docstring_parser.parse(f"\n{block}")
        entries = {
            name.strip(): " ".join((entry.description or "").split())
            for entry in parsed.params
            if entry.args[0] != "attribute"
            for name in entry.arg_name.split(",")
        }
        described |= {name: said for name, said in entries.items() if said and name in parameters}
        is_all_taken = len(parsed.meta) == len(parsed.params) and entries.keys() <= parameters
        if not ((entries and is_all_taken) or block.startswith(":type ")):
            kept.append(block)
        elif block.endswith("\n\n") and kept:
            kept[-1] = kept[-1].rstrip("\n") + "\n\n"
    return "".join(kept).strip(), described


def signature_of(function: Callable[..., Any]) -> inspect.Signature:
    """With each annotation that cannot be evaluated yet left as it was written."""
    if sys.version_info >= (3, 14):
        from annotationlib import Format  # noqa: PLC0415

        return inspect.signature(function, annotation_format=Format.FORWARDREF)
    return inspect.signature(function)


class Annotations:
    """Evaluates a function's annotations one by one, so that one bad name spoils only its own."""

    def __init__(self, function: Callable[..., Any]) -> None:
        source = inspect.unwrap(annotated_part(function))
        self._globals: dict[str, Any] = getattr(source, "__globals__", {})
        self.scope = _local_names(source, self._globals)

    def evaluate(self, written: Any) -> Any:
        """Raises `NameError` for what cannot be found, and `TypeError` for what is no type."""
        if written is inspect.Parameter.empty:
            return Any
        holder = SimpleNamespace(__annotations__={"it": written})
        try:
            return typing.get_type_hints(holder, self._globals, self.scope, True)["it"]
        except (SyntaxError, AttributeError) as error:
            raise TypeError(str(error)) from error

    def is_context(self, written: Any) -> bool:
        try:
            return _is_context(self.evaluate(written))
        except (NameError, TypeError):  # it, or its `Deps`, is imported only for type checkers
            text = getattr(written, "__forward_arg__", written)
            return (
                bool(_CONTEXT_AS_TEXT.match(text)) if isinstance(text, str) else _is_context(text)
            )


def _is_context(annotation: Any) -> bool:
    if is_alias(annotation):
        return _is_context(aliased(annotation))
    origin = get_origin(annotation)
    if origin in (Annotated, *UNIONS):
        return any(map(_is_context, get_args(annotation)))
    return annotation is ToolContext or origin is ToolContext


def _local_names(function: Any, module: Mapping[str, Any]) -> dict[str, Any]:
    """What the functions and classes around a definition hold, as far as it can still be seen.

    An annotation that is text keeps no reference to a local class. But a tool is usually made
    while the function that defined the class is still running.
    """
    qualified = getattr(function, "__qualname__", "")
    outer = module.get(qualified.partition(".")[0])
    found = dict(vars(outer)) if inspect.isclass(outer) else {}
    for frame, _ in reversed(list(traceback.walk_stack(inspect.currentframe()))):
        if frame.f_globals is module and qualified.startswith(f"{frame.f_code.co_qualname}."):
            found |= frame.f_locals
    for cell in getattr(function, "__closure__", None) or ():
        with contextlib.suppress(ValueError):  # not assigned yet
            if inspect.isclass(kind := cell.cell_contents):
                found[kind.__name__] = kind
    # A variable that happens to be called `date` or `list` must not hide the type.
    taken = module.keys() | vars(builtins).keys()
    return {
        name: item for name, item in found.items() if inspect.isclass(item) or name not in taken
    }
