"""Waiting for the search index, which is written after the record and announces nothing."""

import anyio

from tests.support.tools import collect


async def listed(runtime, count, **wanted):
    """The runs that match, once there are `count` of them."""
    while len(runs := await collect(runtime.runs(**wanted))) < count:  # noqa: ASYNC110
        await anyio.sleep(0.1)
    return runs


async def listed_pause(runtime, handle, agent):
    """The run's pause, once the inbox has it too."""
    pause = await handle.wait_until_waiting()
    while pause.id not in [each.id async for each in runtime.pauses(agent=agent.name)]:  # noqa: ASYNC110
        await anyio.sleep(0.1)
    return pause
