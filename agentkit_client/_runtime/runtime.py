"""The entry point for running agents."""

import asyncio
import contextlib
import os
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterable
from datetime import timedelta, tzinfo
from functools import partial
from typing import TYPE_CHECKING, Any, Self, Unpack

from agentkit_client._conductor.client import AgentClient
from agentkit_client._definition.agent import Agent
from agentkit_client._run.batch import Batch, Prompts
from agentkit_client._run.driving import OnPause, run_to_end, stream_to_end, traced
from agentkit_client._run.handle import AgentHandle
from agentkit_client._run.limits import Limits
from agentkit_client._run.listings import AgentVersion, RunFilter, RunSummary, Schedule
from agentkit_client._run.start_options import StartOptions
from agentkit_client._runtime import operations, releases, stores
from agentkit_client._runtime.catalog import Resolved, name_of
from agentkit_client._runtime.conversation import Conversation
from agentkit_client._runtime.health import Health, check_health
from agentkit_client._runtime.session import Session
from agentkit_client._runtime.starts import needs_conductor
from agentkit_client._server_loop.compiler.profile import ServerProfile
from agentkit_client._transport.options import HttpOptions
from agentkit_client.errors import AgentError, DefinitionError, RuntimeClosedError
from agentkit_client.events import Event
from agentkit_client.results import AgentResult, DeploymentInfo, Outcome, OutputT, Pause
from agentkit_client.wire import CompileResponse

if TYPE_CHECKING:
    from agentkit_client.frameworks import FrameworkAgent


class AgentRuntime:
    """Starts agents, runs them and follows them. One serves a process.

    Use it in `async with`. Leaving the block ends no run: its steps are stored, and any process
    can `attach` to it. Wherever it takes an `Agent`, it also takes another framework's agent or a
    skill: see `agentkit_client.frameworks`.

    Args:
        url: A file, as in `sqlite:///agents.db`, or a Conductor server, with or without `/api`.
            Defaults to `CONDUCTOR_SERVER_URL`, and then to `localhost:8080`.
        agents: Deployed on entry and served until exit, for runs that anybody starts.
        namespace: Keeps its agents, runs, conversations and schedules apart from those of other
            namespaces. It is no access control. Defaults to `AGENTKIT_NAMESPACE`.
        auth_key: Defaults to `CONDUCTOR_AUTH_KEY`.
        auth_secret: Defaults to `CONDUCTOR_AUTH_SECRET`.
        deps: An object of this process, which tools find in `ToolContext.deps`.
        shutdown_grace: Seconds that running tools get on exit. Async ones are then cancelled
            and left to the next worker; a `def` tool is waited for.
        http: Timeouts, retries, headers and TLS, for Conductor.
        limits: Bounds on runs, streams, polls, tools and threads.
        profile: The faults of the server's own loop, for `on_server` agents to work around.
            By default its release says which.
    """

    def __init__(
        self,
        url: str | None = None,
        *,
        agents: "Iterable[Agent[Any] | FrameworkAgent]" = (),
        namespace: str | None = None,
        auth_key: str | None = None,
        auth_secret: str | None = None,
        deps: object = None,
        shutdown_grace: float = 10.0,
        http: HttpOptions | None = None,
        limits: Limits | None = None,
        profile: ServerProfile | None = None,
    ) -> None:
        if not isinstance(url, str | None):
            raise DefinitionError(
                f"{url!r} is no URL. That of a file is like 'sqlite:///agents.db'"
            )
        given = (url or "").strip() or os.environ.get("CONDUCTOR_SERVER_URL", "").strip()
        self._place: AgentClient | str = (
            given
            if stores.is_file(given)
            else AgentClient(url, auth_key=auth_key, auth_secret=auth_secret, http=http)
        )
        self._namespace = stores.checked_namespace(namespace)
        self._agents = tuple(agents)
        self._new_session = partial(
            Session, limits=limits or Limits(), grace=shutdown_grace, deps=deps, profile=profile
        )
        self._open_session: Session | None = None
        self._serving = contextlib.ExitStack()

    def __repr__(self) -> str:
        return f"AgentRuntime({self.url!r})"

    @property
    def url(self) -> str:
        """That of the server or the file, without any credentials."""
        return self._place if isinstance(self._place, str) else self._place.url

    @property
    def namespace(self) -> str | None:
        """The one that it was given, or found in its environment."""
        return self._namespace

    @property
    def client(self) -> AgentClient:
        """Conductor's own routes, on the runtime's connections. A file has none."""
        if isinstance(self._place, str):
            raise needs_conductor("runtime.client", self._place)
        return self._place

    async def __aenter__(self) -> Self:
        session = self._open_session = self._new_session(self._place, self._namespace)
        try:
            await session.open()
            await releases.serve(session, self._agents, lambda error: None, self._serving)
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
        """Start an agent, or a deployed one by name, and serve the run until it ends."""
        resolved = await self._session.resolve_or_name(agent, options.get("model"))
        return await _traced_start(self._session, resolved, prompt, options)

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
        resolved: Resolved | str = ""

        def start(index: int, prompt: str) -> Awaitable[AgentHandle[OutputT]]:
            keyed = options | {"idempotency_key": key(index, prompt) if key else None}
            return _traced_start(session, resolved, prompt, keyed)

        batch = Batch(
            start,
            prompts,
            concurrency=concurrency,
            ordered=ordered,
            timeout=timeout,
            on_pause=on_pause,
        )

        async def outcomes() -> AsyncGenerator[Outcome[OutputT], None]:
            nonlocal resolved
            resolved = await session.resolve_or_name(agent, options.get("model"))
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
        """A handle on a run that any process started. With `agent`, this process serves it too.

        `deps` takes the place of those that the run's start was given.
        """
        resolved = None if agent is None else await self._session.resolve(agent)
        return await self._session.attach(execution_id, resolved, deps)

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
        return Conversation(self._session, agent, conversation_id, max_history_tokens)

    async def conversations(
        self, agent: "Agent[OutputT] | FrameworkAgent | str", *, prefix: str = ""
    ) -> AsyncGenerator[Conversation[OutputT], None]:
        """The agent's conversations whose ids begin with `prefix`, the latest to be used first."""
        name = name_of(await self._session.resolve_or_name(agent))
        async with contextlib.aclosing(self._session.store.conversations(name, prefix)) as found:
            async for conversation_id in found:
                yield self.conversation(agent, conversation_id)

    def runs(self, **wanted: Unpack[RunFilter]) -> AsyncGenerator[RunSummary, None]:
        """The stored runs that match, newest first, fetched a page at a time."""
        return self._session.store.runs(wanted)

    async def prune(self, older_than: timedelta, *, agent: str | None = None) -> list[str]:
        """Delete the runs that ended longer ago than that, and give their ids.

        A conversation is kept whole while its latest turn is open or ended more recently.
        """
        return await operations.prune(self._session.store, older_than, agent)

    def pauses(self, *, agent: str | None = None) -> AsyncGenerator[Pause, None]:
        """The open pauses of all stored runs, oldest first, fetched a page at a time.

        Args:
            agent: Only those of the agent of this name, and of the agents that run inside it.
        """
        return operations.open_pauses(self._session, agent)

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
        """Start an agent at set times. Some process must `serve` it.

        Args:
            agent: It is deployed now, unless it is the name of a deployed one.
            cron: A crontab's five fields, six with the second in front, or one such as `@daily`.
            name: Replaces the agent's schedule of that name, which stays paused if it was. By
                default it is made from the other arguments, so that repeating a call adds nothing.
        """
        return await releases.schedule(self._session, agent, prompt, options, cron, timezone, name)

    async def schedules(self) -> list[Schedule]:
        """Every agent's schedules, by name."""
        return await self._session.store.schedules.all()

    async def pause_schedule(self, name: str) -> Schedule:
        """Start no more of a schedule's runs until `resume_schedule`."""
        return await self._session.store.schedules.set_paused(name, paused=True)

    async def resume_schedule(self, name: str) -> Schedule:
        """Go on from a schedule's next time. The times that it missed are not made up for."""
        return await self._session.store.schedules.set_paused(name, paused=False)

    async def remove_schedule(self, name: str) -> Schedule:
        """Delete a schedule. The runs that it has started go on."""
        return await self._session.store.schedules.remove(name)

    async def plan(self, agent: "Agent[Any] | FrameworkAgent") -> CompileResponse:
        """What a deploy would store for `agent`, and the functions that it needs."""
        return await releases.plan(self._session, await self._session.resolve(agent))

    async def deploy(self, *agents: "Agent[Any] | FrameworkAgent") -> list[DeploymentInfo]:
        """Store agents, so that any client can start them by name.

        A changed definition gets a new version, and an unchanged one keeps its own.
        """
        session = self._session
        return [await releases.deploy(session, await session.resolve(each)) for each in agents]

    async def versions(self, agent: "Agent[Any] | FrameworkAgent | str") -> list[AgentVersion]:
        """A deployed agent's versions, newest first, each with the number of its open runs.

        Given the agent and not its name, each also lists the functions that this code lacks.
        """
        return await releases.versions(self._session, await self._session.resolve_or_name(agent))

    async def rollback(self, name: str, version: int | None = None) -> DeploymentInfo:
        """Store an earlier version again as the latest: by default, the one before the latest."""
        return await releases.roll_back(self._session, name.strip(), version)

    async def serve(self, *agents: "Agent[Any] | FrameworkAgent") -> None:
        """Deploy agents and serve their runs until cancelled.

        Raises:
            AgentAuthError: The server refuses the workers' polls.
        """
        failures = asyncio.Queue[AgentError]()
        with contextlib.ExitStack() as serving:
            await releases.serve(self._session, agents, failures.put_nowait, serving)
            failure = await failures.get()
        raise failure

    async def health(self, timeout: float = 2.0) -> Health:
        """What the runtime is doing, and whether its store answers within `timeout` seconds."""
        return await check_health(self._session, timeout)

    @property
    def _session(self) -> Session:
        if self._open_session is None:
            raise RuntimeClosedError("the runtime is not open: use it inside `async with`")
        return self._open_session


def session_of(runtime: AgentRuntime) -> Session:
    """For the parts of this package that are built on a runtime."""
    return runtime._session


def _traced_start(
    session: Session, agent: Resolved | str, prompt: str, options: StartOptions
) -> Awaitable[AgentHandle[Any]]:
    start = session.start(agent, prompt, options)
    return traced(start, "conductor", name_of(agent), prompt, options.get("session_id"))
