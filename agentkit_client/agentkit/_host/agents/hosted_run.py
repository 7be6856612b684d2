"""One run of an `Agent`, over the turns that it takes a session to see it through."""

import contextlib
from collections.abc import AsyncGenerator
from typing import Any

from agentkit_client._run.handle import AgentHandle
from agentkit_client.agentkit._host.agents.translator import RunTranslator
from agentkit_client.agentkit._host.agents.verdicts import (
    Verdict,
    deliver,
    is_cancelled_by,
    read_verdict,
)
from agentkit_client.agentkit._host.replies import RefusalError
from agentkit_client.agentkit._protocol import CONFIRMATION, FunctionResponse
from agentkit_client.events import DoneEvent, WaitingEvent
from agentkit_client.results import Pause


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
        self.turns = 0
        self._translator = RunTranslator(agent_name, handle.execution_id)
        self._verdicts: dict[str, Verdict] = {}
        self._unsent: list[bytes] = []

    def waits_for(self, response: FunctionResponse) -> bool:
        is_open = self.pause is not None and response.id in self._translator.asked
        return is_open and response.name == CONFIRMATION and response.id not in self._verdicts

    async def answer(self, responses: list[FunctionResponse]) -> bool:
        """Whether that settled the pause, which takes a rejection or a verdict for each call."""
        assert self.pause is not None
        pause, asked = self.pause, self._translator.asked
        verdicts = self._verdicts | {str(each.id): read_verdict(each, pause) for each in responses}
        if len(verdicts) < len(asked) and not any(each.is_rejection for each in verdicts.values()):
            self._verdicts = verdicts
            return False
        self.pause = None  # at once, so that a double click finds none
        by_call = {str(asked[key].id): verdict for key, verdict in verdicts.items()}
        try:
            await deliver(self.handle, pause, by_call)
        except Exception as error:
            self.pause = pause  # a further try is safe: the handle checks that it is still open
            if isinstance(error, RefusalError):  # an earlier message's verdict may be at fault
                self._verdicts = {}
            raise
        self._verdicts = {}
        self.ended = is_cancelled_by(pause, by_call)
        self._unsent += self._translator.translate_verdicts(pause, by_call)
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
                    self.ended = True
                if isinstance(event, WaitingEvent):
                    self.pause = event.pause
                for encoded in list(self._translator.translate(event)):
                    yield encoded
                if isinstance(event, WaitingEvent):
                    return
