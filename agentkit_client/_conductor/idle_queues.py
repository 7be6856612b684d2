"""Asking about many idle queues in one request, in place of a poll for each."""

import logging
from collections.abc import Callable

import anyio

from agentkit_client._conductor.engine_api import EngineApi, name_batches
from agentkit_client._run.supervisor import Supervisor
from agentkit_client._transport import retry
from agentkit_client.errors import AgentError

logger = logging.getLogger("agentkit_client.workers")

_ROUND = 0.1  # over all the queues, while a run that is followed here may call a tool
_IDLE_SKIPS = 4  # rounds that are left out otherwise
_BETWEEN_REQUESTS = 0.07  # so that a round over very many queues takes longer instead
_SPOT_CHECK = 1.0


class IdleQueues:
    """Holds back the polls of empty queues until the server counts a task in them.

    Attributes:
        is_available: False once the server has refused to count.
    """

    def __init__(
        self, engine: EngineApi, supervisor: Supervisor, expects_calls: Callable[[], bool]
    ) -> None:
        self.is_available = True
        self._engine = engine
        self._supervisor = supervisor
        self._expects_calls = expects_calls
        self._waiting: dict[str, anyio.Event] = {}
        self._is_running = False
        self._failures = 0

    async def wait_for_task(self, queue: str) -> None:
        if not self._is_running:
            self._supervisor.spawn(self._run)
            self._is_running = True
        woken = self._waiting[queue] = anyio.Event()
        try:
            await woken.wait()
        finally:
            self._waiting.pop(queue, None)

    def wake(self, queue: str) -> None:
        if woken := self._waiting.get(queue):
            woken.set()

    def wake_all(self) -> None:
        for woken in self._waiting.values():
            woken.set()

    async def _run(self) -> None:
        spot_checked = anyio.current_time()
        while self._waiting:
            began = anyio.current_time()
            for batch in name_batches(list(self._waiting)):
                next_request = anyio.current_time() + _BETWEEN_REQUESTS
                await self._count(batch)
                await anyio.sleep_until(next_request)
            await anyio.sleep_until(began + _ROUND)
            for _ in range(_IDLE_SKIPS):
                if not self._expects_calls():
                    await anyio.sleep(_ROUND)
            if self._waiting and began > spot_checked + _SPOT_CHECK:
                # One real poll, in turns, shows a refusal, or a count that is wrong.
                self.wake(next(iter(self._waiting)))
                spot_checked = began
        self._is_running = False

    async def _count(self, batch: list[str]) -> None:
        try:
            sizes = await self._engine.queue_sizes(batch)
        except AgentError as error:
            logger.debug("cannot count the tasks in idle queues: %s", error)
            if retry.if_transient(error):
                self._engine.outages.on_failure("poll for tool calls", error)
                self._failures += 1
                await anyio.sleep(retry.backoff(self._failures, error, ceiling=2.0))
            else:
                self.is_available = False
                self.wake_all()
            return
        self._engine.outages.on_success("poll for tool calls")
        self._failures = 0
        for queue in batch:
            if sizes.get(queue) != 0:
                self.wake(queue)
