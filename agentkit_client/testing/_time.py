"""Moving a file's clock, so that a test need not wait for days."""

from datetime import timedelta
from typing import Any

import anyio

from agentkit_client._definition.context import seconds_in
from agentkit_client._run.handle import AgentHandle, follower_of
from agentkit_client._runtime.steering import StoredRun
from agentkit_client._sqlite.store import SqliteStore
from agentkit_client.errors import UnsupportedError


async def skip_time(handle: AgentHandle[Any], duration: float | timedelta) -> None:
    """Wait until a run waits or has ended, and then move its file's clock forward.

    The clock stops at each sleep, timeout and expiry on the way, and lets the run go on from there.
    It moves for all runs of that file, and only in this process.

    Raises:
        UnsupportedError: The run is not on a file.
    """
    run, left = follower_of(handle).run, seconds_in(duration)
    if not (isinstance(run, StoredRun) and isinstance(store := run.store, SqliteStore)):
        raise UnsupportedError("time can be skipped only on a file, as in sqlite:///agents.db")
    with run.followed(events=False):  # which serves a run that needs no code
        await _until_idle(store, handle.execution_id)
        while left > 0:
            left -= await store.skip(left)
            await _until_idle(store, handle.execution_id)


async def _until_idle(store: SqliteStore, run_id: str) -> None:
    news = anyio.Event()
    stop = store.watch(run_id, lambda: news.set(), closely=False)
    try:
        while (await store.read(run_id)).phase not in ("resting", "ended"):
            await news.wait()
            news = anyio.Event()
    finally:
        stop()
