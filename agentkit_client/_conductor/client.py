"""One typed method for each of Conductor's agent routes."""

import os
from collections.abc import AsyncGenerator, Mapping
from typing import Any, Self, TypeVar, Unpack

from agentkit_client._conductor import event_stream, resuming, search
from agentkit_client._conductor.search import ExecutionFilter
from agentkit_client._transport import retry
from agentkit_client._transport.http import Request, Transport
from agentkit_client._transport.options import HttpOptions
from agentkit_client._transport.urls import parse_base_url, segment
from agentkit_client.errors import AgentAPIError, AgentError, DefinitionError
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

T = TypeVar("T")

_DEFAULT_URL = "http://localhost:8080/api"


class AgentClient:
    """Conductor's agent API as it is, with no workers and no waiting. Use it in `async with`.

    Args:
        url: The server, with or without `/api`. Defaults to `CONDUCTOR_SERVER_URL`, then to
            `http://localhost:8080/api`.
        auth_key: Defaults to `CONDUCTOR_AUTH_KEY`.
        auth_secret: Defaults to `CONDUCTOR_AUTH_SECRET`.
        http: Timeouts, retries, headers, TLS and a token callback.
    """

    def __init__(
        self,
        url: str | None = None,
        *,
        auth_key: str | None = None,
        auth_secret: str | None = None,
        http: HttpOptions | None = None,
    ) -> None:
        base = parse_base_url(_setting(url, "CONDUCTOR_SERVER_URL") or _DEFAULT_URL)
        http = http or HttpOptions()
        if http.token and auth_key is None and auth_secret is None:
            auth_key = auth_secret = ""  # the callback takes the place of the environment's key
        key = _setting(auth_key, "CONDUCTOR_AUTH_KEY")
        secret = _setting(auth_secret, "CONDUCTOR_AUTH_SECRET")
        if bool(key) != bool(secret):
            missing = "auth_secret" if key else "auth_key"
            raise DefinitionError(f"{missing} (CONDUCTOR_{missing.upper()}) is missing")
        self._transport = Transport(
            base if base.name == "api" else base / "api",
            http,
            key_and_secret=(key, secret) if key else None,
        )

    @property
    def url(self) -> str:
        """The API's address, without any password."""
        return self._transport.url

    def __repr__(self) -> str:
        return f"AgentClient({self.url!r})"

    async def __aenter__(self) -> Self:
        self._transport.open()
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        await self.aclose()

    async def aclose(self) -> None:
        """Close the connections, as leaving `async with` does. Closing twice does no harm."""
        await self._transport.close()

    async def compile_agent(self, request: AgentRequest) -> CompileResponse:
        """The workflow that a definition gives; nothing is stored."""
        call = Request("POST", "/agent/compile", body=request)
        return await self._transport.fetch(call, CompileResponse, retry=retry.if_transient)

    async def deploy_agent(self, request: AgentRequest) -> StartResponse:
        """Store a definition, in place of the last one of its name."""
        call = Request("POST", "/agent/deploy", body=request)
        return await self._store(call, retry.if_transient)

    async def start_agent(self, request: AgentRequest) -> StartResponse:
        """Start a run. Only with an idempotency key is a start of unknown fate sent again."""
        call = Request("POST", "/agent/start", body=request)
        rule = retry.if_transient if request.idempotency_key else _if_nothing_started
        reply = await self._store(call, rule)
        if not reply.execution_id:
            raise AgentAPIError(f"{self.url} gave no execution id; is it Conductor?", status=200)
        return reply

    async def get_agent_status(self, execution_id: str) -> AgentStatusResponse:
        """One execution's state, and its own pause if it has one."""
        return await self._get(f"/agent/{segment(execution_id)}/status", AgentStatusResponse)

    async def get_execution(self, execution_id: str) -> ExecutionRecord:
        """One execution's steps and their outputs."""
        return await self._get(f"/agent/execution/{segment(execution_id)}", ExecutionRecord)

    async def get_full_execution(self, execution_id: str) -> FullExecution:
        """All that the server has on one execution, with the usage of its descendants."""
        return await self._get(f"/agent/executions/{segment(execution_id)}/full", FullExecution)

    async def list_executions(
        self, *, start: int = 0, size: int = 20, **filters: Unpack[ExecutionFilter]
    ) -> ExecutionPage:
        """One page of executions, newest first unless `sort` is like `startTime:ASC`."""
        query: dict[str, Any] = {"start": start, "size": size, **search.search_query(**filters)}
        call = Request("GET", "/agent/executions", query=query)
        try:
            return await self._transport.fetch(call, ExecutionPage, retry=_unless_text_refused)
        except AgentAPIError as error:
            if not (query["freeText"] and search.is_refused_text(error)):
                raise
        query["freeText"] = search.as_phrase(query["freeText"])
        return await self._get("/agent/executions", ExecutionPage, query)

    async def iter_executions(
        self, *, page_size: int = 100, **filters: Unpack[ExecutionFilter]
    ) -> AsyncGenerator[ExecutionSummary, None]:
        """Every match once, fetched a page at a time."""
        start = 0
        seen: set[str] = set()  # new runs push older ones onto the next page
        while True:
            page = await self.list_executions(start=start, size=page_size, **filters)
            for execution in page.results:
                if execution.execution_id not in seen:
                    seen.add(execution.execution_id)
                    yield execution
            start += len(page.results)
            if not page.results or start >= page.total_hits:
                return

    async def respond(self, execution_id: str, body: RespondBody | Mapping[str, Any]) -> None:
        """Answer whichever pause is open in this one execution. It is never sent twice."""
        answer = body if isinstance(body, RespondBody) else dict(body)
        call = Request("POST", f"/agent/{segment(execution_id)}/respond", body=answer)
        await self._transport.send(call, retry=retry.never)

    async def cancel_agent(self, execution_id: str, reason: str | None = None) -> None:
        """End a run now. The server refuses a completed run, and overwrites a failed one."""
        query = {"reason": reason if reason and reason.strip() else None}
        await self._send("DELETE", f"/agent/{segment(execution_id)}/cancel", query=query)

    async def stop_agent(self, execution_id: str) -> None:
        """End a run after its current turn."""
        await self._send("POST", f"/agent/{segment(execution_id)}/stop")

    async def signal_agent(self, execution_id: str, message: str) -> None:
        """Put a message in front of the model, in place of any earlier one."""
        body = {"message": message}
        await self._send("POST", f"/agent/{segment(execution_id)}/signal", body=body)

    async def send_message(self, execution_id: str, message: Mapping[str, Any]) -> None:
        """Queue a JSON object for the run's `message_tool`."""
        await self._act("POST", f"/workflow/{segment(execution_id)}/messages", body=dict(message))

    async def pause_agent(self, execution_id: str) -> None:
        """Suspend a run."""
        await self._send("PUT", f"/agent/{segment(execution_id)}/pause")

    async def resume_agent(self, execution_id: str) -> None:
        """Resume a suspended run."""
        await self._act("PUT", f"/agent/{segment(execution_id)}/resume")

    async def retry_execution(self, execution_id: str, *, may_repeat: bool = False) -> None:
        """Take a failed or cancelled run up again at the step where it stopped, at any depth.

        Raises:
            UnsupportedError: The server would start an agent afresh that has called a tool, and
                `may_repeat` is false. Nothing was retried.
        """

        async def read(each_id: str) -> resuming.Workflow:
            return await self._get(f"/agent/executions/{segment(each_id)}/full", resuming.Workflow)

        target = await resuming.choose_target(execution_id, read, may_repeat=may_repeat)
        path = f"/agent/executions/{segment(target.execution_id)}"
        if target.rerun_from:
            await self._act("POST", f"{path}/rerun", body={"reRunFromTaskId": target.rerun_from})
        else:
            await self._act("POST", f"{path}/retry")

    async def restart_execution(self, execution_id: str) -> None:
        """Run an ended execution again from its beginning, under the same id."""
        await self._act("POST", f"/agent/executions/{segment(execution_id)}/restart")

    async def push_event(self, execution_id: str, event: ServerEvent) -> None:
        """Add an event of a worker's own, such as `thinking`, to a run's stream."""
        await self._act("POST", f"/agent/events/{segment(execution_id)}", body=event)

    def stream_sse(
        self, execution_id: str, last_event_id: int | str | None = None
    ) -> AsyncGenerator[ServerEvent, None]:
        """The server's own events, reconnecting until the run's `done` or final `error`.

        The server forgets events, so this may never end; `AgentHandle.stream` allows for that.

        Raises:
            SSEUnavailableError: Streaming is refused; poll `get_agent_status` instead.
        """
        return event_stream.follow(self._transport, execution_id.strip(), last_event_id)

    async def list_agents(self) -> list[AgentSummary]:
        """The deployed agents."""
        return await self._get("/agent/list", list[AgentSummary])

    async def get_agent(self, name: str, version: int | None = None) -> dict[str, Any]:
        """A deployed definition, native or a framework's, as it was sent."""
        return await self._get(f"/agent/{segment(name)}", dict[str, Any], {"version": version})

    async def delete_agent(self, name: str, version: int | None = None) -> None:
        """Remove a deployed definition."""
        await self._act("DELETE", f"/agent/{segment(name)}", query={"version": version})

    async def inspect_plan(
        self, agent_config: AgentConfig | dict[str, Any], plan: dict[str, Any]
    ) -> PlanInspection:
        """Compile a plan without running it."""
        body = {"agentConfig": agent_config, "plan": plan}
        call = Request("POST", "/agent/inspect-plan", body=body)
        return await self._transport.fetch(call, PlanInspection, retry=retry.if_transient)

    async def _get(
        self, path: str, reply_type: type[T], query: Mapping[str, object] | None = None
    ) -> T:
        call = Request("GET", path, query=query)
        return await self._transport.fetch(call, reply_type, retry=retry.if_transient)

    async def _store(self, call: Request, rule: retry.RetryRule) -> StartResponse:
        """A call that may be the first to store a definition."""
        try:
            return await self._transport.fetch(call, StartResponse, retry=rule)
        except AgentAPIError as error:
            if not _lost_race(error):
                raise
        # On a busy server, losing can take all the time that retries have. It is no fault.
        return await self._transport.fetch(call, StartResponse, retry=rule)

    async def _send(self, method: str, path: str, **parts: Any) -> None:
        """A call that has the same effect however often it arrives."""
        await self._transport.send(Request(method, path, **parts), retry=retry.if_transient)

    async def _act(self, method: str, path: str, **parts: Any) -> None:
        """A call that must not arrive twice."""
        await self._transport.send(Request(method, path, **parts), retry=retry.if_not_applied)


def transport_of(client: AgentClient) -> Transport:
    """The client's connections, for the parts of a runtime that call other routes."""
    return client._transport


def _setting(given: str | None, variable: str) -> str:
    return (os.environ.get(variable, "") if given is None else given).strip()


def _if_nothing_started(error: AgentError) -> bool:
    return _lost_race(error) or retry.if_not_applied(error)


def _unless_text_refused(error: AgentError) -> bool:
    return retry.if_transient(error) and not search.is_refused_text(error)


def _lost_race(error: AgentError) -> bool:
    """First starts of one name race to store its definition; the losers fail before starting."""
    return isinstance(error, AgentAPIError) and "already exists" in str(error)
