"""All that a runtime knows of the agents and runs in the server's own loop."""

import contextlib
import copy
from collections.abc import AsyncGenerator, Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

import anyio

from agentkit_client._conductor.client import AgentClient, transport_of
from agentkit_client._conductor.engine_api import EngineApi
from agentkit_client._definition import names
from agentkit_client._definition.agent import Agent
from agentkit_client._definition.own_loop import OwnLoop
from agentkit_client._engine.start import ConversationTurn
from agentkit_client._run.handle import AgentHandle
from agentkit_client._run.limits import Limits
from agentkit_client._run.start_options import StartOptions
from agentkit_client._run.supervisor import BackgroundCall, Supervisor
from agentkit_client._server_loop.catalog import Catalog
from agentkit_client._server_loop.compiler import history
from agentkit_client._server_loop.compiler.blueprint import Blueprint
from agentkit_client._server_loop.compiler.profile import ServerProfile
from agentkit_client._server_loop.compiler.start_data import start_data_in
from agentkit_client._server_loop.compiler.stored_rules import with_workers_of
from agentkit_client._server_loop.compiler.worker import WorkerWithDeps
from agentkit_client._server_loop.inbox import find_pauses
from agentkit_client._server_loop.preparing import Prepared, Preparer
from agentkit_client._server_loop.record.reader import TreeReader
from agentkit_client._server_loop.record.result import build_result
from agentkit_client._server_loop.record.view import TaskView
from agentkit_client._server_loop.registry import Registry
from agentkit_client._server_loop.releases import Releases
from agentkit_client._server_loop.roots import Root, Roots
from agentkit_client._server_loop.run import ConductorRun
from agentkit_client._server_loop.serving import Deployments, deployment_of
from agentkit_client._server_loop.watch.context import WatchContext
from agentkit_client._server_loop.workers.launches import Launches
from agentkit_client._server_loop.workers.orphans import Orphans
from agentkit_client._server_loop.workers.pool import Claim, WorkerPool
from agentkit_client._server_loop.workers.runner import Runner
from agentkit_client._server_loop.workflow_store import as_stored
from agentkit_client.errors import (
    AgentError,
    AgentNotFoundError,
    DefinitionError,
    RuntimeClosedError,
    UnsupportedError,
)
from agentkit_client.results import DeploymentInfo, Message, Pause, Status
from agentkit_client.wire import CompileResponse, FullExecution


class TurnTakenError(Exception):
    """Another start was first to take this turn of a conversation."""


class Counts(NamedTuple):
    """This loop's share of a runtime's `Health`, under the same names."""

    problems: list[str]
    runs: int
    open_pauses: int
    running_tools: int
    missing_workers: dict[str, list[str]]


class ServerLoop:
    """Starts and attaches runs, giving each its watcher and its workers.

    An `agent` is what a `Resolver` gave or, where it says so, a name.
    """

    def __init__(
        self,
        client: AgentClient,
        supervisor: Supervisor,
        limits: Limits,
        *,
        deps: object = None,
        profile: ServerProfile | None = None,
        namespace: str | None = None,
    ) -> None:
        self.catalog = Catalog(profile)
        self.registry = Registry(client)
        self.preparer = Preparer(client, self.catalog, self.registry, None)
        self.supervisor = supervisor
        self._client = client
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
        self.releases = Releases(transport_of(client), self._engine, self.registry)
        self.deployments = Deployments(
            client, self.catalog, self.registry, self.releases, self._pool, self.supervisor
        )
        self._claims: dict[str, list[Claim]] = {}
        self._closed: RuntimeClosedError | None = None
        # A flood of starts leaves connections free for answers and results.
        slots = max(1, transport_of(client).options.max_connections // 2)
        self._starting = anyio.Semaphore(slots, fast_acquire=True)

    async def start(
        self,
        agent: object,
        prompt: str,
        options: StartOptions,
        turn: ConversationTurn | None = None,
    ) -> AgentHandle[Any]:
        """`agent` may be a name. Raises `TurnTakenError` if another start has that `turn`."""
        if turn:
            key = f"{names.conversation_prefix(turn.conversation_id)}{turn.number}"
            options = options | {"idempotency_key": key}
        agent = await self._definition(agent)
        prepare = partial(self.preparer.prepare, agent, prompt, options, [] if turn else None)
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
        blueprint = None if agent is None else await self._blueprint(agent)
        if blueprint is None and deps is not None:
            raise DefinitionError("deps are for the tools that this process serves: pass agent=")
        execution_id = str(execution_id).strip()
        state = await self._client.get_agent_status(execution_id)
        run = self._run(execution_id, is_new=False)
        if blueprint and not state.status.ended:
            await self._serve_as_routed(run, blueprint, deps)
        return self._handle(run, blueprint, deps)

    async def turn_of(self, execution_id: str) -> tuple[Status, list[Message]]:
        """A turn's own messages, however it ended."""
        root = await TreeReader(self._client, execution_id).read()
        earlier = len(history.from_wire(start_data_in(root.input).history))
        earlier += len(history.out_of_prompt(root.input.get("prompt") or "")[0])
        return root.status, list(build_result(root).messages[earlier:])

    async def deploy(self, agent: object) -> DeploymentInfo:
        return await self.deployments.deploy(await self._blueprint(agent))

    async def plan(self, agent: object) -> CompileResponse:
        return await self.registry.plan(await self._blueprint(agent))

    async def serve(
        self,
        agents: Sequence[object],
        on_failure: Callable[[AgentError], None],
        until: contextlib.ExitStack,
    ) -> None:
        """Deploy agents, and serve their workers until `until` is closed."""
        blueprints = [await self._blueprint(each) for each in agents]
        await self.deployments.serve(blueprints, on_failure, until)

    async def serve_old_runs(self, agent: object, until: contextlib.ExitStack) -> None:
        """Serve the runs that the server's loop has of an agent that now runs in a worker."""

    async def missing_workers(self, agent: object, version: int) -> list[str]:
        """Those that the runs of a version may need, and that the agent's code cannot serve."""
        blueprint = await self._blueprint(agent)
        stored = await self.registry.look_up(blueprint.name, version, fresh=False)
        return sorted(stored.workers.keys() - with_workers_of(blueprint, stored.workers).workers)

    async def rollback(self, name: str, version: int | None) -> DeploymentInfo:
        return deployment_of(await self.releases.roll_back(name, version))

    async def scheduled_start(
        self, name: str, prompt: str, options: StartOptions
    ) -> dict[str, Any]:
        """The `input` and `taskToDomain` with which a scheduler starts a deployed agent."""
        return {"input": await self.preparer.workflow_input(name, prompt, options)}

    def pauses(self, agent: str | None) -> AsyncGenerator[Pause, None]:
        return find_pauses(self._client, agent)

    def health(self) -> Counts:
        refusals = self._pool.refusals().items()
        return Counts(
            problems=[f"polls for {name!r} are refused: {why}" for name, why in refusals],
            runs=self._watching.runs,
            open_pauses=self._watching.open_pauses,
            running_tools=self._runner.running,
            missing_workers=self._watching.missing_workers(),
        )

    async def _definition(self, agent: object) -> object:
        if isinstance(agent, Agent | str | Blueprint):
            return agent
        from agentkit_client._server_loop import foreign  # noqa: PLC0415

        if isinstance(agent, OwnLoop):
            return foreign.passthrough_blueprint(agent)
        return await foreign.blueprint_of(agent, self._client.compile_agent)

    async def _blueprint(self, agent: object) -> Blueprint:
        return await self.catalog.fitted(await self._definition(agent), self._client)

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
                self._watching, None, execution_id, is_new=is_new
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
        held = self._claims.setdefault(run.feed.execution_id, [])
        if any(set(claim.queues) <= set(each.queues) for each in held):
            claim.release()
            return
        held.append(claim)
        claim.on_failure = run.fail  # this also keeps the run alive while it is served
        run.watcher.until_end(partial(self._release, run.feed.execution_id))

    def _release(self, execution_id: str) -> None:
        for claim in self._claims.pop(execution_id, ()):
            claim.release()

    def _has_moving_runs(self) -> bool:
        return self._watching.has_moving_runs()

    def _on_tool_begun(self, execution_id: str) -> None:
        """The server announces a call only when it has ended."""
        run = self._runs.get(execution_id)
        if run and run.watcher.state.wants_events:
            run.watcher.ring_for_events()

    def fail(self, error: AgentError) -> None:
        if isinstance(error, RuntimeClosedError):
            self._closed = error
        for run in list(self._runs.values()):
            run.feed.fail(error, for_good=error is self._closed)
        self.deployments.fail(error)

    async def wind_down(self, grace: anyio.CancelScope) -> None:
        """Stop polling, and wait for the running tools until `grace` ends."""
        await self._pool.stop_polling()
        await self._runner.drain(grace)
