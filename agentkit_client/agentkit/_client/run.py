"""One run on an AgentKit runtime: a prompt's reply, and then one reply for each answered pause."""

import contextlib
import logging
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NoReturn

import anyio

from agentkit_client._run.feed import Feed
from agentkit_client._run.supervisor import Supervisor
from agentkit_client._transport.http import Request
from agentkit_client.agentkit._client.arguments import SessionKey
from agentkit_client.agentkit._client.confirmations import (
    OpenConfirmation,
    as_decisions,
    as_pause,
    as_verdicts,
    next_to_answer,
)
from agentkit_client.agentkit._client.replies import NO_REASON, RunFailedError, read_reply
from agentkit_client.agentkit._client.routes import Routes, nothing_ran
from agentkit_client.agentkit._client.transcript import Transcript
from agentkit_client.agentkit._protocol import AdkEvent
from agentkit_client.errors import AgentAPIError, AgentError, NotWaitingError, UnsupportedError
from agentkit_client.events import DecisionEvent
from agentkit_client.results import Decision, Pause, RunStatus, Status

logger = logging.getLogger("agentkit_client")


@dataclass
class _Delivery:
    """An answer on its way to the server."""

    asked: list[OpenConfirmation]
    answer: dict[str, Any]
    settled: anyio.Event = field(default_factory=anyio.Event)
    refusal: AgentError | None = None


class AgentKitRun:
    """Reads each reply to its end in the background, since the run lives only that long."""

    def __init__(
        self,
        execution_id: str,
        prompt: str,
        session_key: SessionKey,
        routes: Routes,
        supervisor: Supervisor,
    ) -> None:
        self.feed = Feed(execution_id)
        self._prompt = prompt
        self._session_key = session_key
        self._routes = routes
        self._supervisor = supervisor
        self._transcript = Transcript(execution_id)
        self._returned: Any = None  # by a basic runtime
        self._connection = anyio.CancelScope()
        self._followers = 0
        self._error: AgentError | None = None
        self._decisions: list[Decision] = []

    def begin(self, request: Request) -> None:
        self._supervisor.spawn(partial(self._exchange, request, None), for_caller=True)

    def fail(self, error: AgentError) -> None:
        """The outcome will never be known: raise `error` in all who wait, now or later."""
        if not self._is_over:
            self._error = error
            self.feed.set_pauses(())
            self.feed.fail(error, for_good=True)
            self._connection.cancel()

    @contextlib.contextmanager
    def followed(self, *, events: bool) -> Iterator[None]:
        self._followers += 1
        try:
            yield
        finally:
            self._followers -= 1

    def doubt_pauses(self) -> None:
        """Only this handle knows of the run."""

    def check_soon(self) -> None:
        """There is nowhere to look but the connection."""

    def holdup(self) -> str | None:
        return None

    async def status(self) -> RunStatus:
        await anyio.lowlevel.checkpoint()  # a loop that polls this must let the reader run
        if self._error:
            raise self._error.with_traceback(None)
        result = self.feed.result
        return RunStatus(
            execution_id=self.feed.execution_id,
            status=result.status if result else Status.RUNNING,
            pauses=list(self.feed.pauses),
            reason=result.reason if result else None,
        )

    async def answer(self, pause: Pause, answer: dict[str, Any]) -> None:
        asked = next_to_answer(self._transcript.calls.asked)
        verdicts = as_verdicts(asked, answer)
        request = await self._routes.run_request(self._session_key, verdicts)
        delivery = _Delivery(asked, answer)
        self._supervisor.spawn(partial(self._exchange, request, delivery), for_caller=True)
        self.feed.set_pauses(())
        await delivery.settled.wait()
        if error := delivery.refusal or self._error:
            raise error

    async def cancel(self, reason: str | None) -> None:
        self._finish(Status.TERMINATED, reason)
        self._connection.cancel()

    async def signal(self, message: str) -> None:
        _unsupported("signal")

    async def stop(self) -> None:
        _unsupported("stop")

    async def suspend(self) -> None:
        _unsupported("suspend")

    async def resume(self) -> None:
        _unsupported("resume")

    @property
    def _is_over(self) -> bool:
        return self.feed.result is not None or self._error is not None

    async def _exchange(self, request: Request, delivery: _Delivery | None) -> None:
        try:
            with anyio.CancelScope() as self._connection:
                if not self._is_over:
                    await self._send_and_read(request, delivery)
        except RunFailedError as error:
            self._finish(Status.FAILED, str(error) or self._transcript.failure or NO_REASON)
        except AgentError as error:
            if isinstance(error, AgentAPIError) and error.status == 500:
                self._finish(Status.FAILED, str(error))  # the agent raised before any stream began
            elif delivery and not delivery.settled.is_set() and _was_refused(error):
                delivery.refusal = _as_on_conductor(error)
                self._show_pause()
            else:
                if not self._followers:
                    logger.warning("run %s: %s", self.feed.execution_id, error)
                self.fail(error)
        finally:
            if delivery:
                delivery.settled.set()

    async def _send_and_read(self, request: Request, delivery: _Delivery | None) -> None:
        with await self._routes.begin(request) as reply:
            if delivery:
                self._on_delivered(delivery)
            self._returned = await read_reply(reply, request.path, self._on_event)
        if failure := self._transcript.failure:
            self._finish(Status.FAILED, failure)
        elif not self._transcript.calls.asked:
            self._finish(Status.COMPLETED, None)
        else:
            try:
                await self._routes.app()
            except UnsupportedError as error:  # a pause that nobody can answer would never end
                self._finish(Status.COMPLETED, f"a tool needs confirmation, but {error}")
            else:
                self._show_pause()

    def _on_event(self, event: AdkEvent, size: int) -> None:
        for each in self._transcript.add(event):
            self.feed.publish(each, size)

    def _on_delivered(self, delivery: _Delivery) -> None:
        calls = self._transcript.calls
        calls.asked = [each for each in calls.asked if each not in delivery.asked]
        for decision in as_decisions(delivery.asked, delivery.answer):
            self._decisions.append(decision)
            if decision.tool_call and decision.edited_args is not None:
                calls.on_edit(decision.tool_call.id, decision.edited_args)
            where = {"execution_id": self.feed.execution_id, "agent_name": decision.agent_name}
            self.feed.publish(DecisionEvent(decision=decision, **where))
        delivery.settled.set()

    def _show_pause(self) -> None:
        asked = next_to_answer(self._transcript.calls.asked)
        self.feed.set_pauses([as_pause(self.feed.execution_id, asked)])

    def _finish(self, status: Status, reason: str | None) -> None:
        if self._is_over:
            return
        rejections = [each.comment for each in self._decisions if each.verdict == "rejected"]
        reason = reason or next(filter(None, rejections), None)
        result = self._transcript.result(self._prompt, status, reason)
        result.rejected, result.decisions = bool(rejections), self._decisions
        if self._returned is not None:
            result.raw_output = self._returned
        self.feed.finish(result)


def _was_refused(error: AgentError) -> bool:
    """Whether the server certainly did not act on an answer, so that its pause is still open."""
    return nothing_ran(error) or (isinstance(error, AgentAPIError) and 400 <= error.status < 500)


def _as_on_conductor(error: AgentError) -> AgentError:
    """Our host's refusal of an answer, as the error that its own handle got."""
    kinds = {"NotWaiting": NotWaitingError, "Unsupported": UnsupportedError}
    kind = kinds.get(error.code or "") if isinstance(error, AgentAPIError) else None
    return kind(str(error)) if kind else error


def _unsupported(method: str) -> NoReturn:
    raise UnsupportedError(f"an AgentKit runtime has no {method}(); cancel() ends a run")
