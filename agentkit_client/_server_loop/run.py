"""One run in the server's loop, as a handle needs it."""

from collections.abc import Awaitable, Callable, Mapping
from contextlib import AbstractContextManager
from functools import partial
from typing import Any

import anyio
import msgspec

from agentkit_client._conductor.store.server import unless_conflict
from agentkit_client._definition.escaping import hide_secret_references
from agentkit_client._run.answers import as_one_verdict, unfit_edit
from agentkit_client._run.feed import Feed
from agentkit_client._server_loop.answering import deliver
from agentkit_client._server_loop.compiler.declarations import as_written
from agentkit_client._server_loop.compiler.tools import ToolWorker
from agentkit_client._server_loop.compiler.worker import Worker
from agentkit_client._server_loop.record.pauses import reviewed_text
from agentkit_client._server_loop.record.settlements import is_settled_by_script
from agentkit_client._server_loop.watch.watcher import WatchContext, Watcher
from agentkit_client._server_loop.workers.pool import Claim
from agentkit_client.errors import AgentError, UnsupportedError
from agentkit_client.results import Pause, RunStatus, Status

_LOOKS_AFTER_STEERING = (0.05, 0.2)  # seconds


class ServerRun:
    """Steers one run, and leaves following it to its watcher.

    Attributes:
        workers: Those of its agent, if this process has that.
    """

    def __init__(self, context: WatchContext, execution_id: str) -> None:
        self.feed = Feed(execution_id)
        self.watcher = Watcher(context, self.feed)
        self.workers: Mapping[str, Worker] = {}
        self._id = execution_id
        self._server = context.server
        self._client = context.server.client
        self._claims: list[Claim] = []

    def serve_until_end(self, claim: Claim) -> None:
        """One claim is enough for a run, however often it is attached."""
        if not claim.queues or any(set(claim.queues) <= set(each.queues) for each in self._claims):
            claim.release()
            return
        self._claims.append(claim)
        claim.on_failure = self._fail  # this also keeps the run alive while it is served
        self.watcher.until_end(claim.release)

    def followed(self, *, events: bool) -> AbstractContextManager[None]:
        return self.watcher.followed(events=events)

    def doubt_pauses(self) -> None:
        if self.feed.pauses:
            self.feed.withhold_pauses()
            self.watcher.ring()

    def check_soon(self) -> None:
        self.watcher.ring()

    def holdup(self) -> str | None:
        return self.watcher.stalls.holdup()

    async def status(self) -> RunStatus:
        root = await self.watcher.check()
        return RunStatus(
            execution_id=self._id,
            status=root.status,
            pauses=list(self.feed.pauses),
            reason=root.cause,
            holdup=self.holdup(),
        )

    async def answer(self, pause: Pause, answer: dict[str, Any]) -> None:
        is_edit = pause.kind == "review" and answer.get("edited_output")
        answer = await self._edit(pause, answer) if is_edit else self._checked(pause, answer)
        async with self.watcher.reading:  # a record read meanwhile would reopen the pause
            try:
                await deliver(self._server, pause, answer)
            finally:  # if it failed, the next record reopens it
                self.feed.set_pauses([each for each in self.feed.pauses if each.id != pause.id])
                self.watcher.ring()

    async def signal(self, message: str) -> None:
        message = hide_secret_references(message)
        send = partial(self._client.signal_agent, self._id, message)
        if not await self._steer("signal", "_signal_injection", message, send):
            raise UnsupportedError(f"run {self._id} has ended, so no model would see a signal")

    async def stop(self) -> None:
        send = partial(self._client.stop_agent, self._id)
        await self._steer("stop", "_stop_requested", True, send)

    async def cancel(self, reason: str | None) -> None:
        with unless_conflict():  # it may have just completed
            # The server would turn a failed run into a cancelled one, and lose its reason.
            if not (await self._client.get_agent_status(self._id)).status.ended:
                await self._client.cancel_agent(self._id, reason)
        self.watcher.ring()

    async def suspend(self) -> None:
        if (await self._client.get_agent_status(self._id)).status.ended:
            raise UnsupportedError(f"run {self._id} has ended, so it cannot be suspended")
        await self._client.pause_agent(self._id)

    async def resume(self) -> None:
        status = (await self._client.get_agent_status(self._id)).status
        if status is not Status.PAUSED:
            raise UnsupportedError(f"run {self._id} is {status}, not suspended")
        await self._client.resume_agent(self._id)
        self.watcher.ring()

    def _fail(self, error: AgentError) -> None:
        self.feed.fail(error)

    async def _edit(self, pause: Pause, answer: dict[str, Any]) -> dict[str, Any]:
        """A form sends back what it was filled with, which the server would give out as an edit."""
        asking = (e for e in (await self.watcher.check()).walk() if e.id == pause.execution_id)
        if answer["edited_output"] in map(reviewed_text, asking):
            return {key: value for key, value in answer.items() if key != "edited_output"}
        return answer | {"approved": False}  # or the server would give out the original

    def _checked(self, pause: Pause, answer: dict[str, Any]) -> dict[str, Any]:
        if "verdicts" not in answer or pause.kind != "approval":
            return answer
        if not is_settled_by_script(pause.id):
            if whole := as_one_verdict(answer):
                return whole
            raise UnsupportedError(
                f"run {self._id} is in the server's own loop, which cannot deny or edit a single "
                "call: answer with approve() or reject(). A run without on_server=True can"
            )
        for call in pause.tool_calls:  # a tool checks more than its schema can say
            edited, worker = answer["verdicts"][call.id].get("args"), self.workers.get(call.name)
            if edited is not None and isinstance(worker, ToolWorker):
                try:
                    worker.tool.validate(as_written(worker.tool, edited))
                except ValueError as error:
                    raise unfit_edit(call, error) from error
        return answer

    async def _steer(
        self, action: str, variable: str, value: object, send: Callable[[], Awaitable[object]]
    ) -> bool:
        """Have `send` set a variable of the run. False if the run has ended.

        The server says yes even where nothing would listen. It also writes the variable without
        a lock, so a step that it is taking at that moment puts the old value back.
        """
        workflow = await self._server.engine.workflow(self._id, tasks=False)
        if workflow.status.ended:
            return False
        tasks = (workflow.workflow_definition or {}).get("tasks")
        if tasks and f"variables.{variable}".encode() not in msgspec.json.encode(_own(tasks)):
            raise UnsupportedError(
                f"run {self._id} would ignore {action}(): only an agent that calls tools itself "
                "takes further turns. cancel() ends any run"
            )
        old = workflow.variables.get(variable)
        await send()
        for delay in _LOOKS_AFTER_STEERING if old != value else ():
            await anyio.sleep(delay)
            workflow = await self._server.engine.workflow(self._id, tasks=False)
            if workflow.variables.get(variable) == old and not workflow.status.ended:
                await send()
        return True


def _own(definition: Any) -> Any:
    """A workflow's definition without those of its members."""
    if isinstance(definition, list):
        return [_own(item) for item in definition]
    if isinstance(definition, dict):
        return {key: _own(item) for key, item in definition.items() if key != "subWorkflowParam"}
    return definition
