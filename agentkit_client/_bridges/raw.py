"""A framework's agent, written in the JSON form that the server reads for that framework."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal, TypeAlias

import msgspec

from agentkit_client import _codec
from agentkit_client._bridges import raw_dialects as dialects
from agentkit_client._bridges.raw_dialects import Json
from agentkit_client._definition.escaping import wire_schema
from agentkit_client._definition.tool import Tool
from agentkit_client.errors import DefinitionError

Framework: TypeAlias = Literal[
    "openai", "google_adk", "langchain", "langgraph", "skill", "vercel_ai", "claude_agent_sdk"
]

_TOOL_OPTIONS = {"name", "description", "approval_required", "stateful", "timeout", "retries"}


class RawConfig:
    """An agent in the JSON form that the server has for a framework. No library is needed.

    A key that the server would ignore is refused. A config with an approval runs as a native
    definition, because the server drops approvals from raw ones.

    Args:
        framework: The server's name for the framework.
        config: The agent. It is copied, and `${...}` in it stays text.
        tools: Functions for the tools that the config names, matched by name. A tool's
            description and schema come from its function where the config gives none.
        workers: Functions for the config's other tasks, such as a `_worker_name`, a graph node
            or a guardrail, by task name. Each maps the task's input to its output, both dicts.

    Raises:
        DefinitionError: The framework is unknown, or part of the config would have no effect.
    """

    def __init__(
        self,
        framework: Framework,
        config: Mapping[str, Any],
        *,
        tools: Iterable[Callable[..., Any]] = (),
        workers: Mapping[str, Callable[[dict[str, Any]], Any]] | None = None,
    ) -> None:
        if framework not in dialects.FRAMEWORKS:
            raise DefinitionError(
                f"unknown framework {framework!r}: the server has {', '.join(dialects.FRAMEWORKS)}"
            )
        self.framework = framework
        self.tools = [item if isinstance(item, Tool) else Tool(item) for item in tools]
        self.workers = dict(workers or {})
        try:
            self.config: Json = _codec.to_json(dict(config))
        except (TypeError, ValueError) as error:
            raise DefinitionError(
                f"a raw config must be a mapping of JSON data: {error}"
            ) from error
        dialects.check(framework, self.config)
        self.approvals = _complete_tools(self.config, self.tools)
        self.name: str = _skill_name(self.config) if framework == "skill" else self.config["name"]
        _check_named(self.config, [*(tool.name for tool in self.tools), *self.workers])

    def __repr__(self) -> str:
        return f"RawConfig({self.framework!r}, name={self.name!r})"


def _complete_tools(config: Json, served: list[Tool[..., Any]]) -> set[str]:
    """Fill in what the functions say of themselves, and name the tools that need approval."""
    for tool in served:
        if extra := sorted(tool.options.keys() - _TOOL_OPTIONS):
            raise DefinitionError(f"tool {tool.name!r}: a raw config cannot carry {extra[0]}")
        if tool.approval_rule:
            raise DefinitionError(
                f"tool {tool.name!r}: a raw config cannot carry approval_required as a function"
            )
    functions = {tool.name: tool for tool in served}
    approvals = {tool.name for tool in served if tool.approval_required}
    for agent in dialects.agents_in(config):
        for entry in dialects.tools_of(agent):
            if any(entry.get(flag) for flag in dialects.APPROVAL_FLAGS):
                approvals.add(dialects.name_of(entry))
            if function := functions.get(dialects.name_of(entry)):
                entry.setdefault("description", function.description)
                if not entry.keys() & {"inputSchema", "schema"}:
                    entry.setdefault("parameters", wire_schema(function.signature.schema))
    return approvals


def _check_named(config: Json, workers: Iterable[str]) -> None:
    text = msgspec.json.encode(config).decode()
    for worker in workers:
        # The server names a skill's tools `<skill>__<role>`.
        made_up_by_server = "skillMd" in config and "__" in worker
        if msgspec.json.encode(worker).decode() not in text and not made_up_by_server:
            raise DefinitionError(f"the raw config names no task {worker!r}")


def _skill_name(config: Json) -> str:
    from agentkit_client._bridges.skills.document import parse

    for skill in dialects.agents_in(config):
        skill["skillMd"] = parse(skill["skillMd"], "skillMd").text
    if not (name := parse(config["skillMd"], "skillMd").name):
        raise DefinitionError("skillMd needs a name in its front matter")
    return name
