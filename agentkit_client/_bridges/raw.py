"""A framework's agent, written in the JSON form that the server reads for that framework."""

import dataclasses
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import Any, Literal, TypeAlias

import msgspec

from agentkit_client import _codec
from agentkit_client._bridges import raw_dialects as dialects
from agentkit_client._bridges.raw_dialects import Json
from agentkit_client._compiler.blueprint import Blueprint, by_name
from agentkit_client._compiler.tools import ToolWorker
from agentkit_client._compiler.worker import Job, Record, Worker, is_module_level
from agentkit_client._definition.escaping import literal
from agentkit_client._definition.tool import Tool
from agentkit_client.errors import DefinitionError, UnsupportedError
from agentkit_client.wire import AgentRequest, CompileResponse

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
        served = [item if isinstance(item, Tool) else Tool(item) for item in tools]
        try:
            copy: Json = _codec.to_json(dict(config))
        except (TypeError, ValueError) as error:
            raise DefinitionError(
                f"a raw config must be a mapping of JSON data: {error}"
            ) from error
        dialects.check(framework, copy)
        self._approvals = _complete_tools(copy, served)
        tasks = [_TaskWorker(name, function) for name, function in (workers or {}).items()]
        self._blueprint = Blueprint(
            name=_skill_name(copy) if framework == "skill" else copy["name"],
            request=AgentRequest(framework=framework, raw_config=literal(copy)),
            workers=by_name([*map(ToolWorker, served), *tasks]),
            stateful=any(tool.stateful for tool in served),
        )
        _check_named(copy, self._blueprint.workers.values())

    def __repr__(self) -> str:
        return f"RawConfig({self._blueprint.request.framework!r}, name={self._blueprint.name!r})"

    @property
    def _needs_native_form(self) -> bool:
        """A raw config has no approvals, and no way to route the tasks of an agent tool."""
        blueprint = self._blueprint
        private = blueprint.stateful or not all(w.portable for w in blueprint.workers.values())
        nests = any(
            agent.get("crossSkillRefs")
            or agent.get("agentFiles")
            or any("agent" in tool for tool in dialects.tools_of(agent))
            for agent in dialects.agents_in(blueprint.request.raw_config or {})
        )
        return bool(self._approvals) or (private and nests)


async def blueprint_of(
    raw: RawConfig, compile_agent: Callable[[AgentRequest], Awaitable[CompileResponse]]
) -> Blueprint:
    """The server's own translation of `raw` serves as the native form where one is needed."""
    blueprint = raw._blueprint
    if not raw._needs_native_form:
        return blueprint
    metadata = (await compile_agent(blueprint.request)).workflow_def.get("metadata", {})
    if not (native := metadata.get("normalizedAgentDef")):
        raise UnsupportedError(f"this server gives no native form of {raw!r}: use an Agent")
    unplaced = set(raw._approvals)
    for tool in _native_tools(native):
        if tool["name"] in raw._approvals:
            tool["approvalRequired"] = True
            unplaced.discard(tool["name"])
        if tool["toolType"] == "agent_tool":
            tool["config"]["workerNames"] = list(blueprint.workers)
    if unplaced:
        raise DefinitionError(f"{raw!r} cannot pause for {min(unplaced)!r}: no model calls it")
    return dataclasses.replace(blueprint, request=AgentRequest(agent_config=native))


@dataclasses.dataclass(frozen=True)
class _TaskWorker:
    name: str
    function: Callable[[dict[str, Any]], Any]

    @property
    def portable(self) -> bool:
        return is_module_level(self.function)

    async def handle(self, job: Job, record: Record) -> dict[str, Any]:
        output = _codec.to_json(await job.call(partial(self.function, dict(job.input))))
        if not isinstance(output, dict):
            raise TypeError(
                f"the worker {self.name!r} must return a dict, such as {{'result': ...}}"
            )
        return output


def _complete_tools(config: Json, served: list[Tool[..., Any]]) -> set[str]:
    """Fill in what the functions say of themselves, and name the tools that need approval."""
    for tool in served:
        if extra := sorted(tool.options.keys() - _TOOL_OPTIONS):
            raise DefinitionError(f"tool {tool.name!r}: a raw config cannot carry {extra[0]}")
    functions = {tool.name: tool for tool in served}
    approvals = {tool.name for tool in served if tool.approval_required}
    for agent in dialects.agents_in(config):
        for entry in dialects.tools_of(agent):
            if any(entry.get(flag) for flag in dialects.APPROVAL_FLAGS):
                approvals.add(dialects.name_of(entry))
            if function := functions.get(dialects.name_of(entry)):
                entry.setdefault("description", function.description)
                if not entry.keys() & {"inputSchema", "schema"}:
                    entry.setdefault("parameters", function.signature.schema)
    return approvals


def _check_named(config: Json, workers: Iterable[Worker]) -> None:
    text = msgspec.json.encode(config).decode()
    for worker in workers:
        # The server names a skill's tools `<skill>__<role>`.
        made_up_by_server = "skillMd" in config and "__" in worker.name
        if msgspec.json.encode(worker.name).decode() not in text and not made_up_by_server:
            raise DefinitionError(f"the raw config names no task {worker.name!r}")


def _skill_name(config: Json) -> str:
    from agentkit_client._bridges.skills.document import parse

    for skill in dialects.agents_in(config):
        skill["skillMd"] = parse(skill["skillMd"], "skillMd").text
    if not (name := parse(config["skillMd"], "skillMd").name):
        raise DefinitionError("skillMd needs a name in its front matter")
    return name


def _native_tools(agent: Json) -> Iterator[Json]:
    if (agent.get("metadata") or {}).keys() & {"_framework_passthrough", "_graph_structure"}:
        return  # its "tools" are steps that no model calls
    for tool in agent.get("tools") or ():
        yield tool
        if tool["toolType"] == "agent_tool":
            yield from _native_tools(tool["config"]["agentConfig"])
    for member in agent.get("agents") or ():
        yield from _native_tools(member)
