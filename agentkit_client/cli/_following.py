"""Seeing a run through on screen, on either backend."""

from collections.abc import Callable
from contextlib import aclosing, closing
from typing import Any

from agentkit_client import AgentHandle, Pause
from agentkit_client.cli import _asking
from agentkit_client.cli._exits import Exit
from agentkit_client.cli._transcript import Transcript


async def follow(
    handle: AgentHandle[Any],
    transcript: Transcript,
    *,
    on_unanswered: Callable[[Pause], None],
    wait: bool = False,
) -> Exit:
    """Show each event. A pause that is not answered here ends it, unless told to `wait`."""
    asks = transcript.is_for_people and not wait and _asking.can_ask()
    with closing(transcript):
        async with aclosing(handle.stream(check=False)) as events:
            async for event in events:
                transcript.add(event)
                if event.type != "waiting" or (asks and await _asking.ask(handle, event.pause)):
                    continue
                on_unanswered(event.pause)
                if not wait:
                    return Exit.WAITING
    result = await handle.wait_for_result(check=False)
    return Exit.OK if result.ok else Exit.RUN_FAILED
