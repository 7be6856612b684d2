"""The agent that the environment selects: a module's own, or else VeADK's on an Ark model."""

import importlib
import os
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

from agentkit_client._extras import needs_extra
from agentkit_client.agentkit._host.replies import logger
from agentkit_client.agentkit._host.settings import Settings
from agentkit_client.errors import DefinitionError

_ROOT_NAMES = ("ROOT_AGENT", "root_agent")

_TOOLS = ("web_search", "run_code")
_CLOUD_KEYS = ("VOLCENGINE_ACCESS_KEY", "VOLCENGINE_SECRET_KEY")
_SANDBOX_URL, _SANDBOX_ID = "TOOL_CODE_SANDBOX_URL", "AGENTKIT_TOOL_ID"
_FIELDS = {
    "name": "AGENT_NAME",
    "description": "AGENT_DESCRIPTION",
    "instruction": "MODEL_AGENT_INSTRUCTION",
    "model_name": "MODEL_AGENT_NAME",
    "model_api_key": "MODEL_AGENT_API_KEY",
    "model_api_base": "MODEL_AGENT_API_BASE",
}


def selected_agent(settings: Settings) -> object:
    target = settings.text("AGENTKIT_AGENT_CLASS")
    if target is None:
        return _builtin_agent(settings)
    if _selected_tools(settings):
        logger.warning("AGENTKIT_TOOLS is not used: the agent %s brings its own tools", target)
    return _import_agent(target)


def _import_agent(target: str) -> object:
    """`module:attribute`, or a module or class that holds a root agent."""
    module_name, _, attribute = (part.strip() for part in target.partition(":"))
    module_name = module_name.removesuffix(".py").removeprefix("./").replace("/", ".")
    if not all(name.isidentifier() for name in module_name.split(".")):
        raise _cannot_load(target, "it must look like package.module or package.module:attribute")
    if str(Path.cwd()) not in sys.path:  # as `python -m` does, and a console script does not
        sys.path.insert(0, str(Path.cwd()))
    try:
        found: object = importlib.import_module(module_name)
    except ModuleNotFoundError as error:
        raise _cannot_load(target, f"there is no module named {error.name!r}") from error
    for name in filter(None, attribute.split(".")):
        if not hasattr(found, name):
            raise _cannot_load(target, f"there is no attribute {name!r}")
        found = getattr(found, name)
    if not isinstance(found, ModuleType | type):
        return found
    for name in _ROOT_NAMES:
        if (root := getattr(found, name, None)) is not None:
            return root
    raise _cannot_load(target, "it has no ROOT_AGENT or root_agent")


def _cannot_load(target: str, problem: str) -> DefinitionError:
    return DefinitionError(
        f"the agent {target!r} (AGENTKIT_AGENT_CLASS) cannot be loaded: {problem}"
    )


def _selected_tools(settings: Settings) -> list[str]:
    names = list(dict.fromkeys(name.lower() for name in settings.items("AGENTKIT_TOOLS")))
    for name in names:
        if name not in _TOOLS:
            raise DefinitionError(
                f"AGENTKIT_TOOLS names {name!r}, but the only tools are {' and '.join(_TOOLS)}"
            )
    return names


def _builtin_agent(settings: Settings) -> Any:
    """All is checked before VeADK is imported: without a key it would ask the cloud for one."""
    tools = _selected_tools(settings)
    _require(settings, "the built-in agent", "MODEL_AGENT_NAME", "MODEL_AGENT_API_KEY")
    for tool in tools:
        needs_url = tool == "run_code" and not settings.text(_SANDBOX_ID)
        _require(settings, f"the tool {tool}", *_CLOUD_KEYS, *([_SANDBOX_URL] if needs_url else []))
    url = settings.text(_SANDBOX_URL)
    if "run_code" in tools and url and "/mcp" not in url and "/sse" not in url:
        raise DefinitionError(f"{_SANDBOX_URL} must be an MCP address, with /mcp or /sse in it")
    fields: dict[str, Any] = {
        field: value for field, name in _FIELDS.items() if (value := settings.text(name))
    }
    if not fields.get("name", "agent").isidentifier() or fields.get("name") == "user":
        raise DefinitionError("AGENT_NAME must be letters, digits and underscores, and not 'user'")
    if instruction := fields.get("instruction"):
        fields["instruction"] = lambda context: instruction  # ADK takes {x} in a str for state
    for name in (*_CLOUD_KEYS, _SANDBOX_URL, _SANDBOX_ID):  # the tools read these by themselves
        if value := settings.text(name):
            os.environ[name] = value
    os.environ.setdefault("LOGGING_LEVEL", "ERROR")  # below that, VeADK logs conversations
    with needs_extra("veadk"):
        agent_class = importlib.import_module("veadk").Agent
    return agent_class(**fields, tools=[_load_tool(name, settings) for name in tools])


def _load_tool(name: str, settings: Settings) -> Any:
    """VeADK reaches a sandbox through one tool by its URL, and through another by its id."""
    if name == "run_code" and settings.text(_SANDBOX_URL):
        return importlib.import_module("veadk.tools.sandbox.code_sandbox").code_sandbox
    return getattr(importlib.import_module(f"veadk.tools.builtin_tools.{name}"), name)


def _require(settings: Settings, who: str, *names: str) -> None:
    if missing := [name for name in names if not settings.text(name)]:
        raise DefinitionError(f"{who} needs these variables set: {', '.join(missing)}")
