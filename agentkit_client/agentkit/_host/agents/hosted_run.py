"""One Conductor run, over the turns that it takes a session to see it through."""

import contextlib
from collections.abc import AsyncGenerator
from typing import Any

import msgspec

from agentkit_client._run.handle import AgentHandle
from agentkit_client.agentkit._host.agents.translator import RunTranslator
from agentkit_client.agentkit._host.replies import RefusalError
from agentkit_client.agentkit._protocol import CONFIRMATION, Confirmation, FunctionResponse
from agentkit_client.errors import DefinitionError, NotWaitingError
from agentkit_client.events import DoneEvent, WaitingEvent
from agentkit_client.results import AgentResult, Pause


class HostedRun:
    """A turn follows it to its next pause or its end.

    Attributes:
        pause: What it waits for, once a caller has been told.
        turns: How many follow it or answer it now. With none and no pause, it has no caller.
    """

    def __init__(self, agent_name: str, handle: AgentHandle[Any]) -> None:
        self.handle = handle
        self.pause: Pause | None = None
        self.ended = False
        self.result: AgentResult[Any] | None = None
        self.turns = 0
        self._translator = RunTranslator(agent_name, handle.execution_id)
        self._verdicts: dict[str, Confirmation] = {}
        self._unsent: list[bytes] = []

    def waits_for(self, response: FunctionResponse) -> bool:
        is_open = self.pause is not None and response.id in self._translator.asked
        return is_open and response.name == CONFIRMATION and response.id not in self._verdicts

    async def answer(self, responses: list[FunctionResponse]) -> bool:
        """Whether that settled the pause, which takes one no or a yes for each of its calls."""
        assert self.pause is not None
        verdicts = self._verdicts | {str(each.id): _verdict(each) for each in responses}
        verdict = min(verdicts.values(), key=lambda each: each.confirmed)
        if verdict.confirmed and len(verdicts) < len(self._translator.asked):
            self._verdicts = verdicts
            return False
        pause, self.pause = self.pause, None  # at once, so that a double click finds none
        try:
            await self._send(pause, verdict)
        except Exception:
            self.pause = pause  # a further try is safe: the handle checks that it is still open
            raise
        self._verdicts = {}
        self._unsent += self._translator.translate_verdict(pause, verdict)
        return True

    async def events(self, *, follow: bool) -> AsyncGenerator[bytes, None]:
        if not follow:
            return
        while self._unsent:
            yield self._unsent.pop(0)
        if self.ended:
            return
        self._translator.rewind()
        async with contextlib.aclosing(self.handle.stream()) as events:
            async for event in events:
                if isinstance(event, DoneEvent):
                    self.ended, self.result = True, event.result
                if isinstance(event, WaitingEvent):
                    self.pause = event.pause
                for encoded in list(self._translator.translate(event)):
                    yield encoded
                if isinstance(event, WaitingEvent):
                    return

    async def _send(self, pause: Pause, verdict: Confirmation) -> None:
        takes_data = pause.kind in ("question", "selection")
        try:
            if not takes_data and not verdict.confirmed:
                await self.handle.reject(verdict.hint or None, pause=pause)
            elif pause.kind == "review" and isinstance(verdict.payload, dict):
                await self.handle.respond({**verdict.payload, "approved": True}, pause=pause)
            elif not takes_data:
                await self.handle.approve(verdict.hint or None, pause=pause)
            elif verdict.confirmed:
                await self.handle.respond(verdict.payload, pause=pause)
            else:
                await self.handle.cancel(f"the caller declined a {pause.kind}")
                self.ended = True
        except NotWaitingError:
            raise RefusalError(400, "the run is no longer waiting for this answer") from None
        except DefinitionError as error:
            raise RefusalError(
                400, f"the payload does not answer a {pause.kind}: {error}"
            ) from None


def _verdict(response: FunctionResponse) -> Confirmation:
    """ADK's web page sends the verdict as JSON text under `response`."""
    data: Any = response.response or {}
    try:
        if data.keys() == {"response"}:
            data = data["response"]
            data = msgspec.json.decode(data) if isinstance(data, str) else data
        verdict = msgspec.convert(data, Confirmation)
    except msgspec.MsgspecError as error:
        raise RefusalError(400, f"the confirmation is not valid: {error}") from None
    if "confirmed" not in data:
        raise RefusalError(400, "the confirmation needs a boolean 'confirmed'")
    return verdict
