"""Many prompts through one agent: the core of `map`."""

from collections.abc import AsyncGenerator, AsyncIterable, Awaitable, Callable, Iterable
from contextlib import aclosing
from dataclasses import KW_ONLY, dataclass
from typing import Any, TypeAlias

import anyio

from agentkit_client._run.driving import OnPause, run_to_end
from agentkit_client._run.handle import AgentHandle
from agentkit_client._run.supervisor import Supervisor, as_exception
from agentkit_client.errors import AgentRunError, DefinitionError, RuntimeClosedError
from agentkit_client.results import Outcome

Prompts: TypeAlias = Iterable[str] | AsyncIterable[str]

_LOOKAHEAD = 8  # in order, one slow run holds back at most this many rounds of finished ones


@dataclass(eq=False, repr=False)
class Batch:
    """Runs prompts in the background, so that its generator only ever receives."""

    start: Callable[[int, str], Awaitable[AgentHandle[Any]]]
    prompts: Prompts
    _: KW_ONLY
    concurrency: int
    ordered: bool
    timeout: float | None
    on_pause: OnPause | None

    def __post_init__(self) -> None:
        if isinstance(self.prompts, str):
            raise DefinitionError("map takes many prompts, not one string")
        if self.concurrency < 1:
            raise DefinitionError("concurrency must be at least 1")
        self._running = anyio.Semaphore(self.concurrency)
        self._undelivered = anyio.Semaphore(self.concurrency * (_LOOKAHEAD if self.ordered else 1))
        self._finished: dict[int, Outcome[Any]] = {}
        self._news = anyio.Event()
        self._scope = anyio.CancelScope()
        self._over = False
        self._failure: Exception | None = None

    async def outcomes(self, supervisor: Supervisor) -> AsyncGenerator[Outcome[Any], None]:
        supervisor.spawn(self._run_all, for_caller=True)
        delivered = 0
        try:
            while self._finished or not self._over:
                in_turn = self.ordered and not self._over
                index = delivered if in_turn else min(self._finished, default=-1)
                if outcome := self._finished.pop(index, None):
                    yield outcome
                    delivered += 1
                    self._undelivered.release()
                else:
                    self._news = anyio.Event()
                    await self._news.wait()
        finally:
            self._scope.cancel()
        if self._failure:
            raise self._failure

    async def _run_all(self) -> None:
        self._failure = RuntimeClosedError("the runtime closed before the map had ended")
        try:
            with self._scope:
                async with anyio.create_task_group() as group:
                    failure = await self._launch(group.start_soon)
                self._failure = failure
        finally:
            self._over = True
            self._news.set()

    async def _launch(self, start_soon: Callable[..., object]) -> Exception | None:
        """A failure of the prompts' source is returned, to be raised after the runs under way."""
        index = 0
        try:
            async with aclosing(_each(self.prompts)) as prompts:
                while True:
                    await self._undelivered.acquire()
                    await self._running.acquire()
                    start_soon(self._run_one, index, await anext(prompts))
                    index += 1
        except StopAsyncIteration:
            return None
        except BaseException as error:
            return await as_exception(error)

    async def _run_one(self, index: int, prompt: str) -> None:
        execution_id = result = error = None

        async def start() -> AgentHandle[Any]:
            nonlocal execution_id
            handle = await self.start(index, prompt)
            execution_id = handle.execution_id
            return handle

        try:
            result = await run_to_end(
                start, timeout=self.timeout, check=True, on_pause=self.on_pause
            )
        except BaseException as failure:
            error = await as_exception(failure)
            result = failure.result if isinstance(failure, AgentRunError) else None
        self._finished[index] = Outcome(
            index=index, prompt=prompt, execution_id=execution_id, result=result, error=error
        )
        self._running.release()
        self._news.set()


async def _each(prompts: Prompts) -> AsyncGenerator[str, None]:
    if isinstance(prompts, AsyncIterable):
        async for prompt in prompts:
            yield prompt
    else:
        for prompt in prompts:
            yield prompt
