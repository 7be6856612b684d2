"""Storing the workflows that the server compiles, each under a version that never changes.

The server's own routes would overwrite version 1 at every deploy and at every start that brings a
definition. So a deploy adds a version, and a start of what is not deployed stores a draft. A
draft's version is below zero, where no start by name finds it.
"""

import contextlib
from collections import OrderedDict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from typing import Any, NamedTuple

import anyio
import msgspec

from agentkit_client._conductor.namespace import Namespace
from agentkit_client._conductor.store.catalog import Catalog
from agentkit_client._conductor.store.server import Server, found
from agentkit_client._conductor.store.shape import ASK_NAME
from agentkit_client._conductor.store.version_numbers import VersionNumbers
from agentkit_client._server_loop.compiler.blueprint import Blueprint, Json
from agentkit_client._server_loop.compiler.stored_rules import rules_of
from agentkit_client._server_loop.record.start_data import OURS
from agentkit_client._transport.urls import segment
from agentkit_client.errors import AgentError
from agentkit_client.wire import AgentRequest

_TRUSTED_FOR = 60.0  # seconds; an agent can be deleted, and its versions then begin again at 1
_REMEMBERED = 256
# As the server's own deploy sets them. Our workers end a task for good, so it is never retried.
_TASK_DEFINITION = {
    "retryCount": 2,
    "retryDelaySeconds": 2,
    "retryLogic": "LINEAR_BACKOFF",
    "responseTimeoutSeconds": 3600,
    "timeoutPolicy": "RETRY",
}


class Stamp(msgspec.Struct, omit_defaults=True):
    """What we add to a workflow's metadata. Release 0.1.0 and other clients add none.

    Attributes:
        workers: The name of each that its runs may need, with its rules if they are stored.
        has_domain: Whether its workers poll domains. Those of 0.2.0 and of other clients do not.
    """

    digest: str = ""
    workers: dict[str, Any] = {}
    has_domain: bool = False


class Stored(NamedTuple):
    """One version of an agent. `name` is the workflow's, and `definition` is in wire form."""

    name: str
    version: int
    definition: Json
    stamp: Stamp


@dataclass
class _Known:
    stored: Stored | None = None
    until: float = 0.0
    lock: anyio.Lock = field(default_factory=partial(anyio.Lock, fast_acquire=True))


class Registry:
    """One namespace's workflows. It takes the user's names for them."""

    def __init__(self, server: Server, namespace: Namespace) -> None:
        self._server = server
        self._namespace = namespace
        self._catalog = Catalog(server, namespace)
        self._numbers = VersionNumbers(server, self._catalog)
        self._known: OrderedDict[str, _Known] = OrderedDict()

    async def for_start(self, blueprint: Blueprint) -> Stored:
        """The latest version if that is this very definition, and otherwise a draft."""
        known = self._known[blueprint.digest] = self._known.pop(blueprint.digest, _Known())
        async with known.lock:
            if known.stored is None or known.until <= anyio.current_time():
                known.stored = await self._latest_or_draft(blueprint)
                known.until = anyio.current_time() + _TRUSTED_FOR
        if len(self._known) > _REMEMBERED:
            await self._remove_if_draft(self._known.popitem(last=False)[1].stored)
        return known.stored

    def forget(self, blueprint: Blueprint) -> None:
        self._known.pop(blueprint.digest, None)

    async def deploy(self, blueprint: Blueprint) -> Stored:
        stored = await self._make_latest(await self._compiled(blueprint))
        self.forget(blueprint)
        return stored

    async def roll_back(self, name: str, version: int) -> Stored:
        """Store an earlier version again, as the latest."""
        return await self._make_latest(await self._catalog.workflow_of(name, version))

    async def deployed(self, name: str, version: int | None = None) -> Stored:
        return as_stored(await self._catalog.workflow_of(name, version))

    async def _latest_or_draft(self, blueprint: Blueprint) -> Stored:
        versions = count(-1 - int(blueprint.digest[:7], 16), -1)
        read = partial(self._catalog.read, self._namespace.qualify(blueprint.name))
        held = await read()
        while held is None or _digest_of(held) != blueprint.digest:
            if (held := await read(version := next(versions))) is None:
                await self._catalog.add(await self._compiled(blueprint) | {"version": version})
                held = await read(version)  # another may have been quicker
        return as_stored(held)

    async def _remove_if_draft(self, stored: Stored | None) -> None:
        """Or a service that writes new instructions for each request would fill the server."""
        if stored and stored.version < 0:
            with contextlib.suppress(AgentError):  # a run keeps its own copy
                await self._catalog.discard(stored.name, stored.version)

    async def _make_latest(self, workflow: Json) -> Stored:
        latest = await self._catalog.make_latest(workflow, _digest_of, self._numbers.reserve)
        return as_stored(latest)

    async def _compiled(self, blueprint: Blueprint) -> Json:
        """The stamped workflow. What it needs beside it on the server is stored here."""
        workers = set(blueprint.workers)
        workflow, *callees = await self._with_callees(blueprint.request, workers)
        await self._define_tasks(workers, [workflow, *callees])
        for callee in callees:  # its name follows its content, so it needs no versions
            await self._catalog.add(callee)
        rules = dict.fromkeys(sorted(workers)) | rules_of(blueprint)
        is_served_by_us = workers <= blueprint.workers.keys()
        workflow["metadata"][OURS] = {
            "digest": blueprint.digest,
            "workers": rules,
            "has_domain": is_served_by_us,
        }
        return workflow | {"name": self._namespace.qualify(blueprint.name)}

    async def _with_callees(self, request: AgentRequest, workers: set[str]) -> list[Json]:
        """The agent's workflow, then those of the agents that it uses as tools."""
        compiled = await self._server.client.compile_agent(request)
        workers.update(compiled.required_workers)
        workflows = [compiled.workflow_def]
        for name, callee in dict(_callees_of(compiled.workflow_def)).items():
            own, *inner = await self._with_callees(callee, workers)
            workflows += [own | {"name": name}, *inner]
        return workflows

    async def _define_tasks(self, workers: set[str], workflows: list[Json]) -> None:
        """The server has one definition for each name, so other agents' secrets stay in it."""
        agents = [agent for each in workflows for agent in _agents_in(_agent_of(each))]
        settings = [tool.get("config") or {} for each in agents for tool in _tools_in(each)]
        secrets = {name for each in agents + settings for name in each.get("credentials") or ()}
        changed = []
        for name in sorted(workers):
            held = await found(self._server.get(f"/metadata/taskdefs/{segment(name)}", Json))
            theirs = set((held or {}).get("runtimeMetadata") or ())
            if held is None or not secrets <= theirs:
                everyones = sorted(secrets | theirs)
                changed.append(_TASK_DEFINITION | {"name": name, "runtimeMetadata": everyones})
        if changed:  # on PostgreSQL two that add one name at once collide, and the loser retries
            await self._server.send("POST", "/metadata/taskdefs", changed)


def as_stored(workflow: Json) -> Stored:
    """From a stored workflow, or from the copy that a run keeps."""
    metadata = workflow.get("metadata") or {}
    stamp = Stamp()
    is_engines = any(task.get("name") == ASK_NAME for task in _each_task(workflow["tasks"]))
    if not is_engines:
        stamp = msgspec.convert(metadata.get(OURS) or {}, Stamp)
        stamp.workers = stamp.workers or dict.fromkeys(_workers_in(workflow))
    return Stored(workflow["name"], workflow["version"], metadata.get("agentDef") or {}, stamp)


def _agent_of(workflow: Json) -> Json:
    """The definition in its native form. The server's own wrappers have none."""
    metadata = workflow.get("metadata") or {}
    return dict(metadata.get("normalizedAgentDef") or metadata.get("agentDef") or {})


def _agents_in(agent: Json) -> Iterator[Json]:
    """A definition in wire form, and its members at any depth."""
    yield agent
    for member in agent.get("agents") or ():
        yield from _agents_in(member)


def _tools_in(agent: Json) -> Iterator[Json]:
    return (tool for each in _agents_in(agent) for tool in each.get("tools") or ())


def _workers_in(workflow: Json) -> Iterator[str]:
    for tool in _tools_in(_agent_of(workflow)):
        yield from [tool["name"]] if tool.get("toolType") == "worker" else ()
        yield from (tool.get("config") or {}).get("workerNames") or ()
    for task in _each_task(workflow["tasks"]):
        member = (task.get("subWorkflowParam") or {}).get("workflowDefinition")
        yield from _workers_in(member) if isinstance(member, dict) else ()
        yield from [task["name"]] if task["type"] == "SIMPLE" else ()


def _each_task(tasks: list[Json]) -> Iterator[Json]:
    """At any depth of loops and branches, but not within members."""
    for task in tasks:
        yield task
        branches = [*(task.get("decisionCases") or {}).values(), *(task.get("forkTasks") or ())]
        for branch in (*branches, task.get("defaultCase"), task.get("loopOver")):
            yield from _each_task(branch or [])


def _digest_of(workflow: Json) -> str:
    return as_stored(workflow).stamp.digest


def _callees_of(workflow: Json) -> Iterator[tuple[str, AgentRequest]]:
    for tool in _tools_in(_agent_of(workflow)):
        settings = tool.get("config") or {}
        if tool.get("toolType") == "agent_tool" and (config := settings.get("agentConfig")):
            name = settings.get("workflowName") or config["name"]
            if framework := config.get("_framework") or config.get("framework"):
                yield name, AgentRequest(framework=framework, raw_config=config)
            else:
                yield name, AgentRequest(agent_config=config)
