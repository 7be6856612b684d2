"""The user's view of one run."""

import math
from collections.abc import AsyncGenerator, Awaitable, Callable, Container, Mapping
from functools import partial
from typing import Any, Generic, TypeVar

import anyio

from agentkit_client._run import answers
from agentkit_client._run.answer_text import answer_text
from agentkit_client._run.backend import Run
from agentkit_client._run.deadline import Deadline
from agentkit_client._run.drafts import DraftReader
from agentkit_client.errors import AgentRunError, DefinitionError, UnsupportedError
from agentkit_client.events import DoneEvent, Event, WaitingEvent
from agentkit_client.results import (
    AgentResult,
    Approve,
    Deny,
    OutputT,
    Pause,
    RunStatus,
    Status,
    typed,
)

T = TypeVar("T")

_LAST_LOOK = 0.5  # seconds before a deadline


class AgentHandle(Generic[OutputT]):
    """One run: wait for it, stream it, answer its pauses, steer it.

    Get one from a runtime's `start` or `attach`. A timeout, or cancelling a wait, leaves the run
    as it is.

    Attributes:
        joined: Whether its start found a run with the same `idempotency_key`, and began none.
    """

    def __init__(
        self,
        run: Run,
        output_type: Any = None,
        *,
        retry: Callable[[bool], Awaitable[Run]] | None = None,
        read_private: Callable[[], Awaitable[dict[str, Any]]] | None = None,
        joined: bool = False,
    ) -> None:
        self.joined = joined
        self._read_private = read_private
        self._retry = retry
        self._run = run
        self._feed = run.feed
        self._output_type = output_type
        self._last_shown: str | None = None

    def __repr__(self) -> str:
        return f"AgentHandle(execution_id={self.execution_id!r})"

    @property
    def execution_id(self) -> str:
        """The run's id on the server."""
        return self._feed.execution_id

    async def wait_for_result(
        self, timeout: float | None = None, *, check: bool = True
    ) -> AgentResult[OutputT]:
        """Wait until the run ends, through any pauses that others answer.

        Raises:
            AgentRunError: It failed, was cancelled or timed out, and `check` is true.
            AgentTimeoutError: It has not ended after `timeout` seconds.
        """
        await Deadline(timeout).wait(self._wait_for(lambda: None), self._run)
        return self._result(check)

    async def wait_until_waiting(self, timeout: float | None = None) -> Pause | None:
        """The oldest open pause at any depth, or `None` once the run has ended."""
        return await Deadline(timeout).wait(self._next_pause(), self._run)

    async def pauses(self) -> list[Pause]:
        """The pauses that are open now, at any depth, oldest first."""
        pauses = (await self._run.status()).pauses
        if pauses:
            self._last_shown = pauses[0].id if len(pauses) == 1 else None
        return pauses

    async def private(self) -> dict[str, Any]:
        """What the run was started with as `private`, which tells a service whose run it is."""
        if self._read_private is None:
            raise UnsupportedError("this backend keeps no private data with a run")
        return await self._read_private()

    async def status(self) -> RunStatus:
        """The run's state now."""
        return await self._run.status()

    async def stream(self, *, check: bool = True) -> AsyncGenerator[Event, None]:
        """The run so far, then each event as it happens. It is safe to `break`.

        Ends with one `done` event, or raises as `wait_for_result` does.
        """
        feed, position, failures = self._feed, 0, self._feed.failures
        shown: set[str] = set()
        drafts = DraftReader(feed.drafts)
        self._run.doubt_pauses()
        with self._run.followed(events=True):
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
        yield DoneEvent(execution_id=self.execution_id, result=self._result(check))

    def text(self, *, check: bool = True) -> AsyncGenerator[str, None]:
        """The answer's text, in pieces as it is written, or whole if nothing streams it.

        The pieces always end with the whole answer. Text that turns out not to be the answer,
        such as a remark before a tool call, is followed by a blank line.
        """
        return answer_text(self.stream(check=check), self.execution_id)

    async def approve(
        self, comment: str | None = None, *, pause: Pause | str | None = None, by: str | None = None
    ) -> None:
        """Allow every call of a pause.

        The pause is `pause` (or its id), else the one that this handle last showed, else the
        only open one. A service should pass the id. `by` names the person, for the record.

        Raises:
            NotWaitingError: That very pause is not open, or another answer to it has won.
        """
        await self._answer(pause, partial(answers.verdict, approved=True, reason=comment, by=by))

    async def reject(
        self, reason: str | None = None, *, pause: Pause | str | None = None, by: str | None = None
    ) -> None:
        """Refuse every call of a pause, chosen as for `approve`, and end the agent that asked."""
        await self._answer(pause, partial(answers.verdict, approved=False, reason=reason, by=by))

    async def decide(
        self,
        verdicts: Mapping[str, Approve | Deny],
        *,
        pause: Pause | str | None = None,
        by: str | None = None,
    ) -> None:
        """Give each call of a pause its own verdict, by the call's id. The agent then goes on.

        The pause is chosen as for `approve`.

        Raises:
            DefinitionError: A call has no verdict, an id is unknown, or an edit does not fit its
                tool. Nothing was sent.
            NotWaitingError: That very pause is not open, or another answer to it has won.
            UnsupportedError: The pause is no approval, or its run cannot carry out a verdict.
        """
        await self._answer(pause, partial(answers.verdicts, given=verdicts, by=by))

    async def respond(
        self, data: Mapping[str, Any] | str, *, pause: Pause | str | None = None
    ) -> None:
        """Answer a pause, chosen as for `approve`, with data in its `response_schema`.

        Plain text will do for a question, and a member's name for a selection.
        """
        await self._answer(pause, partial(answers.response, data=data))

    async def signal(self, message: str) -> None:
        """Show `message` to the model from its next turn on, in place of any earlier signal."""
        if not message.strip():
            raise DefinitionError("the signal is blank")
        await self._run.signal(message)

    async def stop(self) -> None:
        """End the run after its current turn. Does nothing to a run that has ended."""
        await self._run.stop()

    async def cancel(self, reason: str | None = None) -> None:
        """End the run now, as `TERMINATED`. Does nothing to a run that has ended."""
        await self._run.cancel(reason)

    async def suspend(self) -> None:
        """Let the steps under way finish, and begin no others until `resume`."""
        await self._run.suspend()

    async def resume(self) -> None:
        """Carry on after `suspend`."""
        await self._run.resume()

    async def retry(self, *, may_repeat: bool = False) -> None:
        """Go on from the step at which the run failed, timed out or was cancelled.

        The steps before it are not repeated. The run keeps its id, and this handle follows it.

        Raises:
            UnsupportedError: The run is still open or has completed, or it is on AgentKit. Or
                the server would start an agent afresh that has called a tool, and `may_repeat`
                is false.
        """
        if self._retry is None:
            raise UnsupportedError("this backend keeps no steps to go on from: start a new run")
        status = (await self._run.status()).status
        if status is Status.COMPLETED or not status.ended:
            raise UnsupportedError(f"run {self.execution_id} is {status}: it has no step to retry")
        self._run = await self._retry(may_repeat)
        self._feed, self._last_shown = self._run.feed, None

    async def _answer(
        self, pause: Pause | str | None, compose: Callable[[Pause], dict[str, Any]]
    ) -> None:
        wanted = self._last_shown if pause is None else getattr(pause, "id", None) or str(pause)
        async with self._feed.answering:
            open_pauses = (await self._run.status()).pauses
            chosen = answers.pick(self.execution_id, open_pauses, wanted and wanted.strip())
            answer = compose(chosen)
            self._last_shown = self._last_shown or chosen.id
            await self._run.answer(chosen, answer)

    async def _next_pause(self, skip: Container[str] = ()) -> Pause | None:
        self._run.doubt_pauses()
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
        with self._run.followed(events=False):
            last_look = anyio.current_effective_deadline() - _LAST_LOOK
            if anyio.current_time() < last_look < math.inf:
                with anyio.CancelScope(deadline=last_look):
                    return await self._watch(find, failures)
                self._run.check_soon()
            return await self._watch(find, failures)

    async def _watch(self, find: Callable[[], T | None], failures: int) -> T | None:
        while (found := find()) is None and self._feed.result is None:
            await self._feed.changed(failures)
        return found

    def _result(self, check: bool) -> AgentResult[OutputT]:
        assert self._feed.result is not None
        result = typed(self._feed.result, self._output_type)
        if check and result.status is not Status.COMPLETED:
            raise AgentRunError(result)
        return result
