"""Freeing the tasks that a poll claimed and nobody went on with.

The reply to the poll was lost, or the worker died before its first renewal. Such a claim times out
only when the server looks at its workflow, which on PostgreSQL can take minutes.
"""

import logging
from collections.abc import Callable, Iterable

import anyio

from agentkit_client._conductor.store import shape
from agentkit_client._conductor.store.server import Server, found
from agentkit_client.errors import AgentError

logger = logging.getLogger("agentkit_client.workers")

_OVERDUE_AT = (2, 3)  # searches in a row; one that stays longer is a stale entry of the index


async def free_lost_claims(server: Server, task_types: Callable[[], Iterable[str]]) -> None:
    """Runs until cancelled."""
    sightings: dict[str, int] = {}
    while True:
        await anyio.sleep(shape.LEASE_SECONDS + 1)
        try:
            claimed = await server.engine.claimed_tasks(task_types())
            sightings = {task_id: sightings.get(task_id, 0) + 1 for task_id in claimed}
            for task_id, workflow_id in claimed.items():
                if sightings[task_id] in _OVERDUE_AT:
                    await found(server.decide(workflow_id))
        except AgentError as error:
            logger.debug("cannot search for lost claims: %s", error)
