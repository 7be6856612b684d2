"""Looking after all the stored runs, whichever loop runs them: their pauses, and their pruning."""

from collections.abc import AsyncGenerator
from contextlib import AsyncExitStack, aclosing, suppress
from datetime import UTC, datetime, timedelta

from agentkit_client._engine.store import Store
from agentkit_client._runtime.session import Session
from agentkit_client.errors import AgentNotFoundError, DefinitionError, UnsupportedError
from agentkit_client.results import Pause


async def open_pauses(session: Session, agent: str | None) -> AsyncGenerator[Pause, None]:
    """Each source gives its oldest first, and so does their merger."""
    if agent is not None and not (isinstance(agent, str) and agent.strip()):
        raise DefinitionError(f"{agent!r} is not an agent's name")
    name = agent and agent.strip()
    async with AsyncExitStack() as closing:
        sources = [
            await closing.enter_async_context(aclosing(each.pauses(name)))
            for each in (session.store, session.server_loop)
            if each
        ]
        heads = {each: head for each in sources if (head := await anext(each, None))}
        while heads:
            source = min(heads, key=lambda each: _opened_at(heads[each]))
            yield heads.pop(source)
            if following := await anext(source, None):
                heads[source] = following


def _opened_at(pause: Pause) -> float:
    return pause.created_at.timestamp() if pause.created_at else 0.0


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
            with suppress(AgentNotFoundError):
                overlapping.add(await store.latest_beside(run.execution_id))
    for run_id in reversed(old):  # the latest turn goes last, as it speaks for the others
        try:
            if (latest := await store.latest_beside(run_id)) in old and latest not in overlapping:
                await store.delete(run_id)
                deleted.append(run_id)
        except (AgentNotFoundError, UnsupportedError):  # deleted or retried since it was listed
            continue
    return deleted
