"""One run of an `Agent`, over the turns that it takes a session to see it through."""

import contextlib
from collections.abc import AsyncGenerator, Mapping
from typing import Any

from agentkit_client._run.handle import AgentHandle
from agentkit_client.agentkit._host.agents.translator import (
    RunTranslator,
    Verdict,
    leading,
    read_verdict,
)
from agentkit_client.agentkit._host.replies import RefusalError
from agentkit_client.agentkit._protocol import CONFIRMATION, FunctionResponse
from agentkit_client.errors import DefinitionError, NotWaitingError, UnsupportedError
from agentkit_client.events import DoneEvent, WaitingEvent
from agentkit_client.results import Approve, Deny, Pause

_TAKE_DATA = ("question", "selection")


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
            await _deliver(self.handle, pause, by_call)
        except Exception as error:
            self.pause = pause  # a further try is safe: the handle checks that it is still open
            if isinstance(error, RefusalError):  # an earlier message's verdict may be at fault
                self._verdicts = {}
            raise
        self._verdicts = {}
        self.ended = _is_cancelled_by(pause, by_call)
        self._unsent += self._translator.translate_verdicts(pause, by_call)
        return True

    async def events(self, *, follow: bool = True) -> AsyncGenerator[bytes, None]:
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


def _is_cancelled_by(pause: Pause, verdicts: Mapping[str, Verdict]) -> bool:
    """Conductor has no way to decline a question, other than ending the run."""
    return pause.kind in _TAKE_DATA and leading(verdicts).is_rejection


async def _deliver(handle: AgentHandle[Any], pause: Pause, verdicts: Mapping[str, Verdict]) -> None:
    """`verdicts` are by call id."""
    verdict = leading(verdicts)
    try:
        if _is_cancelled_by(pause, verdicts):
            await handle.cancel(f"the caller declined a {pause.kind}")
        elif pause.kind in _TAKE_DATA:
            await handle.respond(verdict.payload, pause=pause)
        elif verdict.is_rejection:
            await handle.reject(verdict.hint, pause=pause, by=verdict.details.by)
        elif pause.kind == "approval" and pause.tool_calls:
            await _decide(handle, pause, verdicts)
        elif pause.kind == "review" and isinstance(verdict.payload, dict):
            await handle.respond({**verdict.payload, "approved": True}, pause=pause)
        elif verdict.confirmed:
            await handle.approve(verdict.hint, pause=pause, by=verdict.details.by)
        else:
            raise UnsupportedError("it names no call, so it can only be approved or rejected")
    except NotWaitingError:
        message = "the run is no longer waiting for this answer"
        raise RefusalError(400, message, "NotWaiting") from None
    except (DefinitionError, UnsupportedError) as error:
        kind = "Unsupported" if isinstance(error, UnsupportedError) else None
        raise RefusalError(400, f"that does not answer the {pause.kind}: {error}", kind) from None


async def _decide(handle: AgentHandle[Any], pause: Pause, verdicts: Mapping[str, Verdict]) -> None:
    given = {
        call_id: Approve(each.hint, each.details.args) if each.confirmed else Deny(each.hint)
        for call_id, each in verdicts.items()
    }
    names = dict.fromkeys(each.details.by for each in verdicts.values() if each.details.by)
    await handle.decide(given, pause=pause, by=", ".join(names))
