"""Deleting the runs that ended long ago."""

import contextlib
from datetime import UTC, datetime, timedelta

from agentkit_client._engine.store import Store
from agentkit_client.errors import AgentNotFoundError, DefinitionError, UnsupportedError


async def prune(store: Store, older_than: timedelta, agent: str | None) -> list[str]:
    """A conversation goes whole or not at all, since its model is shown its old turns."""
    if not isinstance(older_than, timedelta) or older_than < timedelta():
        raise DefinitionError(f"older_than must be a timedelta from zero up, not {older_than!r}")
    now, old, deleted = datetime.now(UTC), dict[str, None](), []
    overlapping = set()  # the latest turns of conversations in which an older one has gone on
    async for run in store.runs({"agent": agent}):
        if run.ended_at and now - run.ended_at >= older_than:
            old[run.execution_id] = None
        elif old and now - run.started_at >= older_than:
            with contextlib.suppress(AgentNotFoundError):
                overlapping.add(await store.latest_beside(run.execution_id))
    for run_id in reversed(old):  # the latest turn goes last, as it speaks for the others
        try:
            if (latest := await store.latest_beside(run_id)) in old and latest not in overlapping:
                await store.delete(run_id)
                deleted.append(run_id)
        except (AgentNotFoundError, UnsupportedError):  # deleted or retried since it was listed
            continue
    return deleted
