"""All that a runtime holds between entering and leaving its `async with`."""

import contextlib
from collections.abc import Callable
from functools import partial
from typing import Any
from weakref import WeakValueDictionary

import anyio

from agentkit_client import _codec
from agentkit_client._bridges.web.tools import WebTools
from agentkit_client._conductor.client import AgentClient, transport_of
from agentkit_client._engine.start import ConversationTurn
from agentkit_client._engine.store import Definition, NewRun, Queue
from agentkit_client._run import metrics
from agentkit_client._run.handle import AgentHandle, deletable
from agentkit_client._run.json_objects import json_object
from agentkit_client._run.limits import Limits
from agentkit_client._run.start_options import StartOptions, check_options
from agentkit_client._run.supervisor import Supervisor
from agentkit_client._runtime import starts, stores
from agentkit_client._runtime.catalog import (
    Catalog,
    InWorker,
    OnServer,
    Resolved,
    own_queue,
    spec_in,
)
from agentkit_client._runtime.runs import Runs
from agentkit_client._runtime.turns import Turns
from agentkit_client._runtime.worker import Equipment
from agentkit_client._server_loop.compiler.profile import ServerProfile
from agentkit_client._server_loop.loop import ServerLoop, TurnTakenError
from agentkit_client.errors import AgentError, DefinitionError, RuntimeClosedError, UnsupportedError


class Session:
    """Sends each start and each attach to the loop that runs it: the engine, or the server's.

    Attributes:
        on_failure: Those who serve agents, and must hear if that cannot go on.
    """

    def __init__(
        self,
        place: AgentClient | str,
        namespace: str | None,
        *,
        limits: Limits,
        grace: float,
        deps: object,
        profile: ServerProfile | None,
    ) -> None:
        self.store = stores.store_at(place, limits, namespace)
        self.limits = limits
        self._client = client = None if isinstance(place, str) else place
        self._exits = contextlib.AsyncExitStack()
        self.supervisor = Supervisor(
            on_crash=self._fail_everyone, wind_down=self._wind_down, clean_up=self._exits.aclose
        )
        self.catalog = Catalog(transport_of(client) if client else None)
        self.server_loop: ServerLoop | None = None
        if client:
            self.server_loop = ServerLoop(
                client, self.supervisor, limits, deps=deps, profile=profile, namespace=namespace
            )
        self.turns = Turns(self.store, lambda run_id: self.on_server("this turn").turn_of(run_id))
        self.web = WebTools(self.supervisor)
        self.runs = Runs(self.store, self.supervisor, limits, self.turns, self.web, deps)
        self.turn_locks: WeakValueDictionary[tuple[str, str], anyio.Lock] = WeakValueDictionary()
        self.on_failure: list[Callable[[AgentError], None]] = []
        self._shutdown_grace = grace

    async def open(self) -> None:
        await self.supervisor.open()
        if self._client:
            await self._exits.enter_async_context(self._client)
        self._exits.push_async_callback(self.store.close)
        self._exits.push_async_callback(self.runs.connections.aclose)
        self._exits.push_async_callback(self.web.aclose)
        self._exits.enter_context(metrics.counting(self.runs))
        await self.store.open(self.supervisor)

    def on_server(self, what: str) -> ServerLoop:
        if self.server_loop is None:
            raise starts.needs_conductor(what, self.store.address)
        return self.server_loop

    async def resolve(self, agent: object, model: str | None = None) -> Resolved:
        resolved = await self.catalog.resolve(agent, model)
        if isinstance(resolved, OnServer):
            self.on_server(f"agent {resolved.name!r}, which the server is to run,")
        elif self.server_loop is None:
            starts.check_needs_no_server(resolved.program.definition, self.store.address)
        return resolved

    async def resolve_or_name(self, agent: object, model: str | None = None) -> Resolved | str:
        if not isinstance(agent, str):
            return await self.resolve(agent, model)
        if not agent.strip():
            raise DefinitionError("the agent's name is blank")
        return agent.strip()

    async def start(
        self,
        agent: Resolved | str,
        prompt: str,
        options: StartOptions,
        turn: ConversationTurn | None = None,
    ) -> AgentHandle[Any]:
        """Raises `TurnTakenError` if another start has that `turn`."""
        check_options(prompt, options)
        if isinstance(agent, str):
            deployed = await self.store.deployed(agent, options.get("version"))
            if deployed.definition is None:
                return await self._start_on_server(agent, agent, prompt, options, turn)
            served = self.catalog.served_as(agent)
            definition, version, queue = deployed.definition, deployed.version, Queue(agent)
            local = served.agent if served else None
        elif options.get("version") is not None:
            raise DefinitionError("version selects a deployed agent: start it by its name")
        elif isinstance(agent, OnServer):
            return await self._start_on_server(agent.source, agent.name, prompt, options, turn)
        else:
            served = self.catalog.served_as(agent.name)
            is_served = served is not None and served.agent is agent
            version = served.version if served and is_served else 0
            local, definition = agent, agent.program.definition
            queue = Queue(agent.name) if is_served else agent.queue

        equipment = _equipment(definition, local, options.get("deps"))
        is_private = options.get("deps") is not None or spec_in(definition.data).is_stateful
        key = options.get("idempotency_key")
        new = NewRun(
            definition=definition,
            start=await starts.start_of(definition, prompt, options, turn),
            queue=own_queue(definition.name) if is_private else queue,
            version=version,
            key=None if key is None else str(key),
            timeout=options.get("max_duration"),
        )
        started = await self.runs.start(new, equipment)
        if isinstance(started, AgentHandle):
            return started
        if turn:
            raise TurnTakenError
        await self.check_may_join(started, options)
        handle = await self.attach(started, local, options.get("deps"))
        handle.joined = True
        return handle

    async def attach(
        self, run_id: str, agent: Resolved | None, deps: object = None
    ) -> AgentHandle[Any]:
        if agent is None and deps is not None:
            raise DefinitionError("deps are for the tools that this process serves: pass agent=")
        run_id = str(run_id).strip()
        if (record := await self.store.record(run_id)) is None:
            loop = self.on_server(f"run {run_id}")
            handle = await loop.attach(run_id, agent and agent.source, deps)
            return deletable(handle, partial(self.store.delete, run_id))
        if agent and agent.name != record.definition.name:
            raise DefinitionError(
                f"run {run_id} is one of agent {record.definition.name!r}, not of {agent.name!r}"
            )
        if isinstance(agent, OnServer):
            raise DefinitionError(f"run {run_id} is run by a worker: pass it without on_server")
        return self.runs.attach(record, Equipment(agent.program, deps) if agent else None)

    async def _start_on_server(
        self,
        agent: object,
        name: str,
        prompt: str,
        options: StartOptions,
        turn: ConversationTurn | None,
    ) -> AgentHandle[Any]:
        if turn and turn.key:
            raise UnsupportedError("a turn in the server's own loop takes no idempotency_key")
        if turn:
            options = options | {"history": await self.turns.window(name, turn)}
        handle = await self.on_server(f"agent {name!r}").start(agent, prompt, options, turn)
        return deletable(handle, partial(self.store.delete, handle.execution_id))

    async def check_may_join(self, run_id: str, options: StartOptions) -> None:
        """Nothing is served before it is known whose run it is."""
        theirs, ours = await (await self.attach(run_id, None)).private(), options.get("private")
        if _codec.to_json(theirs) != _codec.to_json(json_object("private", ours or {})):
            raise DefinitionError(
                f"idempotency_key {options.get('idempotency_key')!r} belongs to a run with other "
                "private data: make the key unique, for instance by putting the tenant in it"
            )

    def _fail_everyone(self, error: AgentError) -> None:
        self.runs.fail(error)
        if self.server_loop:
            self.server_loop.fail(error)
        for on_failure in list(self.on_failure):
            on_failure(error)

    async def _wind_down(self) -> None:
        grace = self.supervisor.grace
        grace.deadline = anyio.current_time() + self._shutdown_grace
        self.runs.worker.begin_no_more()  # first, or a tool that awaits a run would count as failed
        self._fail_everyone(RuntimeClosedError("the runtime was closed; its runs go on"))
        loops = [each for each in (self.runs.worker, self.server_loop) if each]
        graces = [anyio.CancelScope() for _ in loops]

        async def end_graces() -> None:
            with grace:
                await anyio.sleep_forever()
            for each in graces:
                each.cancel()

        async with anyio.create_task_group() as timing:
            timing.start_soon(end_graces)
            async with anyio.create_task_group() as winding:
                for loop, its_grace in zip(loops, graces, strict=True):
                    winding.start_soon(loop.wind_down, its_grace)
            timing.cancel_scope.cancel()


def _equipment(definition: Definition, agent: InWorker | None, deps: object) -> Equipment | None:
    """What this process can serve a new run with, if it can."""
    if agent:
        return Equipment(agent.program, deps)
    spec, subject = spec_in(definition.data), f"agent {definition.name!r}"
    instead = "start the Agent itself, or pass it to this runtime in agents="
    if deps is not None:
        raise UnsupportedError(
            f"this process does not serve {subject}, so no tool would get deps: {instead}"
        )
    if spec.is_stateful:
        raise UnsupportedError(
            f"{subject} is stateful, so the process that starts a run must serve it: {instead}"
        )
    return None if spec.needs else Equipment(None)
