"""Storing definitions on the server in their amended form, each under a version of its own.

A stored version never changes, and a start names the version that it means. So no run gets a
definition that another process has replaced or has only begun to store.
"""

import contextlib
import hashlib
import logging
from collections import OrderedDict
from collections.abc import Iterable
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

import anyio
import msgspec

from agentkit_client._conductor.client import AgentClient
from agentkit_client._definition import names
from agentkit_client._server_loop.compiler import amendments
from agentkit_client._server_loop.compiler.blueprint import Blueprint
from agentkit_client._server_loop.compiler.loop.tools import TASK_DEFINITION, credentials_by_tool
from agentkit_client._server_loop.compiler.stored_rules import rules_of
from agentkit_client._server_loop.compiler.workflow import OURS, Json, ShapeError, agent_of
from agentkit_client._server_loop.workflow_store import (
    Stamp,
    Stored,
    WorkflowStore,
    as_stored,
    stamp_of,
)
from agentkit_client.errors import AgentAPIError, AgentNotFoundError, UnsupportedError
from agentkit_client.wire import AgentRequest, CompileResponse

logger = logging.getLogger("agentkit_client.registry")

_TRUSTED_FOR = 60.0  # seconds; an agent can be deleted, and its versions then begin again at 1
_REMEMBERED = 1024
_NOT_OFFERED = (401, 403, 404, 405, 501)


@dataclass
class _Known:
    stored: Stored | None = None
    until: float = 0.0
    lock: anyio.Lock = field(default_factory=lambda: anyio.Lock(fast_acquire=True))


class Registry:
    """The definitions that one runtime has stored or looked up."""

    def __init__(self, client: AgentClient) -> None:
        self._client = client
        self._workflows = WorkflowStore(client)
        self._fingerprints: WeakKeyDictionary[Blueprint, str] = WeakKeyDictionary()
        self._known: OrderedDict[object, _Known] = OrderedDict()
        self._obstacle = ""

    async def for_start(self, blueprint: Blueprint) -> Stored | None:
        """Stores it unless that was done lately. `None` means that it cannot be amended."""
        known = self._entry(self._fingerprint(blueprint))
        if known.until <= anyio.current_time():
            async with known.lock:
                if known.until <= anyio.current_time():
                    await self._renew(known, blueprint, is_draft=True)
        return known.stored

    async def deploy(self, blueprint: Blueprint) -> Stored | None:
        """Make it the latest version. `None` means that it cannot be amended."""
        known = self._entry(self._fingerprint(blueprint))
        async with known.lock:
            await self._renew(known, blueprint, is_draft=False)
        return known.stored

    async def plan(self, blueprint: Blueprint) -> CompileResponse:
        """What a start would store: the amended workflow, or else the server's own."""
        compiled = await self._client.compile_agent(blueprint.request)
        compiled.required_workers = sorted({*compiled.required_workers, *blueprint.workers})
        if not blueprint.keeps_stock_workflow:
            with contextlib.suppress(ShapeError):
                compiled.workflow_def = amendments.amended(compiled.workflow_def)
        return compiled

    async def look_up(self, name: str, version: int | None, *, fresh: bool) -> Stored:
        """A deployed agent. Unless `fresh`, it may have been replaced since it was read."""
        known = self._entry((name, version))
        asked_at = anyio.current_time()
        if fresh or known.stored is None or known.until <= asked_at:
            async with known.lock:
                if known.stored is None or known.until < asked_at + (_TRUSTED_FOR if fresh else 0):
                    read_at = anyio.current_time()
                    known.stored = await self._deployed(name, version)
                    known.until = read_at + _TRUSTED_FOR
        return known.stored

    async def read(self, name: str, version: int | None) -> Stored | None:
        """As it is on the server now, if that version is there."""
        workflow = await self._workflows.read(name, version)
        return as_stored(workflow) if workflow else None

    async def restore(self, name: str, version: int) -> Stored:
        """Store an earlier version again, as the latest."""
        workflow = await self._workflows.read(name, version)
        if workflow is None:
            raise AgentNotFoundError(f"agent {name!r} has no version {version}", status=404)
        stamp = msgspec.structs.replace(stamp_of(workflow), is_draft=False)
        workflow["metadata"][OURS] = stamp
        self._known.pop((name, None), None)
        return as_stored(await self._workflows.make_latest(workflow, stamp))

    def forget(self, name: str, version: int) -> None:
        """That version is gone, or is now another definition's."""
        for known in self._known.values():
            if known.stored and (known.stored.name, known.stored.version) == (name, version):
                known.until = 0.0

    def unsupported(self, feature: str, agent_name: str) -> UnsupportedError:
        why = self._obstacle or "it was deployed by another client or by release 0.1.0"
        return UnsupportedError(
            f"{feature} needs changes to the workflow of agent {agent_name!r}, but {why}"
        )

    async def _deployed(self, name: str, version: int | None) -> Stored:
        try:
            workflow = await self._workflows.read(name, version)
        except AgentAPIError as error:
            if error.status not in _NOT_OFFERED:
                raise
            workflow = None
        if workflow is None or "agentDef" not in (workflow.get("metadata") or {}):
            definition = await self._client.get_agent(name, version)
            return Stored(name=name, version=version or 1, definition=definition)
        return as_stored(workflow)

    def _fingerprint(self, blueprint: Blueprint) -> str:
        """By content, since a service may build an equal agent for each request."""
        if blueprint not in self._fingerprints:
            self._fingerprints[blueprint] = _digest(blueprint.request)
        return self._fingerprints[blueprint]

    def _entry(self, key: object) -> _Known:
        known = self._known.get(key) or self._known.setdefault(key, _Known())
        self._known.move_to_end(key)
        if len(self._known) > _REMEMBERED:
            self._known.popitem(last=False)
        return known

    async def _renew(self, known: _Known, blueprint: Blueprint, *, is_draft: bool) -> None:
        if blueprint.keeps_stock_workflow:
            self._obstacle = "the server's profile says that it needs none"
            return
        try:
            stored = await self._store(blueprint, known.stored, is_draft=is_draft)
            self.forget(stored.name, stored.version)
            known.stored = stored
            if not is_draft:
                latest = self._entry((stored.name, None))
                latest.stored, latest.until = stored, anyio.current_time() + _TRUSTED_FOR
        except ShapeError as error:
            self._fall_back(f"this server compiles it in a way that is new to us: {error}")
            known.stored = None
        except AgentAPIError as error:
            if error.status not in _NOT_OFFERED:
                raise
            self._fall_back(f"the server does not let us store workflows: {error}")
            known.stored = None
        if known.stored is None and blueprint.needs_amendment:
            raise self.unsupported(blueprint.needs_amendment, names.owner_of(blueprint.name))
        known.until = anyio.current_time() + _TRUSTED_FOR

    def _fall_back(self, obstacle: str) -> None:
        if not self._obstacle:
            logger.warning("agents run in the server's own loop, at more tokens, as %s", obstacle)
        self._obstacle = obstacle

    async def _store(self, blueprint: Blueprint, last: Stored | None, *, is_draft: bool) -> Stored:
        workers = set(blueprint.workers)
        workflow, *callees = await self._amended(blueprint.request, workers, is_root=True)
        rules = dict.fromkeys(sorted(workers)) | rules_of(blueprint)
        stamp = Stamp(_digest([workflow, callees]), amendments.has_model(workflow), is_draft, rules)
        workflow["metadata"][OURS] = stamp
        if workers:
            await self._workflows.define_tasks(_task_definitions(workers, [workflow, *callees]))
        for callee in callees:  # its name follows its content, so it needs no versions
            await self._workflows.create_or_replace(callee)
        # A start keeps the version that it has, even if another definition is now the latest.
        held = await self._workflows.read(last.name, last.version) if last and is_draft else None
        if held is None or stamp_of(held).digest != stamp.digest:
            held = await self._workflows.make_latest(workflow, stamp)
        return as_stored(held)

    async def _amended(
        self, request: AgentRequest, workers: set[str], *, is_root: bool
    ) -> list[Json]:
        """The agent's workflow, then those of the agents that it uses as tools."""
        compiled = await self._client.compile_agent(request)
        workers.update(compiled.required_workers)
        workflows = [amendments.amended(compiled.workflow_def, is_root=is_root)]
        callees = {_digest(each): each for each in amendments.callees_of(compiled.workflow_def)}
        for callee in callees.values():
            workflows += await self._amended(callee, workers, is_root=False)
        return workflows


def _task_definitions(workers: Iterable[str], workflows: Iterable[Json]) -> list[Json]:
    """A worker that is no tool gets the secrets that its agents ask for as a whole."""
    agents = [agent for each in workflows for agent in amendments.agents_in(agent_of(each))]
    secrets = {tool["name"]: list[str]() for agent in agents for tool in agent.get("tools") or ()}
    for agent in agents:
        secrets |= credentials_by_tool(agent)
    shared = sorted({name for agent in agents for name in agent.get("credentials") or ()})
    return [
        TASK_DEFINITION | {"name": name, "runtimeMetadata": secrets.get(name, shared)}
        for name in sorted(workers)
    ]


def _digest(data: object) -> str:
    return hashlib.sha256(msgspec.json.encode(data, order="deterministic")).hexdigest()[:32]
