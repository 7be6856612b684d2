"""The runs in the server's loop that one runtime starts or attaches to."""

import contextlib
from collections import defaultdict
from functools import partial
from typing import Any
from weakref import WeakValueDictionary

import anyio
from msgspec import structs

from agentkit_client._run.handle import AgentHandle
from agentkit_client._run.supervisor import BackgroundCall
from agentkit_client._server_loop.compiler.blueprint import Blueprint
from agentkit_client._server_loop.compiler.stored_rules import with_workers_of
from agentkit_client._server_loop.record.start_data import StartData, start_data_in
from agentkit_client._server_loop.registry import Stored, as_stored
from agentkit_client._server_loop.run import ServerRun
from agentkit_client._server_loop.serving import Serving
from agentkit_client._server_loop.watch.watcher import WatchContext
from agentkit_client.errors import AgentError, DefinitionError, RuntimeClosedError, UnsupportedError
from agentkit_client.wire import AgentRequest


class TurnTakenError(Exception):
    """Another start was first to take this turn of a conversation."""


class Runs:
    """Gives each run its watcher and its workers. All the handles on a run share them."""

    def __init__(self, watching: WatchContext, serving: Serving) -> None:
        self._client = watching.server.client
        self._engine = watching.server.engine
        self._watching = watching
        self._serving = serving
        self._runs: WeakValueDictionary[str, ServerRun] = WeakValueDictionary()
        self._closed: RuntimeClosedError | None = None
        # A flood of starts leaves connections free for answers and results.
        slots = max(1, self._engine.transport.options.max_connections // 2)
        self._starting = anyio.Semaphore(slots, fast_acquire=True)

    async def launch(
        self,
        stored: Stored,
        blueprint: Blueprint | None,
        request: AgentRequest,
        data: StartData,
        *,
        deps: object,
        is_turn: bool,
    ) -> AgentHandle[Any]:
        domain = self._serving.domain_for(stored, blueprint, deps)
        target = {"name": stored.name, "version": stored.version, "run_id": domain}
        routes = dict.fromkeys(blueprint.workers, domain) if blueprint else {}
        claim = blueprint and self._serving.claim_run(blueprint, stored.name, routes, deps)

        async def send() -> AgentHandle[Any]:
            with contextlib.ExitStack() as unless_served:
                if claim:
                    unless_served.callback(claim.release)
                async with self._starting:
                    started = await self._client.start_agent(structs.replace(request, **target))
                execution_id = started.execution_id or ""
                if data.nonce and not await self._is_own(execution_id, data, is_turn):
                    return await self.attach(execution_id, blueprint, deps, joined=True)
                run = self._run(execution_id)
                if claim:
                    run.serve_until_end(claim)
                unless_served.pop_all()
                return self._handle(run, blueprint, deps)

        # Once it is sent, a run may exist: its tools are served even if the caller gives up.
        return await BackgroundCall(self._watching.supervisor, send).result()

    async def attach(
        self, execution_id: str, blueprint: Blueprint | None, deps: object, *, joined: bool = False
    ) -> AgentHandle[Any]:
        run = await self._served_as_routed(execution_id, blueprint, deps)
        return self._handle(run, blueprint, deps, joined=joined)

    def missing_workers(self) -> dict[str, list[str]]:
        """The ids of the runs that wait for each."""
        waiting = defaultdict(list)
        for execution_id, run in list(self._runs.items()):
            for name in run.watcher.stalls.missing_workers():
                waiting[name].append(execution_id)
        return dict(waiting)

    def fail(self, error: AgentError) -> None:
        if isinstance(error, RuntimeClosedError):
            self._closed = error
        for run in list(self._runs.values()):
            run.feed.fail(error, for_good=error is self._closed)

    async def _is_own(self, execution_id: str, data: StartData, is_turn: bool) -> bool:
        """False if an earlier start had the same idempotency key."""
        first = start_data_in((await self._engine.workflow(execution_id, tasks=False)).input)
        if first.nonce != data.nonce and is_turn:
            raise TurnTakenError
        if first.private != data.private:
            raise DefinitionError(
                "the idempotency_key belongs to a run with other private data: make the key "
                "unique, for instance by putting the tenant in it"
            )
        return first.nonce == data.nonce

    async def _served_as_routed(
        self, execution_id: str, blueprint: Blueprint | None, deps: object
    ) -> ServerRun:
        workflow = await self._engine.workflow(execution_id, tasks=False)
        run = self._run(execution_id)
        if blueprint is None or workflow.status.ended:
            return run
        has_deps = start_data_in(workflow.input).has_deps
        if has_deps and deps is None:  # the runtime's may be another tenant's
            return run
        if deps is not None and not has_deps:
            raise UnsupportedError(
                f"run {execution_id} was started without deps, so it shares its queues with other "
                "runs: give deps to the runtime instead"
            )
        stored = as_stored(workflow.workflow_definition or {})
        blueprint = with_workers_of(blueprint, stored.stamp.workers)
        claim = self._serving.claim_run(blueprint, stored.name, workflow.task_to_domain, deps)
        run.serve_until_end(claim)
        return run

    def _handle(
        self, run: ServerRun, blueprint: Blueprint | None, deps: object, *, joined: bool = False
    ) -> AgentHandle[Any]:
        execution_id = run.feed.execution_id
        if blueprint:
            run.workers = blueprint.workers

        async def retry(may_repeat: bool) -> ServerRun:
            await self._client.retry_execution(execution_id, may_repeat=may_repeat)
            return await self._served_as_routed(execution_id, blueprint, deps)

        return AgentHandle(
            run,
            blueprint and blueprint.output_type,
            retry=retry,
            read_private=partial(self._private_of, execution_id),
            joined=joined,
        )

    async def _private_of(self, execution_id: str) -> dict[str, Any]:
        workflow = await self._engine.workflow(execution_id, tasks=False)
        if workflow.parent_workflow_id:
            return await self._private_of(workflow.parent_workflow_id)
        return start_data_in(workflow.input).private

    def _run(self, execution_id: str) -> ServerRun:
        run = self._runs.get(execution_id)
        if run is None or run.feed.result:  # one that ended may have been retried since
            run = self._runs[execution_id] = ServerRun(self._watching, execution_id)
            if self._closed:  # its start or attach was under way
                run.feed.fail(self._closed, for_good=True)
        return run
