"""What a runtime can say of itself, for readiness probes and operators."""

import anyio
import msgspec

from agentkit_client._conductor.engine_api import EngineApi
from agentkit_client._server_loop.loop import Counts
from agentkit_client.errors import AgentAPIError, AgentError


class Health(msgspec.Struct, frozen=True, kw_only=True):
    """A runtime at one moment. `msgspec.json.encode` gives the body for a probe.

    Attributes:
        ok: Whether the server answers and takes the workers' polls. A missing worker does not
            count, since taking this process out of service would not bring it.
        problems: Why it is not `ok`, a sentence for each cause.
        runs: How many runs this runtime follows.
        open_pauses: How many pauses those runs have open.
        running_tools: How many calls it holds.
        missing_workers: The workers whose calls nobody has taken for `Limits.stall_after`
            seconds, each with the ids of the followed runs that wait for it.
    """

    ok: bool
    problems: list[str]
    runs: int
    open_pauses: int
    running_tools: int
    missing_workers: dict[str, list[str]]


async def check_health(engine: EngineApi, counts: Counts, timeout: float) -> Health:
    if trouble := await _server_trouble(engine, timeout):
        counts.problems.insert(0, trouble)
    return Health(ok=not counts.problems, **counts._asdict())


async def _server_trouble(engine: EngineApi, timeout: float) -> str | None:
    """Counting an empty queue is the cheapest request that reaches the server's database."""
    with anyio.move_on_after(timeout):
        try:
            await engine.queue_sizes(["agentkit_client_health"])
        except AgentError as error:
            # Credentials that are good for agents need not be good for this route.
            if not (isinstance(error, AgentAPIError) and error.status == 403):
                return str(error)
        return engine.outages.ongoing()
    return f"{engine.transport.url} did not answer within {timeout:g} s"
