"""All that a runtime holds between entering and leaving its `async with`."""

import copy
from collections.abc import Mapping
from functools import partial
from typing import Any
from weakref import WeakValueDictionary

import anyio
from yarl import URL

from agentkit_client._conductor.client import AgentClient, transport_of
from agentkit_client._conductor.engine_api import EngineApi
from agentkit_client._run.handle import AgentHandle
from agentkit_client._run.limits import Limits
from agentkit_client._run.start_options import StartOptions
from agentkit_client._run.supervisor import BackgroundCall, Supervisor
from agentkit_client._runtime.health import Health, check_health
from agentkit_client._server_loop.catalog import Catalog
from agentkit_client._server_loop.compiler.blueprint import Blueprint
from agentkit_client._server_loop.compiler.profile import ServerProfile
from agentkit_client._server_loop.compiler.start_data import start_data_in
from agentkit_client._server_loop.compiler.stored_rules import with_workers_of
from agentkit_client._server_loop.compiler.worker import WorkerWithDeps
from agentkit_client._server_loop.deltas import DeltaStreams
from agentkit_client._server_loop.preparing import Prepared, Preparer
from agentkit_client._server_loop.record.view import TaskView
from agentkit_client._server_loop.registry import Registry
from agentkit_client._server_loop.releases import Releases
from agentkit_client._server_loop.roots import Root, Roots
from agentkit_client._server_loop.run import ConductorRun
from agentkit_client._server_loop.serving import Deployments
from agentkit_client._server_loop.watch.context import WatchContext
from agentkit_client._server_loop.workers.launches import Launches
from agentkit_client._server_loop.workers.orphans import Orphans
from agentkit_client._server_loop.workers.pool import Claim, WorkerPool
from agentkit_client._server_loop.workers.runner import Runner
from agentkit_client._server_loop.workflow_store import as_stored
from agentkit_client.errors import (
    AgentNotFoundError,
    DefinitionError,
    RuntimeClosedError,
    UnsupportedError,
)
from agentkit_client.wire import FullExecution


class TurnTakenError(Exception):
    """Another start was first to take this turn of a conversation."""


class Session:
    """Starts and attaches runs, giving each its watcher and its workers."""

    def __init__(
        self,
        client: AgentClient,
        limits: Limits,
        shutdown_grace: float,
        relay: URL | None,
        deps: object,
        profile: ServerProfile | None,
    ) -> None:
        self.catalog = Catalog(profile)
        self.registry = Registry(client)
        relay_url = str(relay.with_user(None)).rstrip("/") if relay else None
        self.preparer = Preparer(client, self.catalog, self.registry, relay_url)
        self.turn_locks: WeakValueDictionary[tuple[str, str], anyio.Lock] = WeakValueDictionary()
        self.supervisor = Supervisor(
            on_crash=self._fail_everyone, wind_down=self._wind_down, clean_up=self._clean_up
        )
        self._client = client
        self._shutdown_grace = shutdown_grace
        self._engine = EngineApi(transport_of(client))
        self._roots = Roots(self._engine)
        record_of = partial(TaskView, client, self._engine, self._roots, deps)
        self._runs: WeakValueDictionary[str, ConductorRun] = WeakValueDictionary()
        launches = Launches(self._engine, self._runs, limits.stall_after)
        self._runner = Runner(
            self._engine, self.supervisor, limits, launches, record_of, self._on_tool_begun
        )
        self._pool = WorkerPool(
            self._engine, self.supervisor, self._runner, limits.max_polls, self._has_moving_runs
        )
        self._orphans = Orphans(self._engine, self._runner, limits.stall_after)
        self._watching = WatchContext(client, self._engine, self.supervisor, self._orphans, limits)
        self._deltas = DeltaStreams(transport_of(client), relay, self.supervisor) if relay else None
        self.releases = Releases(transport_of(client), self._engine, self.registry)
        self.deployments = Deployments(
            client, self.catalog, self.registry, self.releases, self._pool, self.supervisor
        )
        self._claims: dict[str, list[Claim]] = {}
        self._closed: RuntimeClosedError | None = None
        # A flood of starts leaves connections free for answers and results.
        slots = max(1, transport_of(client).options.max_connections // 2)
        self._starting = anyio.Semaphore(slots, fast_acquire=True)

    async def open(self) -> None:
        await self.supervisor.open()
        self.supervisor.spawn(partial(self._orphans.sweep, self._pool.shared_names))

    async def start(
        self,
        agent: object,
        prompt: str,
        options: StartOptions,
        turns: list[tuple[int, int]] | None = None,
    ) -> AgentHandle[Any]:
        prepare = partial(self.preparer.prepare, agent, prompt, options, turns)
        prepared, deps = await prepare(), options.get("deps")
        try:
            return await self._start(prepared, deps)
        except AgentNotFoundError:
            name, version = prepared.request.name, prepared.request.version
            if isinstance(agent, str) or name is None or version is None:
                raise
            self.registry.forget(name, version)  # it was deleted, so it is stored again
        return await self._start(await prepare(), deps)

    async def attach(
        self, execution_id: str, agent: object | None, deps: object = None
    ) -> AgentHandle[Any]:
        blueprint = None if agent is None else await self.catalog.fitted(agent, self._client)
        if blueprint is None and deps is not None:
            raise DefinitionError("deps are for the tools that this process serves: pass agent=")
        execution_id = str(execution_id).strip()
        state = await self._client.get_agent_status(execution_id)
        run = self._run(execution_id, is_new=False)
        if blueprint and not state.status.ended:
            await self._serve_as_routed(run, blueprint, deps)
        return self._handle(run, blueprint, deps)

    async def health(self, timeout: float) -> Health:
        return await check_health(self._watching, self._pool, self._runner, timeout)

    async def _start(self, prepared: Prepared, deps: object) -> AgentHandle[Any]:
        blueprint, request = prepared.blueprint, prepared.request
        if blueprint:
            request.run_id = self.catalog.domain_for(blueprint, has_deps=deps is not None)
        # Claimed first, so that a clash of tool names leaves no run behind.
        workers = blueprint.workers if blueprint else {}
        claim = self._claim(blueprint, dict.fromkeys(workers, request.run_id), deps)
        launch = partial(self._launch, prepared, claim, deps)
        try:
            await self._starting.acquire()
            # Once it is sent, a run may exist: its tools are served even if the caller gives up.
            launched = BackgroundCall(self.supervisor, launch).result() if claim else launch()
        except BaseException:
            if claim:
                claim.release()
            raise
        return await launched

    async def _launch(
        self, prepared: Prepared, claim: Claim | None, deps: object
    ) -> AgentHandle[Any]:
        """Send a start, in a slot taken from `_starting`."""
        blueprint, data = prepared.blueprint, prepared.data
        try:
            try:
                execution_id = (await self._client.start_agent(prepared.request)).execution_id or ""
            finally:
                self._starting.release()
            if data.nonce:
                workflow = await self._engine.workflow(execution_id, tasks=False)
                if start_data_in(workflow.input or {}).nonce != data.nonce:
                    return await self._join(execution_id, workflow, prepared, deps)
            if data.private:
                self._roots.remember(execution_id, Root(execution_id, data.private))
            run = self._run(execution_id, is_new=True)
            self._serve_until_end(run, claim)
            claim = None
            return self._handle(run, blueprint, deps)
        finally:
            if claim:
                claim.release()

    async def _join(
        self, execution_id: str, workflow: FullExecution, prepared: Prepared, deps: object
    ) -> AgentHandle[Any]:
        """An earlier start had the same idempotency key. The run keeps that one's routing."""
        if prepared.data.turns is not None:
            raise TurnTakenError
        if start_data_in(workflow.input or {}).private != prepared.data.private:
            raise DefinitionError(
                f"idempotency_key {prepared.request.idempotency_key!r} belongs to a run with other "
                "private data: make the key unique, for instance by putting the tenant in it"
            )
        run = self._run(execution_id, is_new=False)
        if prepared.blueprint and not workflow.status.ended:
            await self._serve_as_routed(run, prepared.blueprint, deps, workflow)
        return self._handle(run, prepared.blueprint, deps, joined=True)

    def _handle(
        self, run: ConductorRun, blueprint: Blueprint | None, deps: object, *, joined: bool = False
    ) -> AgentHandle[Any]:
        if blueprint:
            run.workers = blueprint.workers
        execution_id = run.feed.execution_id
        return AgentHandle(
            run,
            blueprint and blueprint.output_type,
            retry=partial(self._retry, execution_id, blueprint, deps),
            read_private=partial(self._private_of, execution_id),
            joined=joined,
        )

    async def _retry(
        self, execution_id: str, blueprint: Blueprint | None, deps: object, may_repeat: bool
    ) -> ConductorRun:
        await self._client.retry_execution(execution_id, may_repeat=may_repeat)
        run = self._run(execution_id, is_new=False)
        if blueprint:
            await self._serve_as_routed(run, blueprint, deps)
        return run

    async def _private_of(self, execution_id: str) -> dict[str, Any]:
        return copy.deepcopy((await self._roots.of(execution_id)).private)

    def _run(self, execution_id: str, *, is_new: bool) -> ConductorRun:
        run = self._runs.get(execution_id)
        if run is None or run.feed.result:  # one that ended may have been retried since
            run = self._runs[execution_id] = ConductorRun(
                self._watching, self._deltas, execution_id, is_new=is_new
            )
            if self._closed:  # its start or attach was under way
                run.feed.fail(self._closed, for_good=True)
        return run

    def _claim(
        self, blueprint: Blueprint | None, domains: Mapping[str, str | None], deps: object
    ) -> Claim | None:
        if blueprint is None or not blueprint.workers:
            return None
        routes = (
            (worker if deps is None else WorkerWithDeps(worker, deps), domains.get(name))
            for name, worker in blueprint.workers.items()
        )
        return self._pool.claim(routes, lambda error: None)

    async def _serve_as_routed(
        self,
        run: ConductorRun,
        blueprint: Blueprint,
        deps: object,
        workflow: FullExecution | None = None,
    ) -> None:
        workflow = workflow or await self._engine.workflow(run.feed.execution_id, tasks=False)
        if deps is not None and not start_data_in(workflow.input or {}).has_deps:
            raise UnsupportedError(
                f"run {run.feed.execution_id} was started without deps, so it shares its queues "
                "with other runs: give deps to the runtime instead"
            )
        if "tasks" in (definition := workflow.workflow_definition or {}):  # of its own version
            blueprint = with_workers_of(blueprint, as_stored(definition).workers)
        self._serve_until_end(run, self._claim(blueprint, workflow.task_to_domain, deps))

    def _serve_until_end(self, run: ConductorRun, claim: Claim | None) -> None:
        """One claim is enough for a run, however often it is attached."""
        if claim is None:
            return
        hel
