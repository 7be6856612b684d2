"""Deploying agents, and serving the queues that every process with their code shares."""

import contextlib
from collections.abc import Callable, Sequence

import anyio

from agentkit_client._conductor.client import AgentClient
from agentkit_client._run.supervisor import Supervisor
from agentkit_client._server_loop.catalog import Catalog
from agentkit_client._server_loop.compiler.blueprint import Blueprint
from agentkit_client._server_loop.compiler.stored_rules import with_workers_of
from agentkit_client._server_loop.registry import Registry
from agentkit_client._server_loop.releases import Releases
from agentkit_client._server_loop.workers.pool import Claim, WorkerPool
from agentkit_client._server_loop.workflow_store import Stored
from agentkit_client.errors import AgentError, DefinitionError
from agentkit_client.results import DeploymentInfo


class Deployments:
    """What one runtime deploys and serves for runs that anybody starts."""

    def __init__(
        self,
        client: AgentClient,
        catalog: Catalog,
        registry: Registry,
        releases: Releases,
        pool: WorkerPool,
        supervisor: Supervisor,
    ) -> None:
        self._client = client
        self._catalog = catalog
        self._registry = registry
        self._releases = releases
        self._pool = pool
        self._supervisor = supervisor
        self._listeners: list[Callable[[AgentError], None]] = []

    async def deploy(self, blueprint: Blueprint) -> DeploymentInfo:
        if stored := await self._registry.deploy(blueprint):
            await self._releases.after_deploy(blueprint, stored)
            return deployment_of(stored)
        reply = await self._client.deploy_agent(blueprint.request)
        workers = sorted({*reply.required_workers, *blueprint.workers})
        return DeploymentInfo(reply.agent_name or blueprint.name, workers)

    async def serve(
        self,
        blueprints: Sequence[Blueprint],
        on_failure: Callable[[AgentError], None],
        until: contextlib.ExitStack,
    ) -> None:
        """Claim the queues, and then deploy. Closing `until` lets go of them."""
        routes = [(worker, None) for each in blueprints for worker in each.workers.values()]
        until.callback(self._pool.claim(routes, on_failure).release)
        self._listeners.append(on_failure)
        until.callback(self._listeners.remove, on_failure)
        for blueprint in blueprints:
            self._catalog.served.append(blueprint)
            until.callback(self._catalog.served.remove, blueprint)
        for blueprint in blueprints:
            if stored := await self._registry.deploy(blueprint):
                await self._serve_other_versions(blueprint, stored, until)
            else:
                await self._client.deploy_agent(blueprint.request)

    def fail(self, error: AgentError) -> None:
        for on_failure in list(self._listeners):
            on_failure(error)

    async def _serve_other_versions(
        self, blueprint: Blueprint, deployed: Stored, until: contextlib.ExitStack
    ) -> None:
        other_versions = _OtherVersions(blueprint, self._pool)
        until.callback(other_versions.close)
        others = await self._releases.after_deploy(blueprint, deployed)
        other_versions.serve(others)

        async def follow() -> None:
            with other_versions.following:
                await self._releases.follow(deployed, others, other_versions.serve)

        self._supervisor.spawn(follow)


class _OtherVersions:
    """The workers of an agent's other versions that this process can rebuild."""

    def __init__(self, blueprint: Blueprint, pool: WorkerPool) -> None:
        self.following = anyio.CancelScope()
        self._blueprint = blueprint
        self._pool = pool
        self._claims: dict[str, Claim] = {}

    def serve(self, versions: Sequence[Stored]) -> None:
        rules = {name: each for version in versions for name, each in version.workers.items()}
        workers = with_workers_of(self._blueprint, rules).workers
        wanted = workers.keys() - self._blueprint.workers.keys()
        for name in self._claims.keys() - wanted:
            self._claims.pop(name).release()
        for name in wanted - self._claims.keys():
            with contextlib.suppress(DefinitionError):  # another agent here has a worker so named
                self._claims[name] = self._pool.claim([(workers[name], None)], lambda error: None)

    def close(self) -> None:
        self.following.cancel()
        self.serve([])


def deployment_of(stored: Stored) -> DeploymentInfo:
    return DeploymentInfo(stored.name, sorted(stored.workers), stored.version)
