"""Finding the agent that `module:attribute` names."""

import contextlib
import functools
import importlib
import sys
import traceback
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

from agentkit_client._definition.agent import Agent
from agentkit_client.cli._exits import CommandError


@dataclass(frozen=True)
class Target:
    """An agent as the user named it. For a deployed one, `agent` is that name."""

    name: str
    agent: Any

    @property
    def is_deployed(self) -> bool:
        return isinstance(self.agent, str)


def agent(given: str) -> Target:
    """A deployed name, or whatever `code` takes."""
    name = given.strip()
    is_code = ":" in name or name.endswith(".py")
    return code(name) if is_code else Target(name, name)


def code(given: str) -> Target:
    """`module:attribute` or `path/to/file.py:attribute`, imported."""
    name = given.strip()
    source, colon, attribute = (part.strip() for part in name.rpartition(":"))
    if not colon and name.endswith(".py"):
        source, attribute = name, ""
    if not source:
        raise CommandError(f"{name!r} must be module:attribute, such as shop:support")
    module = _import(source)
    try:
        found: object = functools.reduce(getattr, attribute.split("."), module)
    except AttributeError:
        problem = f"{source} has no {attribute!r}" if attribute else f"name an agent of {source}"
        raise CommandError(problem + _suggestions(source, module)) from None
    if isinstance(found, str):  # it would be taken for a deployed name
        raise CommandError(f"{name} is text, not an agent" + _suggestions(source, module))
    return Target(name, found)


def importable(given: str) -> str:
    """The same, or a module alone, as a name that Python now has loaded."""
    source, colon, attribute = given.strip().rpartition(":")
    if not colon:
        source, attribute = attribute, ""
    return _import(source.strip()).__name__ + colon + attribute


def _import(source: str) -> ModuleType:
    if not source.endswith(".py"):
        return _import_from(Path.cwd(), source)
    file = Path(source).expanduser().resolve()
    if not file.is_file():
        raise CommandError(f"there is no file {source}")
    module = _import_from(file.parent, file.stem)
    if getattr(module, "__file__", None) != str(file):
        raise CommandError(f"another module is named {file.stem!r} already: rename {source}")
    return module


def _import_from(folder: Path, name: str) -> ModuleType:
    sys.path.insert(0, str(folder))  # as `python file.py` would
    try:
        with contextlib.redirect_stdout(sys.stderr):
            return importlib.import_module(name)
    except Exception as error:
        problem = f"{type(error).__name__}: {error}{_place(error, folder)}"
        raise CommandError(f"cannot import {name}: {problem}") from error


def _place(error: Exception, folder: Path) -> str:
    """The last line of the user's own modules that was being run."""
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        file = Path(frame.filename)
        if frame.name == "<module>" and file.is_relative_to(folder):
            return f" ({file.relative_to(folder)}, line {frame.lineno})"
    return ""


def _suggestions(source: str, module: ModuleType) -> str:
    found = [f"{source}:{name}" for name, value in vars(module).items() if isinstance(value, Agent)]
    return f"; try {', '.join(found)}" if found else ""
