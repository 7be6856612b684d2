"""The task and workflow routes, which are not part of the public client."""

from typing import Any

import msgspec

from agentkit_client._transport import retry
from agentkit_client._transport.http import Request, Transport
from agentkit_client._transport.urls import segment
from agentkit_client.wire import FullExecution
from agentkit_client.wire._tasks import Task, TaskUpdate


class _SearchHit(msgspec.Struct, rename="camel"):
    task_id: str


class _SearchPage(msgspec.Struct):
    results: list[_SearchHit] = []


class EngineApi:
    """Calls to the workflow engine beneath the agent API."""

    def __init__(self, transport: Transport) -> None:
        self._transport = transport

    async def workflow(self, execution_id: str, *, tasks: bool) -> FullExecution:
        query = {"includeTasks": "true" if tasks else "false"}
        call = Request("GET", f"/workflow/{segment(execution_id)}", query=query)
        return await self._transport.fetch(call, FullExecution, retry=retry.if_transient)

    async def decide(self, execution_id: str) -> None:
        """Have the engine work out the next step now."""
        call = Request("PUT", f"/workflow/decide/{segment(execution_id)}")
        await self._transport.send(call, retry=retry.never)

    async def poll(
        self, name: str, domain: str | None, worker_id: str, *, count: int, wait: float
    ) -> list[Task]:
        """Claim up to `count` tasks. Never cancel this: an abandoned poll still claims."""
        query: dict[str, Any] = {"workerid": worker_id, "domain": domain, "count": count}
        query["timeout"] = round(wait * 1000)
        call = Request("GET", f"/tasks/poll/batch/{segment(name)}", query=query)
        patience = wait + self._transport.options.timeout
        with await self._transport.hold(call, idle_timeout=patience) as reply:
            return await reply.decode(list[Task])

    async def update(self, update: TaskUpdate, *, timeout: float | None = None) -> None:
        """Safe to repeat: the server ignores an update to a task that has ended."""
        call = Request("POST", "/tasks", body=update)
        await self._transport.send(call, retry=retry.never, timeout=timeout)

    async def task(self, task_id: str) -> Task:
        call = Request("GET", f"/tasks/{segment(task_id)}")
        return await self._transport.fetch(call, Task, retry=retry.if_transient)

    async def claimed_task_ids(self, names: list[str]) -> list[str]:
        """Tasks of these names that the search index shows as in progress."""
        query = {"query": f"taskType IN ({','.join(names)}) AND status = 'IN_PROGRESS'"}
        call = Request("GET", "/tasks/search", query=query)
        page = await self._transport.fetch(call, _SearchPage, retry=retry.never)
        return [hit.task_id for hit in page.results]
