"""All that a runtime knows of the agents and runs in the server's own loop."""

import contextlib
from collections.abc import AsyncGenerator, Callable, Sequence
from functools import partial
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import anyio

from agentkit_client._conductor.client import AgentClient
from agentkit_client._conductor.namespace import Namespace
from agentkit_client._conductor.store.server import Server
from agentkit_client._definition import names
from agentkit_client._definition.agent import Agent
from agentkit_client._definition.own_loop import OwnLoop
from agentkit_client._engine.start import ConversationTurn
from agentkit_client._run.handle import AgentHandle
from agentkit_client._run.limits import Limits
from agentkit_client._run.start_options import StartOptions
from agentkit_client._run.supervisor import Supervisor
from agentkit_client._server_loop.compiler.blueprint import Blueprint
from agentkit_client._server_loop.compiler.compiler import compile_agent
from agentkit_client._server_loop.compiler.profile import ServerProfile
from agentkit_client._server_loop.compiler.stored_rules import with_workers_of
from agentkit_client._server_loop.inbox import find_pauses
from agentkit_client._server_loop.record.reader import TreeReader
from agentkit_client._server_loop.record.result import build_result, earlier_messages
from agentkit_client._server_loop.registry import Registry, Stored
from agentkit_client._server_loop.runs import Runs, TurnTakenError
from agentkit_client._server_loop.serving import Serving
from agentkit_client._server_loop.starts import is_stateful, request_for
from agentkit_client._server_loop.watch.watcher import WatchContext
from agentkit_client._server_loop.workers.pool import WorkerPool
from agentkit_client._server_loop.workers.runner import Runner
from agentkit_client.errors import AgentError, AgentNotFoundError, DefinitionError, UnsupportedError
from agentkit_client.results import DeploymentInfo, Message, Pause, Status
from agentkit_client.wire import CompileResponse

__all__ = ["Counts", "ServerLoop", "TurnTakenError"]

_COMPILED = "_blueprints"


class Counts(NamedTuple):
    """This loop's share of a runtime's `Health`, under the same names."""

    problems: list[str]
    runs: int
    open_pauses: int
    running_tools: int
    missing_workers: dict[str, list[str]]


class ServerLoop:
    """An `agent` is what a `Resolver` gave. It costs no request or task until it is used.

    The runtime has checked the arguments, as far as that is the same for both loops.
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
        self._server = server = Server(client)
        self._namespace = Namespace(namespace)
        self._profile = profile or ServerProfile()
        self._foreign: WeakKeyDictionary[Any, Blueprint] = WeakKeyDictionary()
        self._registry = Registry(server, self._namespace)
        self._watching = watching = WatchContext(server, supervisor, limits)
        self._runner = runner = Runner(server, supervisor, limits)
        self._pool = WorkerPool(server.engine, supervisor, runner, limits, watching.has_moving_runs)
        self._serving = Serving(self._registry, self._pool, supervisor, self._namespace, deps)
        self._runs = Runs(watching, self._serving)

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
        launch = partial(self._runs.launch, deps=options.get("deps"), is_turn=turn is not None)
        if isinstance(agent, str):
            stored = await self._registry.deployed(agent, options.get("version"))
            if served := self._serving.served_as(agent):  # perhaps in another version
                served = with_workers_of(served, stored.stamp.workers)
            else:
                _check_shareable(agent, stored, options)
            request, data = request_for(agent, stored.definition, prompt, options)
            return await launch(stored, served, request, data)

        model, timeout = options.get("model"), options.get("max_duration")
        if isinstance(agent, Agent) and (model or timeout):
            blueprint = compile_agent(agent, self._profile, model=model, timeout=timeout)
            options = options | {"model": None, "max_duration": None}
        else:
            blueprint = await self._blueprint_of(agent)
        if blueprint.needs_plan and not options.get("plan"):
            raise DefinitionError(f"agent {blueprint.name!r} has no planner: start it with plan=")
        request, data = request_for(blueprint.name, blueprint.definition, prompt, options)
        try:
            return await launch(await self._registry.for_start(blueprint), blueprint, request, data)
        except AgentNotFoundError:
            self._registry.forget(blueprint)  # it was deleted, so it is stored again
        return await launch(await self._registry.for_start(blueprint), blueprint, request, data)

    async def attach(
        self, execution_id: str, agent: object | None, deps: object = None
    ) -> AgentHandle[Any]:
        blueprint = None if agent is None else await self._blueprint_of(agent)
        return await self._runs.attach(execution_id, blueprint, deps)

    async def turn_of(self, execution_id: str) -> tuple[Status, list[Message]]:
        """A turn's own messages, however it ended."""
        root = await TreeReader(self._server.client, execution_id).read()
        return root.status, list(build_result(root).messages[len(earlier_messages(root)) :])

    async def deploy(self, agent: object) -> DeploymentInfo:
        blueprint = await self._blueprint_of(agent)
        return _deployment(blueprint.name, await self._registry.deploy(blueprint))

    async def plan(self, agent: object) -> CompileResponse:
        blueprint = await self._blueprint_of(agent)
        compiled = await self._server.client.compile_agent(blueprint.request)
        compiled.required_workers = sorted({*compiled.required_workers, *blueprint.workers})
        return compiled

    async def serve(
        self,
        agents: Sequence[object],
        on_failure: Callable[[AgentError], None],
        until: contextlib.ExitStack,
    ) -> None:
        """Deploy agents, and serve their workers until `until` is closed."""
        blueprints = [await self._blueprint_of(each) for each in agents]
        for blueprint in blueprints:
            self._serving.serve(blueprint, on_failure, until)
            await self._registry.deploy(blueprint)
            self._serving.serve_other_versions(blueprint, until)

    async def serve_old_runs(self, agent: object, until: contextlib.ExitStack) -> None:
        """For an agent that now runs in a worker, serve its versions in the server's loop."""
        with contextlib.suppress(DefinitionError):  # it never could have run there as it is now
            self._serving.serve_other_versions(await self._blueprint_of(agent), until)

    async def missing_workers(self, agent: object, version: int) -> list[str]:
        """Those that the runs of a version may need, and that the agent's code cannot serve."""
        blueprint = await self._blueprint_of(agent)
        needed = (await self._registry.deployed(blueprint.name, version)).stamp.workers
        return sorted(needed.keys() - with_workers_of(blueprint, needed).workers.keys())

    async def rollback(self, name: str, version: int) -> DeploymentInfo:
        return _deployment(name, await self._registry.roll_back(name, version))

    async def scheduled_start(
        self, name: str, prompt: str, options: StartOptions
    ) -> dict[str, Any]:
        """The `input` and `taskToDomain` with which a scheduler starts a deployed agent."""
        stored = await self._registry.deployed(name, options.get("version"))
        _check_shareable(name, stored, options)
        request, _ = request_for(name, stored.definition, prompt, options)
        run_input = {
            "prompt": request.prompt,
            "media": request.media or [],
            "context": request.context or {},
            "session_id": request.session_id or "",
            "static_plan": request.static_plan,
            "cwd": stored.definition.get("cwd", "."),
        }
        domain = self._serving.domain_for(stored, None, None)
        domains = dict.fromkeys(stored.stamp.workers, domain) if domain else {}
        return {"input": run_input, "taskToDomain": domains}

    def pauses(self, agent: str | None) -> AsyncGenerator[Pause, None]:
        return find_pauses(self._server, self._namespace, agent)

    def health(self) -> Counts:
        refusals = self._pool.refusals().items()
        return Counts(
            problems=[f"polls for {name!r} are refused: {why}" for name, why in refusals],
            runs=self._watching.runs,
            open_pauses=self._watching.open_pauses,
            running_tools=self._runner.running,
            missing_workers=self._runs.missing_workers(),
        )

    def fail(self, error: AgentError) -> None:
        """Raise `error` in all who wait on a run."""
        self._runs.fail(error)

    async def wind_down(self, grace: anyio.CancelScope) -> None:
        """Stop polling, and wait for the running tools until `grace` ends."""
        await self._pool.stop_polling()
        await self._runner.drain(grace)

    async def _blueprint_of(self, agent: object) -> Blueprint:
        """Each agent is compiled once."""
        if isinstance(agent, Agent):
            # Kept on the agent: a weak dictionary would never free one whose tools refer to it.
            compiled: dict[ServerProfile, Blueprint] = vars(agent).setdefault(_COMPILED, {})
            if self._profile not in compiled:
                compiled[self._profile] = compile_agent(agent, self._profile)
            return compiled[self._profile]
        from agentkit_client._server_loop import foreign  # noqa: PLC0415 (the bridges are slow)

        if isinstance(agent, OwnLoop):
            return foreign.passthrough_blueprint(agent)
        if agent not in self._foreign:
            self._foreign.setdefault(agent, await foreign.raw_blueprint(agent, self._server.client))
        return self._foreign[agent]


def _check_shareable(name: str, stored: Stored, options: StartOptions) -> None:
    """For a start whose tools another process is to serve."""
    advice = "start the Agent itself, or pass it to this runtime in agents="
    if options.get("deps") is not None:
        raise UnsupportedError(
            f"this process does not serve agent {name!r}, so no tool would get deps: {advice}"
        )
    if is_stateful(stored.definition):
        raise UnsupportedError(
            f"agent {name!r} is stateful, so the process that starts a run must serve it: {advice}"
        )


def _deployment(name: str, stored: Stored) -> DeploymentInfo:
    return DeploymentInfo(name, sorted(stored.stamp.workers), stored.version)
