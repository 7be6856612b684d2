"""An agent's versions, the runs that are still open on each, and what those runs need."""

import contextlib
import logging
from collections import defaultdict
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from typing import NamedTuple

import anyio

from agentkit_client._conductor.engine_api import EngineApi
from agentkit_client._conductor.runs import find_runs
from agentkit_client._run.listings import AgentVersion
from agentkit_client._server_loop.compiler.blueprint import Blueprint
from agentkit_client._server_loop.compiler.stored_rules import with_workers_of
from agentkit_client._server_loop.registry import Registry
from agentkit_client._server_loop.workflow_store import Stored, as_stored
from agentkit_client._transport.http import Transport
from agentkit_client.errors import AgentAPIError, AgentError, AgentNotFoundError, DefinitionError
from agentkit_client.results import Status

logger = logging.getLogger("agentkit_client.releases")

_LISTED = 20
_LOOK_EVERY = 60.0


class _InUse(NamedTuple):
    stored: Stored
    open_runs: int


class Releases:
    """Looks after the runs that earlier and later versions of an agent have started."""

    def __init__(self, transport: Transport, engine: EngineApi, registry: Registry) -> None:
        self._transport = transport
        self._engine = engine
        self._registry = registry

    async def versions(self, name: str, blueprint: Blueprint | None) -> list[AgentVersion]:
        """The latest twenty and any older one with open runs, newest first."""
        latest = await self._registry.look_up(name, None, fresh=True)
        found = {each.stored.version: each for each in await self._in_use(name)}
        for version in range(latest.version, max(latest.version - _LISTED, 0), -1):
            if version not in found and (stored := await self._registry.read(name, version)):
                found[version] = _InUse(stored, 0)
        return [_described(found[version], blueprint) for version in sorted(found, reverse=True)]

    async def roll_back(self, name: str, version: int | None) -> Stored:
        if version is None:
            version = (await self._registry.look_up(name, None, fresh=True)).version - 1
            if not version:
                raise DefinitionError(f"agent {name!r} has only one version")
        return await self._registry.restore(name, version)

    async def after_deploy(self, blueprint: Blueprint, deployed: Stored) -> list[Stored]:
        """Warn of open runs that need other code. Returns the other versions that are in use."""
        if deployed.version == 1:
            return []
        others = await self._others_in_use(deployed)
        for each in (_described(each, blueprint) for each in others):
            if each.missing_workers:
                logger.warning(
                    "agent %r has %d open run(s) of version %d, which may need %s; "
                    "keep a process with that version's code up until they have ended",
                    deployed.name,
                    each.open_runs,
                    each.version,
                    ", ".join(map(repr, each.missing_workers)),
                )
        return [each.stored for each in others]

    async def follow(
        self, deployed: Stored, others: Sequence[Stored], serve: Callable[[Sequence[Stored]], None]
    ) -> None:
        """Tell `serve` which other versions are in use, again and again, until cancelled."""
        # During a release, the processes of the version before still start runs.
        may_have_runs = deployed.version > 1
        while True:
            await anyio.sleep(_LOOK_EVERY)
            try:
                latest = await self._registry.read(deployed.name, None)
                later = [latest] if latest and latest.version != deployed.version else []
                if may_have_runs or others:
                    others = [each.stored for each in await self._others_in_use(deployed)]
                may_have_runs = bool(later)
                serve([*others, *later])
            except AgentError as error:
                logger.debug("cannot look up the versions of %r: %s", deployed.name, error)

    async def _others_in_use(self, deployed: Stored) -> list[_InUse]:
        try:
            return await self._in_use(deployed.name, but=deployed.version)
        except AgentAPIError as error:  # a server may have no search index
            logger.warning("cannot find the open runs of agent %r: %s", deployed.name, error)
            return []

    async def _in_use(self, name: str, but: int | None = None) -> list[_InUse]:
        """A version is read from one of its runs, which keeps a copy even if it was deleted."""
        runs = defaultdict(list)
        for status in (Status.RUNNING, Status.PAUSED):
            async for run in find_runs(self._transport, {"agent": name, "status": status}):
                if run.version != but:
                    runs[run.version].append(run.execution_id)
        found = []
        for ids in runs.values():
            with contextlib.suppress(AgentNotFoundError):
                workflow = await self._engine.workflow(ids[0], tasks=False)
                found.append(_InUse(as_stored(workflow.workflow_definition or {}), len(ids)))
        return found


def _described(in_use: _InUse, blueprint: Blueprint | None) -> AgentVersion:
    stored = in_use.stored
    served = with_workers_of(blueprint, stored.workers).workers if blueprint else stored.workers
    return AgentVersion(
        version=stored.version,
        created_at=datetime.fromtimestamp(stored.created_at / 1000, UTC)
        if stored.created_at
        else None,
        open_runs=in_use.open_runs,
        missing_workers=sorted(stored.workers.keys() - served.keys()),
    )
