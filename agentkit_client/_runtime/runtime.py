"""The entry point for running agents on Conductor."""

import contextlib
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterable
from datetime import tzinfo
from functools import partial
from typing import TYPE_CHECKING, Any, Self, Unpack

import anyio

from agentkit_client._conductor.client import AgentClient, transport_of
from agentkit_client._conductor.runs import RunFilter, RunSummary, find_runs
from agentkit_client._conductor.schedules import Schedule, Scheduler, check_schedulable
from agentkit_client._definition.agent import Agent
from agentkit_client._run.batch import Batch, Prompts
from agentkit_client._run.driving import OnPause, run_to_end, stream_to_end
from agentkit_client._run.handle import AgentHandle
from agentkit_client._run.limits import Limits
from agentkit_client._run.listings import AgentVersion
from agentkit_client._run.start_options import StartOptions
from agentkit_client._run.traced import traced
from agentkit_client._runtime.conversation import Conversation
from agentkit_client._runtime.health import Health
from agentkit_client._server_loop.compiler.profile import ServerProfile
from agentkit_client._server_loop.session import Session
from agentkit_client._transport.options import HttpOptions
from agentkit_client.errors import AgentError, DefinitionError, RuntimeClosedError
from agentkit_client.events import Event
from agentkit_client.results import AgentResult, DeploymentInfo, Outcome, OutputT, Pause
from agentkit_client.wire import CompileResponse

if TYPE_CHECKING:
    from agentkit_client.frameworks import FrameworkAgent


class AgentRuntime:
    """Starts agents on Conductor, serves their tools and follows them. One serves a process.

    Use it in `async with`. Leaving the block ends nothing on the server: the runs go on, and any
    process can `attach` to them. Wherever it takes an `Agent`, it also takes another framework's
    agent or a skill: see `agentkit_client.frameworks`.

    Args:
        url: The server, with or without `/api`. Defaults to `CONDUCTOR_SERVER_URL`.
        agents: Deployed on entry and served until exit, for runs that anybody starts.
        auth_key: Defaults to `CONDUCTOR_AUTH_KEY`.
        auth_secret: Defaults to `CONDUCTOR_AUTH_SECRET`.
        relay: The model relay, which gives `delta` events. Defaults to `AGENTKIT_RELAY_URL`.
        deps: An object of this process, which tools find in `ToolContext.deps`.
        shutdown_grace: Seconds that running tools get on exit. Async ones are then cancelled
            and handed back to the server; a `def` tool is waited for.
        http: Timeouts, retries, headers and TLS.
        limits: Bounds on streams, polls, tools and threads.
        profile: The server's faults, to work around. By default its release says which.

    Attributes:
        client: The routes themselves, on the runtime's connections.
    """

    def __init__(
        self,
        url: str | None = None,
        *,
        agents: "Iterable[Agent[Any] | FrameworkAgent]" = (),
        auth_key: str | None = None,
        auth_secret: str | None = None,
        relay: str | None = None,
        deps: object = None,
        shutdown_grace: float = 10.0,
        http: HttpOptions | None = None,
        limits: Limits | None = None,
        profile: ServerProfile | None = None,
    ) -> None:
        self.client = AgentClient(url, auth_key=auth_key, auth_secret=auth_secret, http=http)
        self._scheduler = Scheduler(transport_of(self.client))
        self._relay = relay
        self._deps = deps
        self._agents = tuple(agents)
        self._shutdown_grace = shutdown_grace
        self._limits = limits or Limits()
        self._profile = profile
        self._open_session: Session | None = None
        self._serving = contextlib.ExitStack()

    def __repr__(self) -> str:
        return f"AgentRuntime({self.client.url!r})"

    async def __aenter__(self) -> Self:
        await self.client.__aenter__()
        session = self._open_session = Session(
            self.client, self._limits, self._shutdown_grace, self._relay, self._deps, self._profile
        )
        try:
            await session.open()
            agents = [await self._resolve(each) for each in self._agents]
            await session.serve(agents, lambda error: None, self._serving)
        except BaseException:
            await self.__aexit__()
            raise
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        await self.aclose()

    async def aclose(self) -> None:
        """Close the runtime, as leaving `async with` does. Closing twice does no harm."""
        session, self._open_session = self._open_session, None
        if session is not None:
            with self._serving:
                await session.supervisor.close()

    async def start(
        self,
        agent: "Agent[OutputT] | FrameworkAgent | str",
        prompt: str,
        **options: Unpack[StartOptions],
    ) -> AgentHandle[OutputT]:
        """Start an agent, or a deployed one by name, and serve its tools until the run ends."""
        definition = await self._resolve(agent, options.get("model"))
        return await _traced_start(self._session, definition, prompt, options)

    async def run(
        self,
        agent: "Agent[OutputT] | FrameworkAgent | str",
        prompt: str,
        *,
        timeout: float | None = None,
        check: bool = True,
        on_pause: OnPause | None = None,
        **options: Unpack[StartOptions],
    ) -> AgentResult[OutputT]:
        """Start an agent and wait for its result; `on_pause(handle, pause)` gets each pause.

        Raises:
            AgentPausedError: The run paused and there is no `on_pause`. It stays open.
            AgentRunError: It failed, was cancelled or timed out, and `check` is true.
            AgentTimeoutError: `timeout` seconds passed. The run goes on.
        """
        start = partial(self.start, agent, prompt, **options)
        return await run_to_end(start, timeout=timeout, check=check, on_pause=on_pause)

    def stream(
        self,
        agent: "Agent[Any] | FrameworkAgent | str",
        prompt: str,
        *,
        timeout: float | None = None,
        check: bool = True,
        on_pause: OnPause | None = None,
        **options: Unpack[StartOptions],
    ) -> AsyncGenerator[Event, None]:
        """Start an agent and yield its events. Pauses and errors are treated as by `run`."""
        start = partial(self.start, agent, prompt, **options)
        return stream_to_end(start, timeout=timeout, check=check, on_pause=on_pause)

    def map(
        self,
        agent: "Agent[OutputT] | FrameworkAgent | str",
        prompts: Prompts,
        *,
        concurrency: int = 16,
        ordered: bool = True,
        timeout: float | None = None,
        key: Callable[[int, str], str] | None = None,
        on_pause: OnPause | None = None,
        **options: Unpack[StartOptions],
    ) -> AsyncGenerator[Outcome[OutputT], None]:
        """Run an agent on each prompt, and yield an `Outcome` for each, failed or not.

        Args:
            prompts: Read only as there is room; may be an async iterable.
            ordered: Yield in the prompts' order rather than as the runs end.
            timeout: Seconds for each run.
            key: Gives each prompt's idempotency key, so that a rerun joins the earlier runs.
        """
        if options.get("idempotency_key") is not None:
            raise DefinitionError("one idempotency_key would give one run for all: pass key=")
        session = self._session
        definition: object = agent

        def start(index: int, prompt: str) -> Awaitable[AgentHandle[OutputT]]:
            keyed = options | {"idempotency_key": key(index, prompt) if key else None}
            return _traced_start(session, definition, prompt, keyed)

        batch = Batch(
            start,
            prompts,
            concurrency=concurrency,
            ordered=ordered,
            timeout=timeout,
            on_pause=on_pause,
        )

        async def outcomes() -> AsyncGenerator[Outcome[OutputT], None]:
            nonlocal definition
            definition = await self._resolve(agent, options.get("model"))
            async with contextlib.aclosing(batch.outcomes(session.supervisor)) as finished:
                async for outcome in finished:
                    yield outcome

        return outcomes()

    async def attach(
        self,
        execution_id: str,
        *,
        agent: "Agent[OutputT] | FrameworkAgent | None" = None,
        deps: object = None,
    ) -> AgentHandle[OutputT]:
        """A handle on a run that any process started. With `agent`, its tools are served too.

        `deps` takes the place of those that the run's start was given.
        """
        return await self._session.attach(execution_id, await self._resolve(agent), deps)

    def conversation(
        self,
        agent: "Agent[OutputT] | FrameworkAgent | str",
        conversation_id: str,
        *,
        max_history_tokens: int = 100_000,
    ) -> Conversation[OutputT]:
        """The agent's turns under an id of your choice. Any process can go on with them.

        Args:
            max_history_tokens: The oldest turns that do not fit are not sent to the model. A token
                is counted as four bytes.
        """
        resolve = partial(self._resolve, agent)
        return Conversation(
            self._session, self.client, resolve, conversation_id, max_history_tokens
        )

    def runs(self, **wanted: Unpack[RunFilter]) -> AsyncGenerator[RunSummary, None]:
        """The runs on the server that match, newest first, fetched a page at a time."""
        return find_runs(transport_of(self.client), wanted)

    def pauses(self, *, agent: str | None = None) -> AsyncGenerator[Pause, None]:
        """The open pauses of all runs on the server, oldest first, fetched a page at a time.

        Args:
            agent: Only those of the agent of this name, and of the agents that run inside it.
        """
        return self._session.pauses(agent)

    async def schedule(
        self,
        agent: "Agent[Any] | FrameworkAgent | str",
        prompt: str,
        *,
        cron: str,
        timezone: str | tzinfo = "UTC",
        name: str | None = None,
        **options: Unpack[StartOptions],
    ) -> Schedule:
        """Have the server start an agent at set times. Some process must `serve` its tools.

        Args:
            agent: It is deployed now, unless it is the name of a deployed one.
            cron: A crontab's five fields, six with the second in front, or one such as `@daily`.
            name: Replaces the schedule of that name, which stays paused if it was. By default
                it is made from the other arguments, so that repeating a call adds nothing.
        """
        check_schedulable(options)
        cron = await self._scheduler.checked_cron(cron)
        deployed = agent.strip() if isinstance(agent, str) else (await self.deploy(agent))[0].name
        run_input = (await self._session.scheduled_start(deployed, prompt, options))["input"]
        version = options.get("version")
        return await self._scheduler.save(name, deployed, version, run_input, cron, timezone)

    async def schedules(self) -> list[Schedule]:
        """Every agent's schedules, by name."""
        return await self._scheduler.all()

    async def pause_schedule(self, name: str) -> Schedule:
        """Start no more of a schedule's runs until `resume_schedule`."""
        return await self._scheduler.set_paused(name, paused=True)

    async def resume_schedule(self, name: str) -> Schedule:
        """Go on from a schedule's next time. The times that it missed are not made up for."""
        return await self._scheduler.set_paused(name, paused=False)

    async def remove_schedule(self, name: str) -> Schedule:
        """Delete a schedule. The runs that it has started go on."""
        return await self._scheduler.remove(name)

    async def plan(self, agent: "Agent[Any] | FrameworkAgent") -> CompileResponse:
        """The workflow that the server would run for `agent`; nothing is stored."""
        return await self._session.plan(await self._resolve(agent))

    async def deploy(self, *agents: "Agent[Any] | FrameworkAgent") -> list[DeploymentInfo]:
        """Store agents on the server, so that any client can start them by name.

        A changed definition gets a new version, and an unchanged one keeps its own.
        """
        return [await self._session.deploy(await self._resolve(each)) for each in agents]

    async def versions(self, agent: "Agent[Any] | FrameworkAgent | str") -> list[AgentVersion]:
        """A deployed agent's versions, newest first, each with the number of its open runs.

        Given the agent and not its name, each also lists the workers that this code lacks.
        """
        raise NotImplementedError

    async def rollback(self, name: str, version: int | None = None) -> DeploymentInfo:
        """Store an earlier version again as the latest: by default, the one before the latest."""
        return await self._session.rollback(name.strip(), version)

    async def serve(self, *agents: "Agent[Any] | FrameworkAgent") -> None:
        """Deploy agents and serve their tools until cancelled.

        Raises:
            AgentAuthError: The server refuses the workers' polls.
        """
        failures: list[AgentError] = []
        failed = anyio.Event()

        def on_failure(error: AgentError) -> None:
            failures.append(error)
            failed.set()

        with contextlib.ExitStack() as serving:
            resolved = [await self._resolve(each) for each in agents]
            await self._session.serve(resolved, on_failure, serving)
            await failed.wait()
        raise failures[0]

    async def health(self, timeout: float = 2.0) -> Health:
        """What the runtime is doing, and whether the server answers within `timeout` seconds."""
        return await self._session.check_health(timeout)

    async def _resolve(self, agent: object, model: str | None = None) -> object:
        if agent is None or isinstance(agent, Agent | str):
            return agent
        from agentkit_client._bridges.bridge import Resolver  # noqa: PLC0415

        return await Resolver(transport_of(self.client)).resolve(agent, model)

    @property
    def _session(self) -> Session:
        if self._open_session is None:
            raise RuntimeClosedError("the runtime is not open: use it inside `async with`")
        return self._open_session


def _traced_start(
    session: Session, definition: object, prompt: str, options: StartOptions
) -> Awaitable[AgentHandle[Any]]:
    name = definition if isinstance(definition, str) else getattr(definition, "name", None)
    start = session.start(definition, prompt, options)
    return traced(start, "conductor", name or "", prompt, options.get("session_id"))
