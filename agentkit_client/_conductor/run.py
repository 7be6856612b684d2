"""One Conductor run, as a handle needs it."""

from contextlib import AbstractContextManager
from typing import Any

import msgspec

from agentkit_client._conductor.answering import deliver
from agentkit_client._conductor.deltas import DeltaStreams
from agentkit_client._conductor.watch.context import WatchContext
from agentkit_client._conductor.watch.watcher import Watcher
from agentkit_client._definition.escaping import inert
from agentkit_client._run.feed import Feed
from agentkit_client.errors import AgentAPIError, AgentError, UnsupportedError
from agentkit_client.results import Pause, RunStatus, Status


class ConductorRun:
    """Steers one run, and leaves following it to its watcher."""

    def __init__(
        self, context: WatchContext, deltas: DeltaStreams | None, execution_id: str, *, is_new: bool
    ) -> None:
        self.feed = Feed(execution_id)
        self.watcher = Watcher(context, self.feed, is_new=is_new)
        self._id = execution_id
        self._deltas = deltas
        self._client = context.client
        self._engine = context.engine
        self._steps: dict[str, int] = {}

    def fail(self, error: AgentError) -> None:
        self.feed.fail(error)

    def followed(self, *, events: bool) -> AbstractContextManager[None]:
        watching = self.watcher.followed(events=events)
        return self._deltas.added_to(watching, self.feed) if events and self._deltas else watching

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
        self._steps |= {execution.id: len(execution.tasks) for execution in root.walk()}
        return RunStatus(
            execution_id=self._id,
            status=root.status,
            pauses=list(self.feed.pauses),
            reason=root.reason,
            holdup=self.holdup(),
        )

    async def answer(self, pause: Pause, answer: dict[str, Any]) -> None:
        async with self.watcher.reading:  # a record read meanwhile would reopen the pause
            try:
                steps = self._steps[pause.execution_id]
                await deliver(self._client, self._engine, pause, answer, steps)
            finally:
                self.watcher.on_answered(pause.id)  # if it failed, the next record reopens it

    async def signal(self, message: str) -> None:
        if not await self._is_listening_for("_signal_injection", "signal"):
            raise UnsupportedError(f"run {self._id} has ended, so no model would see a signal")
        await self._client.signal_agent(self._id, inert(message))

    async def stop(self) -> None:
        if await self._is_listening_for("_stop_requested", "stop"):
            await self._client.stop_agent(self._id)

    async def cancel(self, reason: str | None) -> None:
        try:
            # The server would turn a failed run into a cancelled one, and lose its reason.
            if not (await self._client.get_agent_status(self._id)).status.ended:
                await self._client.cancel_agent(self._id, reason)
        except AgentAPIError as error:
            if error.status != 409:  # it has just completed
                raise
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

    async def _is_listening_for(self, variable: str, action: str) -> bool:
        """False if the run has ended. The server says yes even where nothing would listen."""
        workflow = await self._engine.workflow(self._id, tasks=False)
        if workflow.status.ended:
            return False
        tasks = (workflow.workflow_definition or {}).get("tasks")
        if tasks and f"variables.{variable}".encode() not in msgspec.json.encode(_own(tasks)):
            raise UnsupportedError(
                f"run {self._id} would ignore {action}(): only an agent that calls tools itself "
                "takes further turns. cancel() ends any run"
            )
        return True


def _own(definition: Any) -> Any:
    """A workflow's definition without those of its members."""
    if isinstance(definition, list):
        return [_own(item) for item in definition]
    if isinstance(definition, dict):
        return {key: _own(item) for key, item in definition.items() if key != "subWorkflowParam"}
    return definition
