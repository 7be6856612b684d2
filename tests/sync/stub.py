"""Writes the type stub of `agentkit_client.sync` from the async classes' source.

After a change to their signatures, run: python -m tests.sync.stub
"""

import ast
import inspect
import re
import subprocess
import textwrap
from pathlib import Path

from agentkit_client import sync
from agentkit_client._bridges.mcp import mcp_server

PATH = Path(sync.__file__).with_suffix(".pyi")
TWINS = [each for each in map(vars(sync).get, sync.__all__) if inspect.isclass(each)]

HEAD = f"""\
# Written by `python -m tests.sync.stub` from the async classes.
__all__ = {sync.__all__!r}
_OnPause: TypeAlias = Callable[[AgentHandle[Any], Pause], object]
"""
OPENING = """
def __enter__(self) -> Self: ...
def __exit__(self, *exc_info: object) -> None: ...
def close(self) -> None: ...
"""
RENAMED = {
    r"\basync def\b": "def",
    r"\bAsyncGenerator\[(.*), None\]": r"Generator[\1]",
    r"\bAsyncItera": "Itera",
    r"\bOnPause\b": "_OnPause",
}
ORIGINS = {
    "AbstractContextManager": "from contextlib import AbstractContextManager",
    "Pause": "from agentkit_client.results import Pause",
    **{n: f"from typing import {n}" for n in ("Any", "Self", "TypeAlias")},
    **{n: f"from collections.abc import {n}" for n in ("Callable", "Generator", "Iterator")},
}


class Unquote(ast.NodeTransformer):
    def visit_Constant(self, node):
        return ast.parse(node.value, mode="eval").body if isinstance(node.value, str) else node

    def visit_Subscript(self, node):
        return node if ast.unparse(node.value) == "Literal" else self.generic_visit(node)


def tree_of(thing):
    return ast.parse(textwrap.dedent(inspect.getsource(thing))).body[0]


def declaration(function):
    node = tree_of(function)
    for each in ast.walk(node.args):
        if isinstance(each, ast.arg) and each.annotation:
            each.annotation = Unquote().visit(each.annotation)
    for defaults in (node.args.defaults, node.args.kw_defaults):
        defaults[:] = [
            d if isinstance(d, ast.Constant | None) else ast.Constant(...) for d in defaults
        ]
    node.returns, node.body = Unquote().visit(node.returns), ast.parse("...").body
    node.decorator_list = [d for d in node.decorator_list if ast.unparse(d) == "property"]
    text = ast.unparse(node)
    for pattern, replacement in RENAMED.items():
        text = re.sub(pattern, replacement, text)
    return text


def class_stub(twin):
    original, is_resource = twin._original, hasattr(twin, "close")
    parameters = ", ".join(each.__name__ for each in getattr(original, "__parameters__", ()))
    lines = [f"{name}: {kind}" for name, kind in attributes_of(original).items()]
    lines += [declaration(original.__init__), OPENING] if is_resource else []
    for name, member in inspect.getmembers(original):
        if not name.startswith("_") and name != "aclose":
            lines.append(declaration(getattr(member, "fget", member)))
    bases = f"(Generic[{parameters}])" if parameters else ""
    return f"class {twin.__name__}{bases}:\n" + textwrap.indent("\n".join(lines), "    ")


def attributes_of(original):
    """The public ones that `__init__` sets, each to a parameter or to a new instance."""
    init = tree_of(original.__init__)
    types = {a.arg: a.annotation for a in ast.walk(init.args) if isinstance(a, ast.arg)}
    found = {}
    for node in ast.walk(init):
        for target in node.targets if isinstance(node, ast.Assign) else ():
            if isinstance(target, ast.Attribute) and not target.attr.startswith("_"):
                is_new = isinstance(node.value, ast.Call)
                found[target.attr] = ast.unparse(
                    node.value.func if is_new else types[node.value.id]
                )
    return found


def origins_in(module):
    """For each name that a module imports or defines, a line that imports it."""
    found = {name: f"from {module.__name__} import {name}" for name in vars(module)}
    for node in ast.walk(ast.parse(inspect.getsource(module))):
        if isinstance(node, ast.ImportFrom):
            found |= {a.name: f"from {node.module} import {a.name}" for a in node.names}
        elif isinstance(node, ast.Import):
            found |= {a.name: f"import {a.name}" for a in node.names}
    return found


def body():
    opener = re.sub(r"-> Iterator\[", "-> AbstractContextManager[", declaration(mcp_server))
    return "\n".join([HEAD, *map(class_stub, TWINS), opener, ""])


def write():
    origins = {}
    for source in (mcp_server, *(base for twin in TWINS for base in twin._original.__mro__[:-1])):
        if source.__module__.startswith("agentkit_client"):
            origins |= origins_in(inspect.getmodule(None, inspect.getsourcefile(code_of(source))))
    comment, _, text = body().partition("\n")
    used = {node.id for node in ast.walk(ast.parse(text)) if isinstance(node, ast.Name)}
    lines = [line for name, line in (origins | ORIGINS).items() if name in used - {*sync.__all__}]
    PATH.write_text("\n".join([comment, *lines, text]))
    for command in (["format"], ["check", "--fix"], ["format"]):
        subprocess.run(["ruff", *command, "--quiet", PATH], check=True)


def code_of(source):
    return inspect.unwrap(source.__init__ if inspect.isclass(source) else source)


if __name__ == "__main__":
    write()
