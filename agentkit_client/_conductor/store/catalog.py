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
        name, taken = self._namespace.qualify(definition.name), 0
        workflow = shape.deployed_run(name, definition, pack(definition))
        while True:
            latest = await self._read(name, None)
            if latest and latest.packed:
                deployed = _as_deployed(definition.name, latest)
                if deployed.definition and deployed.definition.digest == definition.digest:
                    return deployed
            version = max(taken, latest.version if latest else 0) + 1
            if not await reserve(name, version, definition.digest):
                continue
            if await self._add(workflow | {"version": (taken := version)}):
                await self._correct_latest(name)
                return await self.deployed(definition.name, version)

    async def deployed(self, agent: str, version: int | None) -> Deployed:
        stored = await self._read(self._namespace.qualify(agent), version)
        if stored is None or stored.version < 1 or "agentDef" not in (stored.metadata or {}):
            lack = "is not deployed" if version is None else f"has no version {version}"
            raise AgentNotFoundError(f"agent {agent!r} {lack}", status=404)
        return _as_deployed(agent, stored)

    async def start_hidden(self, workflow: shape.Json, **fields: Any) -> StartResponse:
        """Start a workflow that is stored when first needed, as a version made from its content."""
        digest = hashlib.sha256(msgspec.json.encode(workflow)).digest()
        name, version = workflow["name"], -1 - int.from_bytes(digest[:4]) // 2
        request = AgentRequest(name=name, version=version, **fields)
        if started := await found(self._server.client.start_agent(request)):
            return started
        await self._add(shape.placeholder(name))
        await self._add(workflow | {"version": version})
        await self._correct_latest(name)
        return await self._server.client.start_agent(request)

    async def _read(self, name: str, version: int | None) -> WorkflowDefinition | None:
        path = f"{_ALL}/{segment(name)}"
        return await found(self._server.get(path, WorkflowDefinition, version=version))

    async def _add(self, workflow: shape.Json) -> bool:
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
        latest, path = await self._read(name, None), f"{_ALL}/{segment(name)}"
        version = max(latest.version if latest else 0, 0) + 1
        if later := await found(self._server.get(path, dict[str, Any], version=version)):
            await self._server.send("PUT", _ALL, [later])


def _as_deployed(agent: str, stored: WorkflowDefinition) -> Deployed:
    created = stored.create_time
    return Deployed(
        name=agent,
        version=stored.version,
        created_at=datetime.fromtimestamp(created / 1000, UTC) if created else None,
        definition=unpack(stored.packed, Definition) if stored.packed else None,
    )


def _is_taken(error: AgentError) -> bool:
    return any(words in str(error) for words in ("already exists", "duplicate key", "UNIQUE"))
