"""Ending the pauses whose time is up.

A gate denies the calls of any answer that comes late, by the server's own clock. But the server
never looks at a paused run by itself, so whoever finds an expired pause ends it, and the run
goes on.
"""

import logging
import time

from agentkit_client._conductor.engine_api import EngineApi
from agentkit_client._server_loop.answering import end_pause
from agentkit_client._server_loop.compiler.approvals.reading import Terms, terms_of
from agentkit_client._server_loop.compiler.execution import Execution
from agentkit_client.errors import AgentError

logger = logging.getLogger("agentkit_client.watch")


async def end_if_expired(engine: EngineApi, execution_id: str, terms: Terms | None) -> bool:
    """Whether the pause has expired. A caller who may only read leaves it to another."""
    if terms is None or terms.expires_at is None or terms.expires_at > time.time() * 1000:
        return False
    try:
        await end_pause(engine, execution_id, terms.task_id, {"approved": False, "expired": True})
    except AgentError as error:
        logger.debug("cannot end the expired pause of %s: %s", execution_id, error)
    return True


async def end_expired(engine: EngineApi, root: Execution) -> float | None:
    """Take them out of a record too. Returns the seconds until it should be read again, if ever."""
    waits = []
    for execution in root.walk():
        terms = terms_of(execution.pending) if execution.pending else None
        if await end_if_expired(engine, execution.id, terms):
            execution.pending = None
        elif terms and terms.expires_at:
            waits.append(terms.expires_at / 1000 - time.time())
    return min(waits, default=None)
