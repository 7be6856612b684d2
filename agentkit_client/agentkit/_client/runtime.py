"""The entry point for calling an agent that an AgentKit runtime hosts."""

import uuid
from collections.abc import AsyncGenerator
from functools import partial
from typing import Any, Self, Unpack
from weakref import WeakSet

from agentkit_client._run.batch import Batch, Prompts
from agentkit_client._run.driving import OnPause, run_to_end, stream_to_end, traced
from agentkit_client._run.handle import AgentHandle
from agentkit_client._run.supervisor import Supervisor
from agentkit_client._transport.options import HttpOptions
from agentkit_client.agentkit._client.arguments import InvokeOptions, checked_options, transport_to
from agentkit_client.agentkit._client.routes import Routes, Sessions
from agentkit_client.agentkit._client.run import AgentKitRun
from agentkit_client.agentkit._protocol import Part
from agentkit_client.errors import AgentError, DefinitionError, RuntimeClosedError, UnsupportedError
from agentkit_client.events import Event
from agentkit_client.results import AgentResult, Outcome


class AgentKitRuntime:
    """Calls an AgentKit runtime or an ADK server, with the same handle as on Conductor.

    Use it in `async with`. A run lives only as long as its connection, so each reply is read to
    its end whether or not anyone waits, and leaving the block drops those still under way.

    Args:
        url: The runtime, with any path prefix. Defaults to `AGENTKIT_URL`.
        api_key: The gateway's key or token. Defaults to `AGENTKIT_API_KEY`.
        app: Run this app through the ADK routes, rather than through `/invoke`.
        streaming: With `app`, false selects `/run`, which sends all its events at the end.
        idle_timeout: Seconds that a reply may be silent. A basic one is so until its run ends.
        http: Timeouts, retries, headers and TLS.

    Attributes:
        sessions: The conversations on an agent server.
    """

    def __init__(
        self,
        url: str | None = None,
        *,
        api_key: str | None = None,
        app: str | None = None,
        streaming: bool = True,
        idle_timeout: float | None = 600.0,
        http: HttpOptions | None = None,
    ) -> None:
        if app is not None and not (app := app.strip()):
            raise DefinitionError("the app's name is blank")
        if not streaming and app is None:
            raise UnsupportedError("on /invoke the server chooses whether to stream: pass app=")
        if idle_timeout is not None and idle_timeout <= 0:
            raise DefinitionError("idle_timeout must be above zero")
        self._transport = transport_to(url, api_key, http or HttpOptions())
        self._routes = Routes(self._transport, app, streaming, idle_timeout)
        self._app = app
        self._open_supervisor: Supervisor | None = None
        self._runs: WeakSet[AgentKitRun] = WeakSet()
        self.sessions = Sessions(self._routes)

    def __repr__(self) -> str:
        return f"AgentKitRuntime({self._transport.url!r})"

    async def __aenter__(self) -> Self:
        self._transport.open()
        supervisor = self._open_supervisor = Supervisor(
            on_crash=self._fail_runs, wind_down=self._drop_runs, clean_up=self._transport.close
        )
        try:
            await supervisor.open()
        except BaseException:
            await self.__aexit__()
            raise
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        supervisor, self._open_supervisor = self._supervisor, None
        await supervisor.close()

    async def start(self, prompt: str, **options: Unpack[InvokeOptions]) -> AgentHandle[Any]:
        """Send a prompt in the background.

        This does not wait for the reply, which in basic mode begins only when the run ends. So
        a refusal, such as `AgentBusyError`, is raised by the handle's methods.
        """
        if not isinstance(prompt, str) or not prompt.strip():
            raise DefinitionError("the prompt must be text, and not blank")
        execution_id = str(uuid.uuid4())
        session_key, state = checked_options(options, execution_id, self._app is None)

        async def begin() -> AgentHandle[Any]:
            if self._app is None:
                request = self._routes.invoke_request(session_key, prompt)
            else:
                request = await self._routes.run_request(session_key, [Part(text=prompt)], state)
                await self._routes.ensure_session(session_key)
            run = AgentKitRun(execution_id, prompt, session_key, self._routes, self._supervisor)
            self._runs.add(run)
            run.begin(request)
            return AgentHandle(run)

        return await traced(begin(), "agentkit", self._app or "", prompt, session_key.session_id)

    async def run(
        self,
        prompt: str,
        *,
        timeout: float | None = None,
        check: bool = True,
        on_pause: OnPause | None = None,
        **options: Unpack[InvokeOptions],
    ) -> AgentResult[Any]:
        """Send a prompt and wait for its result; `on_pause(handle, pause)` gets each pause.

        Raises:
            AgentAPIError: The runtime refused the prompt.
            AgentConnectionError: The reply was cut. The prompt is not sent again.
            AgentPausedError: A tool needs confirmation and there is no `on_pause`.
            AgentRunError: The agent failed, and `check` is true.
            AgentTimeoutError: `timeout` seconds passed. The run goes on.
        """
        begin = partial(self.start, prompt, **options)
        return await run_to_end(begin, timeout=timeout, check=check, on_pause=on_pause)

    def stream(
        self,
        prompt: str,
        *,
        timeout: float | None = None,
        check: bool = True,
        on_pause: OnPause | None = None,
        **options: Unpack[InvokeOptions],
    ) -> AsyncGenerator[Event, None]:
        """Send a prompt and yield its events. Pauses and errors are treated as by `run`."""
        begin = partial(self.start, prompt, **options)
        return stream_to_end(begin, timeout=timeout, check=check, on_pause=on_pause)

    def map(
        self,
        prompts: Prompts,
        *,
        concurrency: int = 4,
        ordered: bool = True,
        timeout: float | None = None,
        on_pause: OnPause | None = None,
        **options: Unpack[InvokeOptions],
    ) -> AsyncGenerator[Outcome[Any], None]:
        """Send each prompt, and yield an `Outcome` for each, failed or not.

        Args:
            prompts: Read only as there is room; may be an async iterable.
            concurrency: The default is what a basic or streaming runtime takes at once.
            ordered: Yield in the prompts' order rather than as the runs end.
            timeout: Seconds for each run.
        """
        checked_options(options, "", self._app is None)  # a bad option is no one item's failure
        if options.get("session_id") is not None and concurrency != 1:
            raise DefinitionError("a session takes one prompt at a time: pass concurrency=1")
        return Batch(
            lambda index, prompt: self.start(prompt, **options),
            prompts,
            concurrency=concurrency,
            ordered=ordered,
            timeout=timeout,
            on_pause=on_pause,
        ).outcomes(self._supervisor)

    async def attach(self, execution_id: str) -> AgentHandle[Any]:
        """Raises `UnsupportedError`: only the connection that started a run can follow it."""
        raise UnsupportedError("an AgentKit run cannot be attached to: keep its handle")

    async def ping(self) -> str:
        """The status from `/ping`, as JSON unless it is text. Python's agent servers lack it."""
        return await self._routes.health("/ping")

    async def health(self) -> str:
        """The status from `/health`, which every server has. An unhealthy one raises."""
        return await self._routes.health("/health")

    async def readiness(self) -> str:
        """The status from `/readiness`, which Python's agent servers lack."""
        return await self._routes.health("/readiness")

    async def liveness(self) -> str:
        """The status from `/liveness`, which Python's agent servers lack."""
        return await self._routes.health("/liveness")

    async def list_apps(self) -> list[str]:
        """The names that an agent server takes as `app`."""
        return await self._routes.get("/list-apps", list[str])

    @property
    def _supervisor(self) -> Supervisor:
        if self._open_supervisor is None:
            raise RuntimeClosedError("the runtime is not open: use it inside `async with`")
        return self._open_supervisor

    def _fail_runs(self, error: AgentError) -> None:
        for run in list(self._runs):
            run.fail(error)

    async def _drop_runs(self) -> None:
        self._fail_runs(RuntimeClosedError("the runtime was closed, which dropped the run"))
