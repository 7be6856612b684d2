"""What the environment's variables select: the host's settings, and its agent."""

import importlib
import os
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any, cast, get_args, get_type_hints

from agentkit_client._extras import needs_extra
from agentkit_client.agentkit._host.limits import HostLimits
from agentkit_client.agentkit._host.replies import logger
from agentkit_client.agentkit._host.routes import Mode
from agentkit_client.errors import DefinitionError

_TRUE, _FALSE = ("true", "1", "yes", "on"), ("false", "0", "no", "off")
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


class Settings:
    """Reads values as env files leave them: padded, quoted, or blank for unset."""

    def __init__(self, environ: Mapping[str, str]) -> None:
        self._environ = environ

    def text(self, name: str) -> str | None:
        value = self._environ.get(name, "").strip()
        if len(value) > 1 and value[0] in "\"'" and value.count(value[0]) == 2:
            value = value[1:-1].strip() if value[-1] == value[0] else value
        return value or None

    def items(self, name: str) -> list[str]:
        given = (item.strip() for item in (self.text(name) or "").split(","))
        return list(dict.fromkeys(filter(None, given)))

    @property
    def mode(self) -> Mode:
        streaming = (self.text("AGENTKIT_STREAMING") or "false").lower()
        if streaming not in _TRUE + _FALSE:
            raise DefinitionError(f"AGENTKIT_STREAMING must be true or false, not {streaming!r}")
        mode = (self.text("AGENTKIT_MODE") or "basic").lower()
        if mode not in get_args(Mode):
            raise DefinitionError(f"AGENTKIT_MODE must be basic, stream or server, not {mode!r}")
        return "stream" if mode == "basic" and streaming in _TRUE else cast(Mode, mode)

    @property
    def bind_host(self) -> str:
        return (self.text("AGENTKIT_BIND_HOST") or "127.0.0.1").strip("[]")

    @property
    def port(self) -> int:
        port = self.text("PORT") or "8000"
        if not port.isdecimal() or int(port) > 65535:
            raise DefinitionError(f"PORT must be a number from 0 to 65535, not {port!r}")
        return int(port)

    @property
    def limits(self) -> HostLimits:
        given: dict[str, Any] = {}
        for limit, kind in get_type_hints(HostLimits).items():
            name = f"AGENTKIT_{limit.upper()}"
            if text := self.text(name):
                given[limit] = _positive(name, text, kind)
        return HostLimits(**given)


def _positive(name: str, text: str, kind: Callable[[str], float]) -> float:
    try:
        if (number := kind(text)) > 0:
            return number
    except ValueError:
        pass
    what = "a whole number" if kind is int else "a number"
    raise DefinitionError(f"{name} must be {what} above zero, not {text!r}")


def selected_agent(settings: Settings) -> object:
    """A module's own, or else VeADK's on an Ark model."""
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
