"""Blueprints of what is no `Agent`: raw configs, and the passthrough runs of earlier releases."""

import dataclasses
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from agentkit_client import _codec
from agentkit_client._bridges import raw_dialects as dialects
from agentkit_client._bridges.raw import RawConfig
from agentkit_client._bridges.raw_dialects import Json
from agentkit_client._conductor.client import AgentClient
from agentkit_client._definition import names
from agentkit_client._definition.escaping import literal
from agentkit_client._definition.functions import is_module_level
from agentkit_client._definition.own_loop import OwnLoop
from agentkit_client._server_loop.compiler.blueprint import Blueprint, by_name
from agentkit_client._server_loop.compiler.tools import ToolWorker
from agentkit_client._server_loop.compiler.worker import Job, Record
from agentkit_client.errors import DefinitionError, UnsupportedError
from agentkit_client.wire import AgentRequest


async def raw_blueprint(raw: object, client: AgentClient) -> Blueprint:
    """The server's own translation of `raw` serves as the native form where one is needed."""
    assert isinstance(raw, RawConfig)
    blueprint, approvals = _as_written(raw), raw.approvals
    if not (approvals or _calls_agents(raw)):  # a raw config can neither pause nor name a domain
        return blueprint
    metadata = (await client.compile_agent(blueprint.request)).workflow_def.get("metadata", {})
    if not (native := metadata.get("normalizedAgentDef")):
        raise UnsupportedError(f"this server gives no native form of {raw!r}: use an Agent")
    unplaced = set(approvals)
    for tool in _native_tools(native):
        if tool["name"] in approvals:
            tool["approvalRequired"] = True
            unplaced.discard(tool["name"])
        if tool["toolType"] == "agent_tool":
            tool["config"]["workerNames"] = list(blueprint.workers)
            # Or it would replace a deployed agent of the same name.
            callee = tool["config"]["agentConfig"]
            alias = names.alias(callee["name"], blueprint.digest[:8])
            tool["config"]["workflowName"] = callee["name"] = alias
    if unplaced:
        raise DefinitionError(f"{raw!r} cannot pause for {min(unplaced)!r}: no model calls it")
    return dataclasses.replace(blueprint, request=AgentRequest(agent_config=native))


def _as_written(raw: RawConfig) -> Blueprint:
    tasks = [_TaskWorker(name, function) for name, function in raw.workers.items()]
    return Blueprint(
        name=raw.name,
        request=AgentRequest(framework=raw.framework, raw_config=literal(raw.config)),
        workers=by_name([*map(ToolWorker, raw.tools), *tasks]),
        stateful=any(tool.stateful for tool in raw.tools),
    )


def _calls_agents(raw: RawConfig) -> bool:
    return any(
        agent.get("crossSkillRefs")
        or agent.get("agentFiles")
        or any("agent" in tool for tool in dialects.tools_of(agent))
        for agent in dialects.agents_in(raw.config)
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


def _native_tools(agent: Json) -> Iterator[Json]:
    if (agent.get("metadata") or {}).keys() & {"_framework_passthrough", "_graph_structure"}:
        return  # its "tools" are steps that no model calls
    for tool in agent.get("tools") or ():
        yield tool
        if tool["toolType"] == "agent_tool":
            yield from _native_tools(tool["config"]["agentConfig"])
    for member in agent.get("agents") or ():
        yield from _native_tools(member)


def passthrough_blueprint(agent: OwnLoop) -> Blueprint:
    worker = _WholeRun(names.added(agent.name, "run"), agent)
    config = {"name": agent.name, "_worker_name": worker.name}
    request = AgentRequest(framework=agent.framework, raw_config=config)
    return Blueprint(name=agent.name, request=request, workers={worker.name: worker})


@dataclasses.dataclass(frozen=True)
class _WholeRun:
    """The worker for a passthrough run's only task."""

    name: str
    agent: OwnLoop
    portable = False  # a live object holds clients, checkpointers and closures

    async def handle(self, job: Job, record: Record) -> dict[str, Any]:
        if job.input.get("media"):
            raise UnsupportedError(f"media cannot be passed to a {self.agent.framework} agent")
        prompt = _codec.to_text(job.input["prompt"])
        conversation = job.input.get("session_id") or job.execution_id
        assert self.agent.answer is not None
        return {"result": await job.call(partial(self.agent.answer, prompt, conversation))}
