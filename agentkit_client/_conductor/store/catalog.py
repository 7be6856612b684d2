"""The server's definitions: deployed versions from 1 up, and our own hidden ones below 0."""

import hashlib
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime
from typing import Any, TypeAlias

import msgspec

from agentkit_client._conductor.namespace import Namespace
from agentkit_client._conductor.store import shape
from agentkit_client._conductor.store.execution import WorkflowDefinition
from agentkit_client._conductor.store.packing import pack, unpack
from agentkit_client._conductor.store.server import Server, found
from agentkit_client._conductor.store.shape import Json
from agentkit_client._engine.store import Definition, Deployed
from agentkit_client._transport import retry
from agentkit_client._transport.http import Request
from agentkit_client._transport.urls import segment
from agentkit_client.errors import AgentError, AgentNotFoundError
from agentkit_client.wire import AgentRequest, StartResponse

_ALL = "/metadata/workflow"

Reserve: TypeAlias = Callable[[str, int, str], Awaitable[bool]]


class Catalog:
    """No version is ever replaced by another definition."""

    def __init__(self, server: Server, namespace: Namespace) -> None:
        self._server = server
        self._namespace = namespace

    async def deploy(self, definition: Definition, reserve: Reserve) -> Deployed:
        name = self._namespace.qualify(definition.name)
        workflow = shape.deployed_run(name, definition, pack(definition))
        stored = await self.make_latest(workflow, _digest_of, reserve)
        return await self.deployed(definition.name, stored["version"])

    async def deployed(self, name: str, version: int | None = None) -> Deployed:
        stored = msgspec.convert(await self.workflow_of(name, version), WorkflowDefinition)
        created = stored.create_time
        return Deployed(
            name=name,
            version=stored.version,
            created_at=datetime.fromtimestamp(created / 1000, UTC) if created else None,
            definition=unpack(stored.packed, Definition) if stored.packed else None,
        )

    async def workflow_of(self, agent: str, version: int | None) -> Json:
        """That of a deployed agent, whichever loop runs it."""
        stored = await self.read(self._namespace.qualify(agent), version) or {}
        if stored.get("version", 0) < 1 or "agentDef" not in (stored.get("metadata") or {}):
            lack = "is not deployed" if version is None else f"has no version {version}"
            raise AgentNotFoundError(f"agent {agent!r} {lack}", status=404)
        return stored

    async def make_latest(
        self, workflow: Json, digest_of: Callable[[Json], str], reserve: Reserve
    ) -> Json:
        """Add a version, unless the latest has the same digest."""
        name, digest, taken = workflow["name"], digest_of(workflow), 0
        while True:
            latest = await self.read(name) or {"version": 0}
            if latest["version"] > 0 and digest and digest == digest_of(latest):
                return latest
            version = max(taken, latest["version"]) + 1
            if not await reserve(name, version, digest):
                continue
            if await self.add(added := workflow | {"version": (taken := version)}):
                await self._correct_latest(name)
                return added

    async def start_hidden(self, workflow: Json, **fields: Any) -> StartResponse:
        """Start a workflow that is stored when first needed, as a version made from its content."""
        digest = hashlib.sha256(msgspec.json.encode(workflow)).digest()
        name, version = workflow["name"], -1 - int.from_bytes(digest[:4]) // 2
        request = AgentRequest(name=name, version=version, **fields)
        if started := await found(self._server.client.start_agent(request)):
            return started
        await self.add(shape.placeholder(name))
        await self.add(workflow | {"version": version})
        await self._correct_latest(name)
        return await self._server.client.start_agent(request)

    async def read(self, name: str, version: int | None = None) -> Json | None:
        return await found(self._server.get(f"{_ALL}/{segment(name)}", Json, version=version))

    async def discard(self, name: str, version: int) -> None:
        await self._server.send("DELETE", f"{_ALL}/{segment(name)}/{version}")

    async def add(self, workflow: Json) -> bool:
        """False if the version is taken."""
        try:
            await self._server.transport.send(
                Request("POST", _ALL, body=workflow),
                retry=lambda error: retry.if_transient(error) and not _is_taken(error),
            )
        except AgentError as error:
            if not _is_taken(error):
                raise
            return False
        return True

    async def _correct_latest(self, name: str) -> None:
        """If two versions are added at once, PostgreSQL may take the lower one for the latest."""
        latest = await self.read(name) or {"version": 0}
        if later := await self.read(name, max(latest["version"], 0) + 1):
            await self._server.send("PUT", _ALL, [later])


def _digest_of(workflow: Json) -> str:
    packed = (workflow.get("metadata") or {}).get(shape.OURS)
    return unpack(packed, Definition).digest if packed else ""


def _is_taken(error: AgentError) -> bool:
    return any(words in str(error) for words in ("already exists", "duplicate key", "UNIQUE"))
