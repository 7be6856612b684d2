"""Finding runs in the server's search index. Not every index can match the start of a value."""

import itertools
from collections.abc import AsyncGenerator, Iterable
from contextlib import aclosing
from datetime import datetime

import msgspec

from agentkit_client._conductor.engine_api import name_batches
from agentkit_client._conductor.namespace import Namespace
from agentkit_client._definition import names
from agentkit_client._run.listings import RunFilter, RunQuery, RunSummary
from agentkit_client._transport import retry
from agentkit_client._transport.http import Request, Transport
from agentkit_client.results import Status
from agentkit_client.wire import AgentSummary

_PAGE_SIZE = 50  # each hit carries its run's input and output
_KEYS_PER_SEARCH = 120
_EMPTY_SEARCHES = 8  # in a row, before a conversation is taken to have no later turn
_SAMPLED_TURNS = sorted({round(1.08**power) for power in range(140)})


class Hit(msgspec.Struct, rename="camel"):
    workflow_id: str
    workflow_type: str
    status: Status
    start_time: datetime
    end_time: datetime | None = None
    correlation_id: str | None = None
    parent_workflow_id: str | None = None
    version: int = 1


class _Page(msgspec.Struct):
    results: list[Hit]


async def find_runs(
    transport: Transport, wanted: RunFilter, namespace: Namespace
) -> AsyncGenerator[RunSummary, None]:
    """Every match once, newest first."""
    query = RunQuery.checked(wanted)
    conditions = await _conditions(transport, query, namespace)
    label = None if query.schedule is None else schedule_label(namespace.schedule(query.schedule))
    if query.conversation:
        search = _turn_hits(transport, conditions, query.conversation)
    else:
        search = hits(transport, conditions, top_level=not query.members)
    async with aclosing(search) as found:
        async for hit in found:
            name, key = namespace.own(hit.workflow_type), hit.correlation_id or ""
            is_in_schedule = label in (None, key, key.rpartition(":")[0])
            if name is None or names.is_added(name) or not is_in_schedule:
                continue
            if query.agent in (None, names.owner_of(name)):
                yield RunSummary(
                    execution_id=hit.workflow_id,
                    agent_name=names.owner_of(name),
                    status=hit.status,
                    started_at=hit.start_time,
                    ended_at=hit.end_time if hit.status.ended else None,  # a retry leaves the old
                    version=max(hit.version, 0),
                    parent_id=hit.parent_workflow_id or None,
                )


async def last_indexed_turn(transport: Transport, workflow: str, prefix: str) -> int:
    """The number of one of a conversation's latest turns, or 0."""
    query = f"workflowType='{workflow}' AND {_has_key(prefix, _SAMPLED_TURNS)}"
    found = await _search(transport, {"query": query, "sort": "startTime:DESC", "size": 1})
    return max((int((hit.correlation_id or "").removeprefix(prefix)) for hit in found), default=0)


def schedule_label(name: str) -> str:
    """The correlation id of a schedule's runs. One that a worker starts has its time after it."""
    return f"agent-schedule:{name}"


async def hits(
    transport: Transport, conditions: list[str], *, top_level: bool = True
) -> AsyncGenerator[Hit, None]:
    """Each page begins at the last one's oldest start.

    An offset would skip runs whenever earlier ones stop matching, as they do in a loop that
    retries or cancels what it finds.
    """
    bound: list[str] = []
    oldest: datetime | None = None
    seen_at_oldest: set[str] = set()
    while True:
        size = _PAGE_SIZE + len(seen_at_oldest)
        query = {
            "query": " AND ".join(conditions + bound),
            "topLevelOnly": "true" if top_level else "false",
            "sort": "startTime:DESC",
            "size": size,
        }
        page = await _search(transport, query)
        fresh = [hit for hit in page if hit.workflow_id not in seen_at_oldest]
        for hit in fresh:
            if hit.start_time != oldest:
                oldest, seen_at_oldest = hit.start_time, set()
            seen_at_oldest.add(hit.workflow_id)
            yield hit
        if len(page) < size:
            return
        bound = [f"startTime<{_milliseconds(page[-1].start_time) + 1}"]


async def _turn_hits(
    transport: Transport, conditions: list[str], conversation: str
) -> AsyncGenerator[Hit, None]:
    prefix, found, empty = names.conversation_prefix(conversation), list[Hit](), 0
    for first in itertools.count(0, _KEYS_PER_SEARCH):
        keys = _has_key(prefix, range(first, first + _KEYS_PER_SEARCH))
        found += (batch := [hit async for hit in hits(transport, [*conditions, keys])])
        if (empty := 0 if batch else empty + 1) == _EMPTY_SEARCHES:
            break
    for hit in sorted(found, key=lambda hit: hit.start_time, reverse=True):
        yield hit


async def _conditions(transport: Transport, query: RunQuery, namespace: Namespace) -> list[str]:
    conditions = ["classifier='agent'"]
    if query.agent is not None and query.conversation is None:
        # In the server's loop, a start with a model of its own runs under a longer name.
        name, call = namespace.qualify(query.agent), Request("GET", "/agent/list")
        agents = await transport.fetch(call, list[AgentSummary], retry=retry.if_transient)
        aliases = {each.name for each in agents if names.owner_of(each.name) == name}
        first, *more = name_batches(sorted({name, *aliases}))
        conditions += [] if more else [f"workflowType IN ({','.join(first)})"]
    if query.status is not None:
        conditions.append(f"status='{query.status}'")
    if query.since is not None:
        conditions.append(f"startTime>{_milliseconds(query.since) - 1}")
    return conditions


def _has_key(prefix: str, numbers: Iterable[int]) -> str:
    return f"correlationId IN ({','.join(f'{prefix}{number}' for number in numbers)})"


async def _search(transport: Transport, query: dict[str, int | str]) -> list[Hit]:
    call = Request("GET", "/workflow/search", query=query)
    return (await transport.fetch(call, _Page, retry=retry.if_transient)).results


def _milliseconds(moment: datetime) -> int:
    return round(moment.timestamp() * 1000)
