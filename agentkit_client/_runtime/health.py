"""What a runtime can say of itself, for readiness probes and operators."""

import anyio
import msgspec

from agentkit_client._runtime.session import Session


class Health(msgspec.Struct, frozen=True, kw_only=True):
    """A runtime at one moment. `msgspec.json.encode` gives the body for a probe.

    Attributes:
        ok: Whether the store answers and takes the worker's polls. A missing worker does not
            count, since taking this process out of service would not bring it.
        problems: Why it is not `ok`, a sentence for each cause.
        runs: How many runs this runtime follows.
        open_pauses: How many pauses those runs have open.
        running_tools: How many of your functions it is running.
        missing_workers: The agents that nobody has served for `Limits.stall_after` seconds, and
            the functions that their workers lack, each with the followed runs that wait for it.
    """

    ok: bool
    problems: list[str]
    runs: int
    open_pauses: int
    running_tools: int
    missing_workers: dict[str, list[str]]


async def check_health(session: Session, timeout: float) -> Health:
    problems = [f"{session.store.address} did not answer within {timeout:g} s"]
    with anyio.move_on_after(timeout):
        problems = await session.store.problems()
    problems += session.web.problems()
    runs, missing = session.runs, session.runs.missing_workers()
    counts = [runs.runs, runs.open_pauses, runs.worker.running_tools]
    if session.server_loop:
        theirs = session.server_loop.health()
        problems, missing = problems + theirs.problems, missing | theirs.missing_workers
        added = theirs.runs, theirs.open_pauses, theirs.running_tools
        counts = [own + more for own, more in zip(counts, added, strict=True)]
    return Health(
        ok=not problems,
        problems=problems,
        runs=counts[0],
        open_pauses=counts[1],
        running_tools=counts[2],
        missing_workers=missing,
    )
