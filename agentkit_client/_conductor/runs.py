"""Finding runs in the server's search index."""

import re
from collections.abc import AsyncGenerator
from datetime import UTC, datetime, timedelta

import msgspec

from agentkit_client._conductor import schedules
from agentkit_client._definition import names
from agentkit_client._run.listings import RunFilter, RunSummary
from agentkit_client._transport import retry
from agentkit_client._transport.http import Request, Transport
from agentkit_client.errors import DefinitionError
from agentkit_client.results import Status

_PAGE_SIZE = 50  # each hit carries its run's input and output


class _Hit(msgspec.Struct, rename="camel"):
    workflow_id: str
    workflow_type: str
    status: Status
    start_time: datetime
    end_time: datetime | None = None
    parent_workflow_id: str | None = None
    version: int = 1


class _Page(msgspec.Struct):
    results: list[_Hit]


async def find_runs(transport: Transport, wanted: RunFilter) -> AsyncGenerator[RunSummary, None]:
    """Every match once, newest first."""
    conditions = _conditions(wanted)
    agent = (wanted.get("agent") or "").strip()
    hits = _hits(transport, conditions, top_level=not wanted.get("members"))
    async for hit in hits:
        owner = names.owner_of(hit.workflow_type)
        if agent in ("", owner) and not names.is_added(hit.workflow_type):
            yield RunSummary(
                execution_id=hit.workflow_id,
                agent_name=owner,
                status=hit.status,
                started_at=hit.start_time,
                ended_at=hit.end_time if hit.status.ended else None,  # a retry leaves the old one
                version=hit.version,
                parent_id=hit.parent_workflow_id or None,
            )


async def _hits(
    transport: Transport, conditions: list[str], *, top_level: bool
) -> AsyncGenerator[_Hit, None]:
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
        call = Request("GET", "/workflow/search", query=query)
        page = (await transport.fetch(call, _Page, retry=retry.if_transient)).results
        fresh = [hit for hit in page if hit.workflow_id not in seen_at_oldest]
        for hit in fresh:
            if hit.start_time != oldest:
                oldest, seen_at_oldest = hit.start_time, set()
            seen_at_oldest.add(hit.workflow_id)
            yield hit
        if len(page) < size:
            return
        bound = [f"startTime<{_milliseconds(page[-1].start_time) + 1}"]


def _conditions(wanted: RunFilter) -> list[str]:
    """The server's query language has no escapes, so only plain values may pass."""
    if unknown := wanted.keys() - RunFilter.__optional_keys__:
        raise DefinitionError(f"runs() has no argument {min(unknown)!r}")
    conditions = ["classifier='agent'"]
    if (agent := wanted.get("agent")) is not None:
        if not isinstance(agent, str):
            raise DefinitionError(f"agent must be a name, not {type(agent).__name__}")
        names.check_searchable(agent.strip())
        # A start with a model of its own runs under a longer name.
        conditions.append(f"workflowType='{agent.strip()}*'")
    if (status := wanted.get("status")) is not None:
        conditions.append(f"status='{_status(status)}'")
    if (since := wanted.get("since")) is not None:
        conditions.append(f"startTime>{_milliseconds(_moment(since)) - 1}")
    if (conversation := wanted.get("conversation")) is not None:
        conditions.append(f"correlationId='{names.conversation_prefix(conversation)}*'")
    if (schedule := wanted.get("schedule")) is not None:
        conditions.append(f"correlationId='{schedules.correlation_id(schedule)}'")
    return conditions


def _status(given: str) -> Status:
    try:
        return Status(re.sub(r"[ -]", "_", str(given).strip().upper()))
    except ValueError:
        raise DefinitionError(f"status {given!r} is none of {', '.join(Status)}") from None


def _moment(since: datetime | timedelta) -> datetime:
    if isinstance(since, datetime):
        return since
    if isinstance(since, timedelta) and since >= timedelta():
        return datetime.now(UTC) - since
    raise DefinitionError(f"since must be a datetime, or a timedelta above zero, not {since!r}")


def _milliseconds(moment: datetime) -> int:
    return round(moment.timestamp() * 1000)
