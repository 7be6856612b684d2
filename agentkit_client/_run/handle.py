"""The user's view of one run."""

from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping
from functools import partial
from typing import Any, Generic

from agentkit_client._run import answers
from agentkit_client._run.drafts import answer_text
from agentkit_client._run.feed import Run
from agentkit_client._run.follower import Deadline, Follower
from agentkit_client.errors import DefinitionError, UnsupportedError
from agentkit_client.events import Event
from agentkit_client.results import AgentResult, Approve, Deny, OutputT, Pause, RunStatus, Status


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
        send: Callable[[str, Any, str | None], Awaitable[None]] | None = None,
        delete: Callable[[], Awaitable[None]] | None = None,
        joined: bool = False,
    ) -> None:
        self._send = send
        self._delete = delete
        self.joined = joined
        self._read_private = read_private
        self._retry = retry
        self._follower: Follower[OutputT] = Follower(run, output_type)

    def __repr__(self) -> str:
        return f"AgentHandle(execution_id={self.execution_id!r})"

    @property
    def execution_id(self) -> str:
        """The run's id on the server."""
        return self._run.feed.execution_id

    async def wait_for_result(
        self, timeout: float | None = None, *, check: bool = True
    ) -> AgentResult[OutputT]:
        """Wait until the run ends, through any pauses that others answer.

        Raises:
            AgentRunError: It failed, was cancelled or timed out, and `check` is true.
            AgentTimeoutError: It has not ended after `timeout` seconds.
        """
        await Deadline(timeout).wait(self._follower.until_end(), self._run)
        return self._follower.result(check=check)

    async def wait_until_waiting(self, timeout: float | None = None) -> Pause | None:
        """The oldest open pause at any depth, or `None` once the run has ended."""
        return await Deadline(timeout).wait(self._follower.next_pause(), self._run)

    async def pauses(self) -> list[Pause]:
        """The pauses that are open now, at any depth, oldest first."""
        return (await self.status()).pauses

    async def private(self) -> dict[str, Any]:
        """What the run was started with as `private`, which tells a service whose run it is."""
        if self._read_private is None:
            raise UnsupportedError("this backend keeps no private data with a run")
        return await self._read_private()

    async def status(self) -> RunStatus:
        """The run's state now."""
        return await self._follower.status()

    def stream(self, *, check: bool = True) -> AsyncGenerator[Event, None]:
        """The run so far, then each event as it happens. It is safe to `break`.

        Ends with one `done` event, or raises as `wait_for_result` does.
        """
        return self._follower.events(check=check)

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
        await self._follower.answer(
            pause, partial(answers.verdict, approved=True, reason=comment, by=by)
        )

    async def reject(
        self, reason: str | None = None, *, pause: Pause | str | None = None, by: str | None = None
    ) -> None:
        """Refuse every call of a pause, chosen as for `approve`, and end the agent that asked."""
        await self._follower.answer(
            pause, partial(answers.verdict, approved=False, reason=reason, by=by)
        )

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
        await self._follower.answer(pause, partial(answers.verdicts, given=verdicts, by=by))

    async def respond(
        self, data: Mapping[str, Any] | str, *, pause: Pause | str | None = None
    ) -> None:
        """Answer a pause, chosen as for `approve`, with data in its `response_schema`.

        Plain text will do for a question, and a member's name for a selection.
        """
        await self._follower.answer(pause, partial(answers.response, data=data))

    async def signal(self, message: str) -> None:
        """Show `message` to the model from its next turn on, after any earlier signals."""
        if not message.strip():
            raise DefinitionError("the signal is blank")
        await self._run.signal(message)

    async def send(self, name: str, data: Any = None, *, key: str | None = None) -> None:
        """Give JSON data to the tool that waits for `name`, now or later.

        Of all the messages that are sent with one `key`, only the first arrives.

        Raises:
            UnsupportedError: The run has ended, or it does not run in a worker.
        """
        if self._send is None:
            raise UnsupportedError("only a run in a worker has tools that can wait for a message")
        await self._send(name, data, key)

    async def delete(self) -> None:
        """Remove all that is stored of the run. It can be repeated if it is cut short.

        Raises:
            UnsupportedError: The run is still open, so cancel it first. Or it is on AgentKit.
        """
        if self._delete is None:
            raise UnsupportedError("this backend keeps no runs to delete")
        await self._delete()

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
            UnsupportedError: The run is still open or has completed, would only fail again, or is
                on AgentKit. Or the server's own loop would start an agent afresh that has called a
                tool, and `may_repeat` is false.
        """
        if self._retry is None:
            raise UnsupportedError("this backend keeps no steps to go on from: start a new run")
        status = (await self._run.status()).status
        if status is Status.COMPLETED or not status.ended:
            raise UnsupportedError(f"run {self.execution_id} is {status}: it has no step to retry")
        self._follower = Follower(await self._retry(may_repeat), self._follower.output_type)

    @property
    def _run(self) -> Run:
        return self._follower.run


def deletable(
    handle: AgentHandle[OutputT], delete: Callable[[], Awaitable[None]]
) -> AgentHandle[OutputT]:
    """A store can delete a run whichever loop runs it."""
    handle._delete = delete
    return handle


def follower_of(handle: AgentHandle[OutputT]) -> Follower[OutputT]:
    """For the functions of this package that see a run through on the user's behalf."""
    return handle._follower
