"""The server's store of workflows, and the stamp that marks those that we have amended."""

import contextlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import msgspec

from agentkit_client._conductor.client import AgentClient, transport_of
from agentkit_client._server_loop.compiler import amendments
from agentkit_client._server_loop.compiler.workflow import OURS, Json
from agentkit_client._transport import retry
from agentkit_client._transport.http import Request
from agentkit_client._transport.urls import segment
from agentkit_client.errors import AgentAPIError, AgentError, AgentNotFoundError

_KEPT_DRAFTS = 20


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


class Stamp(msgspec.Struct):
    """What we add to a workflow's metadata. A start stores a draft, which may be removed later."""

    digest: str = ""
    has_model: bool = False
    is_draft: bool = False
    workers: dict[str, Any] = {}


class WorkflowStore:
    """Adds versions of an agent's workflow, and never replaces one with another definition."""

    def __init__(self, client: AgentClient) -> None:
        self._client = client
        self._transport = transport_of(client)

    async def define_tasks(self, definitions: list[Json]) -> None:
        """On PostgreSQL, two that add one name at once collide. The loser's retry replaces it."""
        call = Request("POST", "/metadata/taskdefs", body=definitions)
        await self._transport.send(call, retry=retry.if_transient)

    async def make_latest(self, workflow: Json, stamp: Stamp) -> Json:
        name, taken = workflow["name"], 0
        while True:
            latest = await self.read(name, None)
            if latest and stamp.digest and stamp_of(latest).digest == stamp.digest:
                if stamp_of(latest).is_draft and not stamp.is_draft:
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

    async def create_or_replace(self, workflow: Json) -> None:
        try:
            await self._put("POST", "/metadata/workflow", workflow)
        except AgentAPIError as error:
            if not _is_taken(error):
                raise
            await self._put("PUT", "/metadata/workflow", [workflow])

    async def _remove_if_draft(self, name: str, version: int) -> None:
        """Or a service that writes new instructions for each request would fill the server."""
        old = await self.read(name, version) if version > 0 else None
        if old and stamp_of(old).is_draft:
            with contextlib.suppress(AgentAPIError):  # a run keeps its own copy
                await self._client.delete_agent(name, version)

    async def read(self, name: str, version: int | None) -> Json | None:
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
    stamp = stamp_of(workflow)
    return Stored(
        name=workflow["name"],
        version=workflow["version"],
        definition=(workflow.get("metadata") or {}).get("agentDef") or {},
        is_amended=bool(stamp.digest),
        has_model=stamp.has_model,
        workers=stamp.workers or dict.fromkeys(amendments.workers_in(workflow)),
        created_at=workflow.get("createTime") or 0,
    )


def stamp_of(workflow: Json) -> Stamp:
    return msgspec.convert((workflow.get("metadata") or {}).get(OURS) or {}, Stamp)


def _is_taken(error: AgentError) -> bool:
    is_refusal = isinstance(error, AgentAPIError)
    return is_refusal and any(words in str(error) for words in ("already exists", "duplicate key"))
