# Written by `python -m tests.sync.stub` from the async classes.
import os
from collections.abc import Callable, Collection, Generator, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from datetime import timedelta, tzinfo
from typing import Any, Generic, Self, TypeAlias, Unpack

from agentkit_client._conductor.search import ExecutionFilter
from agentkit_client._definition.agent import Agent
from agentkit_client._definition.tool import Tool, ToolOptions, ToolRules
from agentkit_client._run.batch import Prompts
from agentkit_client._run.limits import Limits
from agentkit_client._run.listings import AgentVersion, RunFilter, RunSummary, Schedule
from agentkit_client._run.start_options import StartOptions
from agentkit_client._runtime.health import Health
from agentkit_client._server_loop.compiler.profile import ServerProfile
from agentkit_client._transport.options import HttpOptions
from agentkit_client.agentkit._client.arguments import InvokeOptions
from agentkit_client.agentkit._protocol import Session
from agentkit_client.events import Event
from agentkit_client.frameworks import FrameworkAgent
from agentkit_client.results import (
    AgentResult,
    Approve,
    Deny,
    DeploymentInfo,
    Message,
    Outcome,
    OutputT,
    Pause,
    RunStatus,
)
from agentkit_client.wire import (
    AgentConfig,
    AgentRequest,
    AgentStatusResponse,
    AgentSummary,
    CompileResponse,
    ExecutionPage,
    ExecutionRecord,
    ExecutionSummary,
    FullExecution,
    PlanInspection,
    RespondBody,
    ServerEvent,
    StartResponse,
)

__all__ = [
    "AgentClient",
    "AgentHandle",
    "AgentKitRuntime",
    "AgentRuntime",
    "Conversation",
    "Sessions",
    "mcp_server",
]
_OnPause: TypeAlias = Callable[[AgentHandle[Any], Pause], object]

class AgentClient:
    def __init__(
        self,
        url: str | None = None,
        *,
        auth_key: str | None = None,
        auth_secret: str | None = None,
        http: HttpOptions | None = None,
    ) -> None: ...
    def __enter__(self) -> Self: ...
    def __exit__(self, *exc_info: object) -> None: ...
    def close(self) -> None: ...
    def cancel_agent(self, execution_id: str, reason: str | None = None) -> None: ...
    def compile_agent(self, request: AgentRequest) -> CompileResponse: ...
    def delete_agent(self, name: str, version: int | None = None) -> None: ...
    def deploy_agent(self, request: AgentRequest) -> StartResponse: ...
    def get_agent(self, name: str, version: int | None = None) -> dict[str, Any]: ...
    def get_agent_status(self, execution_id: str) -> AgentStatusResponse: ...
    def get_execution(self, execution_id: str) -> ExecutionRecord: ...
    def get_full_execution(self, execution_id: str) -> FullExecution: ...
    def inspect_plan(
        self, agent_config: AgentConfig | dict[str, Any], plan: dict[str, Any]
    ) -> PlanInspection: ...
    def iter_executions(
        self, *, page_size: int = 100, **filters: Unpack[ExecutionFilter]
    ) -> Generator[ExecutionSummary]: ...
    def list_agents(self) -> list[AgentSummary]: ...
    def list_executions(
        self, *, start: int = 0, size: int = 20, **filters: Unpack[ExecutionFilter]
    ) -> ExecutionPage: ...
    def pause_agent(self, execution_id: str) -> None: ...
    def push_event(self, execution_id: str, event: ServerEvent) -> None: ...
    def respond(self, execution_id: str, body: RespondBody | Mapping[str, Any]) -> None: ...
    def restart_execution(self, execution_id: str) -> None: ...
    def resume_agent(self, execution_id: str) -> None: ...
    def retry_execution(self, execution_id: str, *, may_repeat: bool = False) -> None: ...
    def send_message(self, execution_id: str, message: Mapping[str, Any]) -> None: ...
    def signal_agent(self, execution_id: str, message: str) -> None: ...
    def start_agent(self, request: AgentRequest) -> StartResponse: ...
    def stop_agent(self, execution_id: str) -> None: ...
    def stream_sse(
        self, execution_id: str, last_event_id: int | str | None = None
    ) -> Generator[ServerEvent]: ...
    @property
    def url(self) -> str: ...

class AgentHandle(Generic[OutputT]):
    joined: bool
    def approve(
        self, comment: str | None = None, *, pause: Pause | str | None = None, by: str | None = None
    ) -> None: ...
    def cancel(self, reason: str | None = None) -> None: ...
    def decide(
        self,
        verdicts: Mapping[str, Approve | Deny],
        *,
        pause: Pause | str | None = None,
        by: str | None = None,
    ) -> None: ...
    def delete(self) -> None: ...
    @property
    def execution_id(self) -> str: ...
    def pauses(self) -> list[Pause]: ...
    def private(self) -> dict[str, Any]: ...
    def reject(
        self, reason: str | None = None, *, pause: Pause | str | None = None, by: str | None = None
    ) -> None: ...
    def respond(
        self, data: Mapping[str, Any] | str, *, pause: Pause | str | None = None
    ) -> None: ...
    def resume(self) -> None: ...
    def retry(self, *, may_repeat: bool = False) -> None: ...
    def send(self, name: str, data: Any = None, *, key: str | None = None) -> None: ...
    def signal(self, message: str) -> None: ...
    def status(self) -> RunStatus: ...
    def stop(self) -> None: ...
    def stream(self, *, check: bool = True) -> Generator[Event]: ...
    def suspend(self) -> None: ...
    def text(self, *, check: bool = True) -> Generator[str]: ...
    def wait_for_result(
        self, timeout: float | None = None, *, check: bool = True
    ) -> AgentResult[OutputT]: ...
    def wait_until_waiting(self, timeout: float | None = None) -> Pause | None: ...

class AgentKitRuntime:
    sessions: Sessions
    def __init__(
        self,
        url: str | None = None,
        *,
        api_key: str | None = None,
        app: str | None = None,
        streaming: bool = True,
        idle_timeout: float | None = 600.0,
        http: HttpOptions | None = None,
    ) -> None: ...
    def __enter__(self) -> Self: ...
    def __exit__(self, *exc_info: object) -> None: ...
    def close(self) -> None: ...
    def attach(self, execution_id: str) -> AgentHandle[Any]: ...
    def health(self) -> str: ...
    def list_apps(self) -> list[str]: ...
    def liveness(self) -> str: ...
    def map(
        self,
        prompts: Prompts,
        *,
        concurrency: int = 4,
        ordered: bool = True,
        timeout: float | None = None,
        on_pause: _OnPause | None = None,
        **options: Unpack[InvokeOptions],
    ) -> Generator[Outcome[Any]]: ...
    def ping(self) -> str: ...
    def readiness(self) -> str: ...
    def run(
        self,
        prompt: str,
        *,
        timeout: float | None = None,
        check: bool = True,
        on_pause: _OnPause | None = None,
        **options: Unpack[InvokeOptions],
    ) -> AgentResult[Any]: ...
    def start(self, prompt: str, **options: Unpack[InvokeOptions]) -> AgentHandle[Any]: ...
    def stream(
        self,
        prompt: str,
        *,
        timeout: float | None = None,
        check: bool = True,
        on_pause: _OnPause | None = None,
        **options: Unpack[InvokeOptions],
    ) -> Generator[Event]: ...

class AgentRuntime:
    def __init__(
        self,
        url: str | None = None,
        *,
        agents: Iterable[Agent[Any] | FrameworkAgent] = ...,
        namespace: str | None = None,
        auth_key: str | None = None,
        auth_secret: str | None = None,
        deps: object = None,
        shutdown_grace: float = 10.0,
        http: HttpOptions | None = None,
        limits: Limits | None = None,
        profile: ServerProfile | None = None,
    ) -> None: ...
    def __enter__(self) -> Self: ...
    def __exit__(self, *exc_info: object) -> None: ...
    def close(self) -> None: ...
    def attach(
        self,
        execution_id: str,
        *,
        agent: Agent[OutputT] | FrameworkAgent | None = None,
        deps: object = None,
    ) -> AgentHandle[OutputT]: ...
    @property
    def client(self) -> AgentClient: ...
    def conversation(
        self,
        agent: Agent[OutputT] | FrameworkAgent | str,
        conversation_id: str,
        *,
        max_history_tokens: int = 100000,
    ) -> Conversation[OutputT]: ...
    def conversations(
        self, agent: Agent[OutputT] | FrameworkAgent | str, *, prefix: str = ""
    ) -> Generator[Conversation[OutputT]]: ...
    def deploy(self, *agents: Agent[Any] | FrameworkAgent) -> list[DeploymentInfo]: ...
    def health(self, timeout: float = 2.0) -> Health: ...
    def map(
        self,
        agent: Agent[OutputT] | FrameworkAgent | str,
        prompts: Prompts,
        *,
        concurrency: int = 16,
        ordered: bool = True,
        timeout: float | None = None,
        key: Callable[[int, str], str] | None = None,
        on_pause: _OnPause | None = None,
        **options: Unpack[StartOptions],
    ) -> Generator[Outcome[OutputT]]: ...
    @property
    def namespace(self) -> str | None: ...
    def pause_schedule(self, name: str) -> Schedule: ...
    def pauses(self, *, agent: str | None = None) -> Generator[Pause]: ...
    def plan(self, agent: Agent[Any] | FrameworkAgent) -> CompileResponse: ...
    def prune(self, older_than: timedelta, *, agent: str | None = None) -> list[str]: ...
    def remove_schedule(self, name: str) -> Schedule: ...
    def resume_schedule(self, name: str) -> Schedule: ...
    def rollback(self, name: str, version: int | None = None) -> DeploymentInfo: ...
    def run(
        self,
        agent: Agent[OutputT] | FrameworkAgent | str,
        prompt: str,
        *,
        timeout: float | None = None,
        check: bool = True,
        on_pause: _OnPause | None = None,
        **options: Unpack[StartOptions],
    ) -> AgentResult[OutputT]: ...
    def runs(self, **wanted: Unpack[RunFilter]) -> Generator[RunSummary]: ...
    def schedule(
        self,
        agent: Agent[Any] | FrameworkAgent | str,
        prompt: str,
        *,
        cron: str,
        timezone: str | tzinfo = "UTC",
        name: str | None = None,
        **options: Unpack[StartOptions],
    ) -> Schedule: ...
    def schedules(self) -> list[Schedule]: ...
    def serve(self, *agents: Agent[Any] | FrameworkAgent) -> None: ...
    def start(
        self,
        agent: Agent[OutputT] | FrameworkAgent | str,
        prompt: str,
        **options: Unpack[StartOptions],
    ) -> AgentHandle[OutputT]: ...
    def stream(
        self,
        agent: Agent[Any] | FrameworkAgent | str,
        prompt: str,
        *,
        timeout: float | None = None,
        check: bool = True,
        on_pause: _OnPause | None = None,
        **options: Unpack[StartOptions],
    ) -> Generator[Event]: ...
    @property
    def url(self) -> str: ...
    def versions(self, agent: Agent[Any] | FrameworkAgent | str) -> list[AgentVersion]: ...

class Conversation(Generic[OutputT]):
    id: str
    def delete(self) -> None: ...
    def history(self) -> list[Message]: ...
    def open_turn(self) -> AgentHandle[OutputT] | None: ...
    def run(
        self,
        prompt: str,
        *,
        timeout: float | None = None,
        check: bool = True,
        on_pause: _OnPause | None = None,
        **options: Unpack[StartOptions],
    ) -> AgentResult[OutputT]: ...
    def start(self, prompt: str, **options: Unpack[StartOptions]) -> AgentHandle[OutputT]: ...
    def stream(
        self,
        prompt: str,
        *,
        timeout: float | None = None,
        check: bool = True,
        on_pause: _OnPause | None = None,
        **options: Unpack[StartOptions],
    ) -> Generator[Event]: ...

class Sessions:
    def create(
        self,
        session_id: str | None = None,
        *,
        user_id: str | None = None,
        state: Mapping[str, Any] | None = None,
    ) -> Session: ...
    def delete(self, session_id: str, *, user_id: str | None = None) -> None: ...
    def get(self, session_id: str, *, user_id: str | None = None) -> Session: ...
    def list(self, *, user_id: str | None = None) -> list[Session]: ...

def mcp_server(
    command: str | os.PathLike[str],
    args: Sequence[str | os.PathLike[str]] = ...,
    *,
    env: Mapping[str, str] | None = None,
    cwd: str | os.PathLike[str] | None = None,
    headers: Mapping[str, str] | None = None,
    only: Collection[str] | None = None,
    prefix: str = "",
    per_tool: Mapping[str, ToolOptions] | None = None,
    connect_timeout: float = ...,
    **rules: Unpack[ToolRules],
) -> AbstractContextManager[list[Tool[..., Any]]]: ...
