"""Storing definitions on the server in their amended form, each under a version of its own.

A stored version never changes, and a start names the version that it means. So no run gets a
definition that another process has replaced or has only begun to store.
"""

import contextlib
import hashlib
import logging
from collections import OrderedDict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakKeyDictionary

import anyio
import msgspec

from agentkit_client._compiler import amendments
from agentkit_client._compiler.blueprint import Blueprint
from agentkit_client._compiler.loop.tools import TASK_DEFINITION, credentials_by_tool
from agentkit_client._compiler.stored_rules import rules_of
from agentkit_client._compiler.workflow import OURS, Json, ShapeError, agent_of
from agentkit_client._conductor.client import AgentClient, transport_of
from agentkit_client._definition import names
from agentkit_client._transport import retry
from agentkit_client._transport.http import Request
from agentkit_client._transport.urls import segment
from agentkit_client.errors import AgentAPIError, AgentError, AgentNotFoundError, UnsupportedError
from agentkit_client.wire import AgentRequest

logger = logging.getLogger("agentkit_client.registry")

_TRUSTED_FOR = 60.0  # seconds; an agent can be deleted, and its versions then begin again at 1
_REMEMBERED = 1024
_KEPT_DRAFTS = 20
_NOT_OFFERED = (401, 403, 404, 405, 501)


@dataclass(frozen=True, kw_only=True)
class Stored:
    """A definition as the server has it.

    Attributes:
        definition: In wire form.
        is_amended: False if the server's own routes stored it, as they do for release 0.1.0.
        has_model: Whether it takes earlier turns as messages.
        workers: The name of each that its runs may need, with its rules if they are stored.
        created_at: In milliseconds.
    """

    name: str
    version: int
    definition: Json
    is_amended: bool = False
    has_model: bool = False
    workers: Mapping[str, Any] = field(default_factory=dict)
    created_at: int = 0


class _Stamp(msgspec.Struct):
    """What we add to a workflow's metadata. A start stores a draft, which may be removed later."""

    digest: str = ""
    has_model: bool = False
    is_draft: bool = False
    workers: dict[str, Any] = {}


@dataclass
class _Known:
    stored: Stored | None = None
    until: float = 0.0
    lock: anyio.Lock = field(default_factory=lambda: anyio.Lock(fast_acquire=True))


class Registry:
    """The definitions that one runtime has stored or looked up."""

    def __init__(self, client: AgentClient) -> None:
        self._client = client
        self._transport = transport_of(client)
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
        workflow = await self._read(name, version)
        return as_stored(workflow) if workflow else None

    async def restore(self, name: str, version: int) -> Stored:
        """Store an earlier version again, as the latest."""
        workflow = await self._read(name, version)
        if workflow is None:
            raise AgentNotFoundError(f"agent {name!r} has no version {version}", status=404)
        stamp = msgspec.structs.replace(_stamp_of(workflow), is_draft=False)
        workflow["metadata"][OURS] = stamp
        self._known.pop((name, None), None)
        return as_stored(await self._make_latest(workflow, stamp))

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
            workflow = await self._read(name, version)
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
        stamp = _Stamp(
            _digest([workflow, callees]), amendments.has_model(workflow), is_draft, rules
        )
        workflow["metadata"][OURS] = stamp
        if workers:
            await self._put(
                "POST", "/metadata/taskdefs", _task_definitions(workers, [workflow, *callees])
            )
        for callee in callees:  # its name follows its content, so it needs no versions
            await self._create_or_replace(callee)
        # A start keeps the version that it has, even if another definition is now the latest.
        held = await self._read(last.name, last.version) if last and is_draft else None
        if held is None or _stamp_of(held).digest != stamp.digest:
            held = await self._make_latest(workflow, stamp)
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

    async def _make_latest(self, workflow: Json, stamp: _Stamp) -> Json:
        name, taken = workflow["name"], 0
        while True:
            latest = await self._read(name, None)
            if latest and stamp.digest and _stamp_of(latest).digest == stamp.digest:
                if _stamp_of(latest).is_draft and not stamp.is_draft:
                    latest["metadata"][OURS] = stamp
                    await self._put("PUT", "/metadata/workflow", [latest])
                return latest
            version = latest["version"] + 1 if latest else 1
            try:
                await self._put("POST", "/metadata/workflow", workflow | {"version": version})
            except AgentAPIError as error:
                if version == taken or not _is_taken(error):
                    raise
                taken = version  # another process was quicker, perhaps with the same definition
                continue
            await self._remove_if_draft(name, version - _KEPT_DRAFTS)
            return workflow | {"version": version}

    async def _create_or_replace(self, workflow: Json) -> None:
        try:
            await self._put("POST", "/metadata/workflow", workflow)
        except AgentAPIError as error:
            if not _is_taken(error):
                raise
            await self._put("PUT", "/metadata/workflow", [workflow])

    async def _remove_if_draft(self, name: str, version: int) -> None:
        """Or a service that writes new instructions for each request would fill the server."""
        old = await self._read(name, version) if version > 0 else None
        if old and _stamp_of(old).is_draft:
            with contextlib.suppress(AgentAPIError):  # a run keeps its own copy
                await self._client.delete_agent(name, version)

    async def _read(self, name: str, version: int | None) -> Json | None:
        call = Request("GET", f"/metadata/workflow/{segment(name)}", query={"version": version})
        try:
            return await self._transport.fetch(call, dict[str, Any], retry=retry.if_transient)
        except AgentNotFoundError:
            return None

    async def _put(self, method: str, path: str, body: object) -> None:
        def is_worth_repeating(error: AgentError) -> bool:
            return retry.if_transient(error) and not _is_taken(error)

        await self._transport.send(Request(method, path, body=body), retry=is_worth_repeating)


def as_stored(workflow: Json) -> Stored:
    """From a stored workflow, or from the copy that a run keeps."""
    stamp = _stamp_of(workflow)
    return Stored(
        name=workflow["name"],
        version=workflow["version"],
        definition=(workflow.get("metadata") or {}).get("agentDef") or {},
        is_amended=bool(stamp.digest),
        has_model=stamp.has_model,
        workers=stamp.workers or dict.fromkeys(amendments.workers_in(workflow)),
        created_at=workflow.get("createTime") or 0,
    )


def _stamp_of(workflow: Json) -> _Stamp:
    return msgspec.convert((workflow.get("metadata") or {}).get(OURS) or {}, _Stamp)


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


def _is_taken(error: AgentError) -> bool:
    is_refusal = isinstance(error, AgentAPIError)
    return is_refusal and any(words in str(error) for words in ("already exists", "duplicate key"))
