"""Waiting on a run's feed, for one handle, and giving up at a deadline."""

import math
from collections.abc import AsyncGenerator, Awaitable, Callable, Container, Coroutine
from typing import Any, Generic, TypeVar

import anyio

from agentkit_client._run import answers
from agentkit_client._run.drafts import DraftReader
from agentkit_client._run.feed import Run
from agentkit_client.errors import AgentRunError, AgentTimeoutError
from agentkit_client.events import DoneEvent, Event, WaitingEvent
from agentkit_client.results import AgentResult, OutputT, Pause, RunStatus, Status, typed

T = TypeVar("T")

_LAST_LOOK = 0.5  # seconds before a deadline


class Follower(Generic[OutputT]):
    """Remembers which pause it last showed, since an answer that names none is for that one."""

    def __init__(self, run: Run, output_type: Any) -> None:
        self.run = run
        self.output_type = output_type
        self._feed = run.feed
        self._last_shown: str | None = None

    async def status(self) -> RunStatus:
        status = await self.run.status()
        if status.pauses:
            self._last_shown = status.pauses[0].id if len(status.pauses) == 1 else None
        return status

    def until_end(self) -> Coroutine[Any, Any, None]:
        """With no frame or function of its own, since one process may hold 100,000 such waits."""
        return self._wait_for(_nothing)

    async def events(self, *, check: bool) -> AsyncGenerator[Event, None]:
        feed, position, failures = self._feed, 0, self._feed.failures
        shown: set[str] = set()
        drafts = DraftReader(feed.drafts)
        self.run.doubt_pauses()
        with self.run.followed(events=True):
            while True:
                for delta in drafts.read(position):
                    yield delta
                if entry := feed.read(position):
                    event, position = entry
                    yield event
                elif pause := self._show_pause(skip=shown):
                    shown.add(pause.id)
                    yield WaitingEvent(
                        execution_id=pause.execution_id, agent_name=pause.agent_name, pause=pause
                    )
                elif drafts.is_behind:
                    continue
                elif feed.result is None:
                    await feed.changed(failures)
                else:
                    break
        yield DoneEvent(execution_id=self._feed.execution_id, result=self.result(check=check))

    async def answer(
        self, pause: Pause | str | None, compose: Callable[[Pause], dict[str, Any]]
    ) -> None:
        wanted = self._last_shown if pause is None else getattr(pause, "id", None) or str(pause)
        async with self._feed.answering:
            open_pauses = (await self.run.status()).pauses
            chosen = answers.pick(self._feed.execution_id, open_pauses, wanted and wanted.strip())
            answer = compose(chosen)
            self._last_shown = self._last_shown or chosen.id
            await self.run.answer(chosen, answer)

    async def next_pause(self, skip: Container[str] = ()) -> Pause | None:
        self.run.doubt_pauses()
        return await self._wait_for(lambda: self._show_pause(skip))

    def _show_pause(self, skip: Container[str]) -> Pause | None:
        for pause in self._feed.pauses:
            if pause.id not in skip:
                self._last_shown = pause.id
                return pause
        return None

    async def _wait_for(self, find: Callable[[], T | None]) -> T | None:
        """What `find` finds, or `None` at the end of the run."""
        failures = self._feed.failures
        with self.run.followed(events=False):
            last_look = anyio.current_effective_deadline() - _LAST_LOOK
            if anyio.current_time() < last_look < math.inf:
                with anyio.CancelScope(deadline=last_look):
                    return await self._watch(find, failures)
                self.run.check_soon()
            return await self._watch(find, failures)

    async def _watch(self, find: Callable[[], T | None], failures: int) -> T | None:
        while (found := find()) is None and self._feed.result is None:
            await self._feed.changed(failures)
        return found

    def result(self, *, check: bool) -> AgentResult[OutputT]:
        assert self._feed.result is not None
        result = typed(self._feed.result, self.output_type)
        if check and result.status is not Status.COMPLETED:
            raise AgentRunError(result)
        return result


class Deadline:
    """One time limit over several steps, such as a start and then its result.

    It is in real time, whatever the network is doing.
    """

    def __init__(self, timeout: float | None) -> None:
        self._timeout = timeout
        self._at = None if timeout is None else anyio.current_time() + timeout

    def wait(self, step: Awaitable[T], run: Run | None = None) -> Awaitable[T]:
        """Await `step`, or raise `AgentTimeoutError` with what is known of `run`."""
        return step if self._at is None else self._wait_until(self._at, step, run)

    async def _wait_until(self, deadline: float, step: Awaitable[T], run: Run | None) -> T:
        with anyio.CancelScope(deadline=deadline):
            return await step
        if run is None:
            raise AgentTimeoutError(
                f"the start was not confirmed within {self._timeout:g} s; a run may have begun",
                execution_id=None,
            )
        execution_id = run.feed.execution_id
        holdup = run.holdup()
        if run.feed.pauses:
            holdup = f"it is paused for {run.feed.pauses[0].kind}"
        raise AgentTimeoutError(
            f"gave up on run {execution_id} after {self._timeout:g} s: {holdup or 'it goes on'}",
            execution_id=execution_id,
        )


def _nothing() -> None:
    return None
