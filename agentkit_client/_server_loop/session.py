"""All that a runtime holds between entering and leaving its `async with`."""

from weakref import WeakValueDictionary

import anyio

from agentkit_client._conductor.client import AgentClient
from agentkit_client._run.limits import Limits
from agentkit_client._run.supervisor import Supervisor
from agentkit_client._runtime.health import Health, check_health
from agentkit_client._server_loop.compiler.profile import ServerProfile
from agentkit_client._server_loop.loop import ServerLoop
from agentkit_client.errors import RuntimeClosedError


class Session(ServerLoop):
    """A `ServerLoop` with a supervisor of its own."""

    def __init__(
        self,
        client: AgentClient,
        limits: Limits,
        shutdown_grace: float,
        relay: object,
        deps: object,
        profile: ServerProfile | None,
    ) -> None:
        supervisor = Supervisor(on_crash=self.fail, wind_down=self._close, clean_up=client.aclose)
        super().__init__(client, supervisor, limits, deps=deps, profile=profile)
        self.supervisor = supervisor
        self.turn_locks: WeakValueDictionary[tuple[str, str], anyio.Lock] = WeakValueDictionary()
        self._shutdown_grace = shutdown_grace

    async def open(self) -> None:
        await self.supervisor.open()

    async def check_health(self, timeout: float) -> Health:
        return await check_health(self._engine, self.health(), timeout)

    async def _close(self) -> None:
        self.supervisor.grace.deadline = anyio.current_time() + self._shutdown_grace
        self.fail(RuntimeClosedError("the runtime was closed; its runs go on"))
        await self.wind_down(self.supervisor.grace)
