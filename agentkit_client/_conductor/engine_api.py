"""The routes that workers and watchers use, which are not part of the public client."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeVar
from urllib.parse import quote

import msgspec

from agentkit_client._conductor.outages import Outages
from agentkit_client._transport import retry
from agentkit_client._transport.http import Request, Transport
from agentkit_client._transport.urls import segment
from agentkit_client.wire import AgentStatusResponse, ExecutionRecord, FullExecution
from agentkit_client.wire._tasks import Task, TaskHit, TaskUpdate

T = TypeVar("T")

SEARCH_PAGE = 500
_NAME_BYTES = 6000  # in one URL


class _SearchPage(msgspec.Struct):
    results: list[TaskHit] = []


class _BareStatus(msgspec.Struct):
    status: str = ""


class EngineApi:
    """Calls beneath the agent API. Most are sent once: their callers pace their own retries."""

    def __init__(self, transport: Transport) -> None:
        self.transport = transport
        self.outages = Outages(transport.url)

    async def workflow(self, execution_id: str, *, tasks: bool) -> FullExecution:
        query = {"includeTasks": "true" if tasks else "false"}
        call = Request("GET", f"/workflow/{segment(execution_id)}", query=query)
        return await self.transport.fetch(call, FullExecution, retry=retry.if_transient)

    async def bare_status(self, execution_id: str) -> str:
        """The cheapest look at an execution: the server loads none of its tasks."""
        return (await self._get(f"/workflow/{segment(execution_id)}/status", _BareStatus)).status

    async def get_execution(self, execution_id: str) -> ExecutionRecord:
        return await self._get(f"/agent/execution/{segment(execution_id)}", ExecutionRecord)

    async def get_agent_status(self, execution_id: str) -> AgentStatusResponse:
        return await self._get(f"/agent/{segment(execution_id)}/status", AgentStatusResponse)

    async def get_full_execution(self, execution_id: str) -> FullExecution:
        return await self._get(f"/agent/executions/{segment(execution_id)}/full", FullExecution)

    async def decide(self, execution_id: str) -> None:
        """Have the engine work out the next step now."""
        call = Request("PUT", f"/workflow/decide/{segment(execution_id)}")
        await self.transport.send(call, retry=retry.never)

    async def poll_as(
        self,
        kind: type[T],
        name: str,
        domain: str | None,
        worker_id: str,
        *,
        count: int,
        wait: float,
    ) -> list[T]:
        """Claim up to `count` tasks. Never cancel this: an abandoned poll still claims."""
        query: dict[str, Any] = {"workerid": worker_id, "domain": domain, "count": count}
        query["timeout"] = round(wait * 1000)
        call = Request("GET", f"/tasks/poll/batch/{segment(name)}", query=query)
        patience = wait + self.transport.options.timeout
        with await self.transport.hold(call, idle_timeout=patience) as reply:
            return await reply.decode(list[kind])  # type: ignore[valid-type]

    async def queue_sizes(self, queues: Sequence[str]) -> dict[str, int]:
        """For one of `name_batches`. Tasks under a lease count; claimed ones do not."""
        call = Request("GET", "/tasks/queue/sizes")
        call.query = "?" + "&".join(f"taskType={quote(name)}" for name in queues)
        return await self.transport.fetch(call, dict[str, int], retry=retry.never)

    async def update(self, update: TaskUpdate, *, timeout: float | None = None) -> None:
        """Safe to repeat: the server ignores an update to a task that has ended."""
        call = Request("POST", "/tasks", body=update)
        await self.transport.send(call, retry=retry.never, timeout=timeout)

    async def task(self, task_id: str) -> Task:
        call = Request("GET", f"/tasks/{segment(task_id)}")
        return await self.transport.fetch(call, Task, retry=retry.if_transient)

    async def search_tasks(
        self, query: str, *, newest_by: str, start: int = 0, size: int = SEARCH_PAGE
    ) -> list[TaskHit]:
        page = {"query": query, "sort": f"{newest_by}:DESC", "start": start, "size": size}
        return (await self._get("/tasks/search", _SearchPage, page)).results

    async def claimed_tasks(self, names: Iterable[str]) -> dict[str, str]:
        """The ids of those with these names that a poll has taken, each with its workflow's.

        A task that was put back in its queue, as a held one is, is not among them.
        """
        found: dict[str, str] = {}
        for batch in name_batches(names):
            query = f"taskType IN ({','.join(batch)}) AND status = 'IN_PROGRESS'"
            start, is_full = 0, True
            while is_full:
                hits = await self.search_tasks(query, newest_by="updateTime", start=start)
                found |= {hit.task_id: hit.workflow_id for hit in hits}
                start, is_full = start + len(hits), len(hits) == SEARCH_PAGE
        return found

    async def _get(
        self, path: str, reply_type: type[T], query: Mapping[str, object] | None = None
    ) -> T:
        call = Request("GET", path, query=query)
        return await self.transport.fetch(call, reply_type, retry=retry.never)


def name_batches(names: Iterable[str]) -> Iterator[list[str]]:
    """Groups of task or queue names that each fit in one URL."""
    batch: list[str] = []
    size = 0
    for name in names:
        cost = len(name) + len("&taskType=%3A")
        if batch and size + cost > _NAME_BYTES:
            yield batch
            batch, size = [], 0
        batch.append(name)
        size += cost
    if batch:
        yield batch
