"""Work that goes on when whoever asked for it stops waiting."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Generic, TypeVar

import anyio

from agentkit_client._run.supervisor import Supervisor
from agentkit_client.errors import RuntimeClosedError

T = TypeVar("T")


class Errand(Generic[T]):
    """Begins at once, in the background. Only closing the runtime cancels it."""

    def __init__(self, supervisor: Supervisor, work: Callable[[], Awaitable[T]]) -> None:
        self._done = anyio.Event()
        self._failure: Exception | None = RuntimeClosedError("the runtime closed during this call")
        supervisor.spawn(partial(self._run, work), for_caller=True)

    async def result(self) -> T:
        await self._done.wait()
        if self._failure:
            raise self._failure
        return self._result

    async def _run(self, work: Callable[[], Awaitable[T]]) -> None:
        try:
            self._result, self._failure = await work(), None
        except Exception as error:
            self._failure = error
        finally:
            self._done.set()
