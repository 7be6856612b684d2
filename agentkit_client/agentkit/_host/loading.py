"""Finding the agent that `AGENTKIT_AGENT_CLASS` names."""

import importlib
import sys
from pathlib import Path
from types import ModuleType

from agentkit_client.errors import DefinitionError

_ROOT_NAMES = ("ROOT_AGENT", "root_agent")


def load_agent(target: str) -> object:
    """`module:attribute`, or a module or class that holds a root agent."""
    module_name, _, attribute = (part.strip() for part in target.partition(":"))
    module_name = module_name.removesuffix(".py").removeprefix("./").replace("/", ".")
    if not all(name.isidentifier() for name in module_name.split(".")):
        raise _error(target, "it must look like package.module or package.module:attribute")
    if str(Path.cwd()) not in sys.path:  # as `python -m` does, and a console script does not
        sys.path.insert(0, str(Path.cwd()))
    try:
        found: object = importlib.import_module(module_name)
    except ModuleNotFoundError as error:
        raise _error(target, f"there is no module named {error.name!r}") from error
    for name in filter(None, attribute.split(".")):
        if not hasattr(found, name):
            raise _error(target, f"there is no attribute {name!r}")
        found = getattr(found, name)
    if not isinstance(found, ModuleType | type):
        return found
    for name in _ROOT_NAMES:
        if (root := getattr(found, name, None)) is not None:
            return root
    raise _error(target, "it has no ROOT_AGENT or root_agent")


def _error(target: str, problem: str) -> DefinitionError:
    return DefinitionError(
        f"the agent {target!r} (AGENTKIT_AGENT_CLASS) cannot be loaded: {problem}"
    )
