"""Which queues an agent's tasks go to, and serving them.

A domain gives a run queues of its own. A start of ours names one, so that its tasks reach only
the processes that have its agent. Other clients and earlier releases name none, and the tasks of
their runs wait in the queues that all agents share.
"""

import contextlib
import logging
import uuid
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial

import anyio

from agentkit_client._conductor.namespace import Namespace
from agentkit_client._run.supervisor import Supervisor
from agentkit_client._server_loop.compiler.blueprint import Blueprint
from agentkit_client._server_loop.compiler.stored_rules import with_workers_of
from agentkit_client._server_loop.registry import Registry, Stored
from agentkit_client._server_loop.workers.pool import Claim, WorkerPool
from agentkit_client._server_loop.workers.runner import Service
from agentkit_client.errors import AgentError, AgentNotFoundError

logger = logging.getLogger("agentkit_client.workers")

_VERSIONS = 20  # the latest, whose runs are served
_LOOK_EVERY = 60.0


@dataclass(eq=False)
class Serving:
    """What one runtime serves: the runs that it follows, and the agents that anybody may start."""

    _registry: Registry
    _pool: WorkerPool
    _supervisor: Supervisor
    _namespace: Namespace
    _deps: object = field(repr=False)
    _token: str = field(default_factory=lambda: uuid.uuid4().hex[:16])
    _served: list[Blueprint] = field(default_factory=list)

    def served_as(self, name: str) -> Blueprint | None:
        return next((each for each in reversed(self._served) if each.name == name), None)

    def domain_for(self, stored: Stored, blueprint: Blueprint | None, deps: object) -> str | None:
        """Where a new run's tasks go.

        A closure or bound method may hold one tenant's state, so unless its agent is served by
        name, no other agent's calls may reach it.
        """
        if blueprint and (blueprint.stateful or deps is not None):
            return uuid.uuid4().hex
        if not stored.stamp.has_domain:
            return None
        shared = _domain(stored.name, stored.stamp.digest if stored.version < 0 else None)
        if blueprint is None or any(each.token == blueprint.token for each in self._served):
            return shared
        workers = blueprint.workers.values()
        if all(each.portable and not self._pool.has_another(each, shared) for each in workers):
            return shared
        return self._token + blueprint.token

    def claim_run(
        self,
        blueprint: Blueprint,
        workflow_name: str,
        domains: Mapping[str, str | None],
        deps: object,
    ) -> Claim:
        services = self._services(blueprint, workflow_name, deps)
        return self._pool.claim((each, domains.get(each.worker.name)) for each in services)

    def serve(
        self,
        blueprint: Blueprint,
        on_failure: Callable[[AgentError], None],
        until: contextlib.ExitStack,
    ) -> None:
        """Serve its runs, also those that began before it was deployed."""
        until.callback(self._claim_agent(blueprint, blueprint.workers, on_failure).release)
        self._served.append(blueprint)
        until.callback(self._served.remove, blueprint)

    def serve_other_versions(self, blueprint: Blueprint, until: contextlib.ExitStack) -> None:
        """Serve what the agent's stored versions need, as far as this code can."""
        scope = anyio.CancelScope()
        until.callback(scope.cancel)
        self._supervisor.spawn(partial(self._follow_versions, blueprint, scope))

    async def _follow_versions(self, blueprint: Blueprint, scope: anyio.CancelScope) -> None:
        """An agent that never ran in the server's loop costs one look."""
        rules: dict[str, object] = {}
        newest = 0
        with scope, contextlib.ExitStack() as claims:
            while True:
                try:
                    newest, found = await self._rules_since(blueprint.name, newest)
                except AgentError as error:
                    logger.debug("cannot look up the versions of %r: %s", blueprint.name, error)
                else:
                    if self._supervisor.is_closing or not (found or rules):
                        return
                    new = {name: each for name, each in found.items() if name not in rules}
                    claim = self._claim_agent(with_workers_of(blueprint, new), new)
                    claims.callback(claim.release)
                    rules |= new
                await anyio.sleep(_LOOK_EVERY)

    async def _rules_since(self, name: str, known: int) -> tuple[int, dict[str, object]]:
        """The latest version, and the workers of those above `known`."""
        rules: dict[str, object] = {}
        try:
            latest = await self._registry.deployed(name)
        except AgentNotFoundError:
            return 0, rules
        for version in range(max(known, latest.version - _VERSIONS) + 1, latest.version):
            with contextlib.suppress(AgentNotFoundError):
                rules |= (await self._registry.deployed(name, version)).stamp.workers
        return latest.version, rules | latest.stamp.workers

    def _claim_agent(
        self,
        blueprint: Blueprint,
        wanted: Iterable[str],
        on_failure: Callable[[AgentError], None] = lambda error: None,
    ) -> Claim:
        name, wanted = self._namespace.qualify(blueprint.name), set(wanted)
        domains = None, _domain(name, None), _domain(name, blueprint.digest)
        services = (s for s in self._services(blueprint, name, None) if s.worker.name in wanted)
        return self._pool.claim(((s, domain) for s in services for domain in domains), on_failure)

    def _services(self, blueprint: Blueprint, workflow_name: str, deps: object) -> list[Service]:
        given = self._deps if deps is None else deps
        workers = blueprint.workers.values()
        return [Service(each, workflow_name, blueprint.secrets, given) for each in workers]


def _domain(workflow_name: str, draft_digest: str | None) -> str:
    """All the deployed versions of an agent share one, and each draft has its own."""
    return f"{workflow_name}.{draft_digest[:16] if draft_digest else 'deployed'}"
