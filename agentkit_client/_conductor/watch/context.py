"""What all the watchers of one runtime share."""

import anyio

from agentkit_client._conductor.client import AgentClient
from agentkit_client._conductor.engine_api import EngineApi
from agentkit_client._conductor.limits import Limits, stream_cap
from agentkit_client._conductor.watch.budget import RateBudget
from agentkit_client._conductor.workers.orphans import Orphans
from agentkit_client._run.supervisor import Supervisor


class WatchContext:
    """The connections, the stream slots and the budget for checks."""

    def __init__(
        self,
        client: AgentClient,
        engine: EngineApi,
        supervisor: Supervisor,
        orphans: Orphans,
        limits: Limits,
    ) -> None:
        self.client = client
        self.engine = engine
        self.supervisor = supervisor
        self.orphans = orphans
        self.limits = limits
        self.streams = anyio.Semaphore(stream_cap(limits), fast_acquire=True)
        self.budget = RateBudget(limits.checks_per_second)
