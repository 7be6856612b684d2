"""A framework's agent, written in the JSON form that the server reads for that framework."""

import copy
import dataclasses
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import Any, Literal, TypeAlias

import msgspec

from agentkit_client import _codec
from agentkit_client._bridges import raw_dialects as dialects
from agentkit_client._bridges.raw_dialects import Json
from agentkit_client._definition.escaping import literal
from agentkit_client._definition.tool import Tool
from agentkit_client._server_loop.compiler.blueprint import Blueprint, by_name
from agentkit_client._server_loop.compiler.tools import ToolWorker
from agentkit_client._server_loop.compiler.worker import Job, Record, Worker, is_module_level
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
        self.framework = framework
        self.tools = [item if isinstance(item, Tool) else Tool(item) for item in tools]
        self.workers = dict(workers or {})
        try:
            self.config: Json = _codec.to_json(dict(config))
        except (TypeError, ValueError) as error:
            raise DefinitionError(
                f"a raw config must be a mapping of JSON data: {error}"
            ) from error
        self._name = _read(self)[0].name  # a mistake is reported where the config is written

    def __repr__(self) -> str:
        return f"RawConfig({self.framework!r}, name={self._name!r})"


async def blueprint_of(
    raw: RawConfig, compile_agent: Callable[[AgentRequest], Awaitable[CompileResponse]]
) -> Blueprint:
    """The server's own translation of `raw` serves as the native form where one is needed."""
    blueprint, approvals = _read(raw)
    if not approvals and not _needs_routing(blueprint):  # a raw config can do neither
        return blueprint
    metadata = (await compile_agent(blueprint.request)).workflow_def.get("metadata", {})
    if not (native := metadata.get("normalizedAgentDef")):
        raise UnsupportedError(f"this server gives no native form of {raw!r}: use an Agent")
    unplaced = set(approvals)
    for tool in _native_tools(native):
        if tool["name"] in approvals:
            tool["approvalRequired"] = True
            unplaced.discard(tool["name"])
        if tool["toolType"] == "agent_tool":
            tool["config"]["workerNames"] = list(blueprint.workers)
    if unplaced:
        raise DefinitionError(f"{raw!r} cannot pause for {min(unplaced)!r}: no model calls it")
    return dataclasses.replace(blueprint, request=AgentRequest(agent_config=native))


def _read(raw: RawConfig) -> tuple[Blueprint, set[str]]:
    """Its blueprint in raw form, and the names of the tools that need approval."""
    config = copy.deepcopy(raw.config)
    dialects.check(raw.framework, config)
    approvals = _complete_tools(config, raw.tools)
    tasks = [_TaskWorker(name, function) for name, function in raw.workers.items()]
    blueprint = Blueprint(
        name=_skill_name(config) if raw.framework == "skill" else config["name"],
        request=AgentRequest(framework=raw.framework, raw_config=literal(config)),
        workers=by_name([*map(ToolWorker, raw.tools), *tasks]),
        stateful=any(tool.stateful for tool in raw.tools),
    )
    _check_named(config, blueprint.workers.values())
    return blueprint, approvals


def _needs_routing(blueprint: Blueprint) -> bool:
    """Whether the tasks of an agent tool must find their way to this very process."""
    private = blueprint.stateful or not all(w.portable for w in blueprint.workers.values())
    return private and any(
        agent.get("crossSkillRefs")
        or agent.get("agentFiles")
        or any("agent" in tool for tool in dialects.tools_of(agent))
        for agent in dialects.agents_in(blueprint.request.raw_config or {})
    )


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
