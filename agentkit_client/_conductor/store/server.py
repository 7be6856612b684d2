"""The routes that the store uses, and the server's clock."""

import contextlib
import hashlib
import time
import uuid
from collections.abc import Awaitable, Callable, Iterator, Mapping
from typing import Any, TypeVar

import msgspec

from agentkit_client._conductor.client import AgentClient, transport_of
from agentkit_client._conductor.engine_api import EngineApi
from agentkit_client._conductor.store import shape
from agentkit_client._conductor.store.execution import Execution, Glance, Note, Task
from agentkit_client._transport import retry
from agentkit_client._transport.http import Request
from agentkit_client._transport.urls import segment
from agentkit_client.errors import AgentAPIError, AgentError, AgentNotFoundError

T = TypeVar("T")


class Clock:
    """Ours, moved just far enough to agree with the times that the server puts on things."""

    def __init__(self) -> None:
        self._offset = 0.0

    def now(self) -> float:
        return time.time() + self._offset

    def adjust(self, milliseconds: int, asked_at: float) -> None:
        """The server read its clock at some time since ours showed `asked_at`."""
        stamp = milliseconds / 1000
        self._offset = min(max(self._offset, stamp - time.time()), stamp + 0.001 - asked_at)


class Server:
    """Every call here is safe to repeat."""

    def __init__(self, client: AgentClient) -> None:
        self.client = client
        self.transport = transport_of(client)
        self.engine = EngineApi(self.transport)
        self.clock = Clock()
        self.worker_id = f"agentkit-{uuid.uuid4().hex[:12]}"

    async def get(self, path: str, reply: type[T], **query: object) -> T:
        call = Request("GET", path, query=query)
        return await self.transport.fetch(call, reply, retry=retry.if_transient)

    async def send(self, method: str, path: str, body: object = None, **query: object) -> None:
        call = Request(method, path, body=body, query=query)
        await self.transport.send(call, retry=retry.if_transient)

    async def execution(self, run_id: str, *, tasks: bool = True) -> Execution:
        path = f"/workflow/{segment(run_id)}"
        return await self.get(path, Execution, includeTasks=str(tasks).lower())

    async def glance(self, run_id: str) -> Glance:
        path = f"/workflow/{segment(run_id)}/status"
        return await self.get(path, Glance, includeVariables="true")

    async def is_deleted(self, run_id: str) -> bool:
        """Only on the server's own word, since a gateway can give a 404 for any reason."""
        try:
            await self.glance(run_id)
        except AgentNotFoundError as error:
            return f"No such workflow found by id: {run_id}" in str(error)
        return False

    async def decide(self, run_id: str) -> None:
        """Have the server take the step that is due, after any that it is taking."""
        await self.send("PUT", f"/workflow/decide/{segment(run_id)}")

    async def start_over(self, run_id: str) -> None:
        """Unlike a restart, this never leaves a moment in which the workflow is not there."""
        path, body = f"/workflow/{segment(run_id)}/rerun", {"reRunFromWorkflowId": run_id}
        with unless_conflict():
            await self.transport.send(Request("POST", path, body=body), retry=retry.never)

    async def resume(self, run_id: str) -> None:
        with unless_conflict():
            await self.send("PUT", f"/agent/{segment(run_id)}/resume")

    async def remove(self, run_id: str) -> None:
        await found(self.decide(run_id))  # a step under way would put it back in the search index
        path = f"/workflow/{segment(run_id)}/remove"
        await found(self.send("DELETE", path, archiveWorkflow="false"))

    async def poll(
        self, task_type: str, domain: str | None, *, count: int = 1, wait: float = 0.0
    ) -> list[Task]:
        asked_at = time.time()
        tasks = await self.engine.poll_as(
            Task, task_type, domain, self.worker_id, count=count, wait=wait
        )
        if tasks and tasks[0].update_time:
            self.clock.adjust(tasks[0].update_time, asked_at)
        return tasks

    async def postpone(self, task: Task, note: Note, delay: float) -> None:
        """Put the task back in its queue, where it comes up after `delay`."""
        await self._update(task, "IN_PROGRESS", note, callbackAfterSeconds=shape.seconds(delay))

    async def hand_back(self, task: Task) -> None:
        await self.postpone(task, msgspec.structs.replace(task.note, due=task.due), 0)

    async def complete(self, task: Task, output: Mapping[str, Any]) -> None:
        await self._update(task, "COMPLETED", output)

    async def fail(self, task: Task, note: Note, reason: str) -> None:
        await self._update(task, "FAILED_WITH_TERMINAL_ERROR", note, reasonForIncompletion=reason)

    async def set_alarm(self, task_type: str, domain: str | None, at: float, message: str) -> str:
        """The id of its workflow. If a reply is lost, two ring."""
        workflow = shape.alarm(task_type, at - self.clock.now(), message)
        domains = {task_type: domain} if domain else {}
        return await self.start_inline(workflow, taskToDomain=domains)

    async def start_inline(self, workflow: shape.Json, **fields: object) -> str:
        body = {"name": workflow["name"], "workflowDef": workflow, **fields}

        async def attempt() -> str:
            call = Request("POST", "/workflow", body=body)
            patience = self.transport.options.timeout
            with await self.transport.hold(call, idle_timeout=patience) as reply:
                return (await reply.read()).decode()

        return await retry.retrying(attempt, retry.if_transient, self.transport.options.retries)

    async def persist(self, attempt: Callable[[], Awaitable[T]]) -> T:
        """Outlasts any outage, and credentials that lapse for a while."""

        async def watched() -> T:
            with self.engine.outages.watching("store runs"):
                return await attempt()

        def may_pass(error: AgentError) -> bool:
            return retry.if_transient(error) or getattr(error, "status", None) == 401

        return await retry.persisting(watched, may_pass)

    async def _update(self, task: Task, status: str, output: object, **fields: object) -> None:
        update = {
            "workflowInstanceId": task.workflow_instance_id,
            "taskId": task.task_id,
            "workerId": self.worker_id,
            "status": status,
            "outputData": output,
        }
        await self.send("POST", "/tasks", update | fields)


def keyed_id(workflow_name: str, key: str) -> str:
    """The id that the server gives to a start with an idempotency key."""
    digest = hashlib.md5(f"agent:{workflow_name}:{key}".encode(), usedforsecurity=False)
    return str(uuid.UUID(bytes=digest.digest(), version=3))


@contextlib.contextmanager
def unless_conflict() -> Iterator[None]:
    """For a change of status that another's change, or our own first try, has made needless."""
    try:
        yield
    except AgentAPIError as error:
        if error.status != 409:
            raise


async def found(reading: Awaitable[T]) -> T | None:
    """The server logs a stack trace for each 404, so this is not for anything routine."""
    try:
        return await reading
    except AgentNotFoundError:
        return None
