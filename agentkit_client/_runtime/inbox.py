"""The open pauses of all runs, whichever loop runs them."""

from collections.abc import AsyncGenerator
from contextlib import AsyncExitStack, aclosing

from agentkit_client._runtime.session import Session
from agentkit_client.errors import DefinitionError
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
