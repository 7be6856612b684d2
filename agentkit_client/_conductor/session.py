"""All that a runtime holds between entering and leaving its `async with`."""

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any
from weakref import WeakValueDictionary

import anyio
import msgspec
from yarl import URL

from agentkit_client._compiler.blueprint import Blueprint
from agentkit_client._conductor import starts
from agentkit_client._conductor.catalog import Catalog
from agentkit_client._conductor.client import AgentClient, transport_of
from agentkit_client._conductor.deltas import DeltaStreams
from agentkit_client._conductor.engine_api import EngineApi
from agentkit_client._conductor.health import Health, check_health
from agentkit_client._conductor.limits import Limits
from agentkit_client._conductor.record.view import TaskView
from agentkit_client._conductor.registry import Registry
from agentkit_client._conductor.run import ConductorRun
from agentkit_client._conductor.watch.context import WatchContext
from agentkit_client._conductor.workers.orphans import Orphans
from agentkit_client._conductor.workers.pool import Claim, WorkerPool
from agentkit_client._conductor.workers.runner import Runner
from agentkit_client._definition import names
from agentkit_client._run.handle import AgentHandle
from agentkit_client._run.supervisor import BackgroundCall, Supervisor
from agentkit_client.errors import (
    AgentAPIError,
    AgentError,
    AgentNotFoundError,
    DefinitionError,
    RuntimeClosedError,
)
from agentkit_client.wire import AgentRequest


class Session:
    """Starts and attaches runs, giving each its watcher and its workers."""

    def __init__(
        self, client: AgentClient, limits: Limits, shutdown_grace: float, relay: URL | None
    ) -> None:
        self.catalog = Catalog()
        self.registry = Registry(client)
        self.supervisor = Supervisor(
            on_crash=self._fail_everyone, wind_down=self._wind_down, clean_up=self._clean_up
        )
        self._client = client
        self._shutdown_grace = shutdown_grace
        self._engine = EngineApi(transport_of(client))
        record_of = partial(TaskView, client, self._engine)
        self._runner = Runner(self._engine, self.supervisor, limits, record_of, self._on_tool_begun)
        self._pool = WorkerPool(
            self._engine, self.supervisor, self._runner, limits.max_polls, self._has_moving_runs
        )
        self._orphans = Orphans(self._engine, self._runner, limits.stall_after)
        self._watching = WatchContext(client, self._engine, self.supervisor, self._orphans, limits)
        self._deltas = DeltaStreams(transport_of(client), relay, self.supervisor) if relay else None
        self._runs: WeakValueDictionary[str, ConductorRun] = WeakValueDictionary()
        self._servers: list[Callable[[AgentError], None]] = []
        self._shareable: set[tuple[str, int | None]] = set()
        self._closed: RuntimeClosedError | None = None
        # A flood of starts leaves connections free for answers and results.
        slots = max(1, transport_of(client).options.max_connections // 2)
        self._starting = anyio.Semaphore(slots, fast_acquire=True)

    async def open(self) -> None:
        await self.supervisor.open()
        self.supervisor.spawn(partial(self._orphans.sweep, self._pool.shared_names))

    async def start(
        self, agent: object, prompt: str, options: starts.StartOptions
    ) -> AgentHandle[Any]:
        starts.check_options(prompt, options)
        blueprint, request = await self._request(agent, prompt, options)
        try:
            return await self._start(blueprint, request)
        except AgentNotFoundError:
            if isinstance(agent, str) or request.name is None or request.version is None:
                raise
            self.registry.forget(request.name, request.version)  # it was deleted
        return await self._start(*await self._request(agent, prompt, options))

    async def _start(self, blueprint: Blueprint | None, request: AgentRequest) -> AgentHandle[Any]:
        request.run_id = self.catalog.domain_for(blueprint) if blueprint else None
        # Claimed first, so that a clash of tool names leaves no run behind.
        workers = blueprint.workers if blueprint else {}
        claim = self._claim(blueprint, dict.fromkeys(workers, request.run_id))
        launch = partial(self._launch, request, blueprint, claim)
        try:
            await self._starting.acquire()
            # Once it is sent, a run may exist: its tools are served even if the caller gives up.
            launched = BackgroundCall(self.supervisor, launch).result() if claim else launch()
        except BaseException:
            if claim:
                claim.release()
            raise
        run = await launched
        return self._handle(run, blueprint)

    async def attach(self, execution_id: str, agent: object | None) -> AgentHandle[Any]:
        blueprint = None if agent is None else self.catalog.blueprint(agent)
        execution_id = str(execution_id).strip()
        state = await self._client.get_agent_status(execution_id)
        run = self._run(execution_id, is_new=False)
        if blueprint and not state.status.ended:
            await self._serve_as_routed(run, blueprint)
        return self._handle(run, blueprint)

    async def input_of(
        self, name: str, prompt: str, options: starts.StartOptions
    ) -> dict[str, Any]:
        """The workflow input of a deployed agent's run, for a start that no process will make."""
        starts.check_options(prompt, options)
        stored = await self.registry.look_up(name, options.get("version"))
        wire = stored.definition
        starts.check_against(wire, options, by_name=True)
        starts.check_shareable(name, wire)
        request = starts.Start(prompt, options, wire).by_name(name, stored)
        return starts.workflow_input(request, wire)

    async def health(self, timeout: float) -> Health:
        return await check_health(self._watching, self._pool, self._runner, timeout)

    @contextlib.contextmanager
    def serving(
        self, blueprints: Sequence[Blueprint], on_failure: Callable[[AgentError], None]
    ) -> Iterator[None]:
        """Serve the shared queues of `blueprints` during the block."""
        routes = [(worker, None) for each in blueprints for worker in each.workers.values()]
        claim = self._pool.claim(routes, on_failure)
        self.catalog.served.extend(blueprints)
        self._servers.append(on_failure)
        try:
            yield
        finally:
            claim.release()
            self._servers.remove(on_failure)
            for blueprint in blueprints:
                self.catalog.served.remove(blueprint)

    async def _request(
        self, agent: object, prompt: str, options: starts.StartOptions
    ) -> tuple[Blueprint | None, AgentRequest]:
        """The blueprint if this process has one, and the request to send."""
        version, wire, stored = options.get("version"), {}, None
        if isinstance(agent, str):
            if not (name := agent.strip()):
                raise DefinitionError("the agent's name is blank")
            if starts.depends_on_definition(options):
                stored = await self.registry.look_up(name, version)
                wire = stored.definition
                starts.check_against(wire, options, by_name=True)
            if (served := self.catalog.served_as(name)) is None:
                await self._check_shareable(name, version)
            return served, starts.Start(prompt, options, wire).by_name(name, stored)
        if version is not None:
            raise DefinitionError("version selects a deployed agent: start it by its name")
        variant = self.catalog.blueprint(
            agent, model=options.get("model"), timeout=options.get("max_duration")
        )
        request = variant.request
        if variant.needs_plan and not options.get("plan"):
            name = names.owner_of(variant.name)
            raise DefinitionError(f"agent {name!r} has no planner: start it with plan=")
        if starts.depends_on_definition(options):
            wire = msgspec.to_builtins(request.agent_config or request.raw_config or {})
            starts.check_against(wire, options, by_name=False)
        start = starts.Start(prompt, options, wire)
        return variant, start.inline(request, await self.registry.for_start(variant))

    async def _check_shareable(self, name: str, version: int | None) -> None:
        """Once for each agent, so that later starts cost one request."""
        if (name, version) not in self._shareable:
            with contextlib.suppress(AgentAPIError):  # if that matters, the start will say so
                starts.check_shareable(name, await self._client.get_agent(name, version))
                self._shareable.add((name, version))

    async def _launch(
        self, request: AgentRequest, blueprint: Blueprint | None, claim: Claim | None
    ) -> ConductorRun:
        """Send a start, in a slot taken from `_starting`."""
        try:
            try:
                execution_id = (await self._client.start_agent(request)).execution_id or ""
            finally:
                self._starting.release()
            run = self._run(execution_id, is_new=True)
            if request.idempotency_key is None:
                self._serve_until_end(run, claim)
                claim = None
            elif blueprint:  # a replay keeps the routing of the first start
                await self._serve_as_routed(run, blueprint)
            return run
        finally:
            if claim:
                claim.release()

    def _handle(self, run: ConductorRun, blueprint: Blueprint | None) -> AgentHandle[Any]:
        retry = partial(self._retry, run.feed.execution_id, blueprint)
        return AgentHandle(run, blueprint and blueprint.output_type, retry)

    async def _retry(
        self, execution_id: str, blueprint: Blueprint | None, may_repeat: bool
    ) -> ConductorRun:
        await self._client.retry_execution(execution_id, may_repeat=may_repeat)
        run = self._run(execution_id, is_new=False)
        if blueprint:
            await self._serve_as_routed(run, blueprint)
        return run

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
        self, blueprint: Blueprint | None, domains: Mapping[str, str | None]
    ) -> Claim | None:
        if blueprint is None or not blueprint.workers:
            return None
        routes = ((worker, domains.get(name)) for name, worker in blueprint.workers.items())
        return self._pool.claim(routes, lambda error: None)

    async def _serve_as_routed(self, run: ConductorRun, blueprint: Blueprint) -> None:
        if blueprint.workers:
            workflow = await self._engine.workflow(run.feed.execution_id, tasks=False)
            self._serve_until_end(run, self._claim(blueprint, workflow.task_to_domain))

    def _serve_until_end(self, run: ConductorRun, claim: Claim | None) -> None:
        if claim:
            claim.on_failure = run.fail  # this also keeps the run alive while it is served
            run.watcher.until_end(claim.release)

    def _has_moving_runs(self) -> bool:
        return self._watching.has_moving_runs()

    def _on_tool_begun(self, execution_id: str) -> None:
        """The server announces a call only when it has ended."""
        run = self._runs.get(execution_id)
        if run and run.watcher.state.wants_events:
            run.watcher.ring()

    def _fail_everyone(self, error: AgentError) -> None:
        if isinstance(error, RuntimeClosedError):
            self._closed = error
        for run in list(self._runs.values()):
            run.feed.fail(error, for_good=error is self._closed)
        for on_failure in list(self._servers):
            on_failure(error)

    async def _wind_down(self) -> None:
        self.supervisor.grace.deadline = anyio.current_time() + self._shutdown_grace
        self._fail_everyone(RuntimeClosedError("the runtime was closed; its runs go on"))
        await self._pool.stop_polling()
        await self._runner.drain(self.supervisor.grace)

    async def _clean_up(self) -> None:
        if self._deltas:
            await self._deltas.close()
        await self._client.aclose()
