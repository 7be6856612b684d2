"""ADK's confirmations as answers to a Conductor run's pause."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import msgspec

from agentkit_client._run.handle import AgentHandle
from agentkit_client.agentkit._host.replies import RefusalError
from agentkit_client.agentkit._protocol import CallVerdict, Confirmation, FunctionResponse
from agentkit_client.errors import DefinitionError, NotWaitingError, UnsupportedError
from agentkit_client.results import Approve, Deny, Pause

_TAKE_DATA = ("question", "selection")


class Verdict(NamedTuple):
    """A caller's answer for one call. Only an approval's payload is read into `details`."""

    confirmed: bool
    hint: str | None
    payload: Any
    details: CallVerdict

    @property
    def is_rejection(self) -> bool:
        """Such a refusal is for the whole pause, and ends the agent."""
        return not (self.confirmed or self.details.goes_on)


def read_verdict(response: FunctionResponse, pause: Pause) -> Verdict:
    """ADK's web page sends the verdict as JSON text under `response`."""
    data: Any = response.response or {}
    try:
        if data.keys() == {"response"}:
            data = data["response"]
            data = msgspec.json.decode(data) if isinstance(data, str) else data
        given = msgspec.convert(data, Confirmation)
        has_details = pause.kind == "approval" and isinstance(given.payload, dict)
        details = msgspec.convert(given.payload if has_details else {}, CallVerdict)
    except (msgspec.MsgspecError, RecursionError) as error:
        raise RefusalError(400, f"the confirmation is not valid: {error}") from None
    if "confirmed" not in data:
        raise RefusalError(400, "the confirmation needs a boolean 'confirmed'")
    return Verdict(given.confirmed, given.hint or None, given.payload, details)


def leading(verdicts: Mapping[str, Verdict]) -> Verdict:
    """The one that counts where a pause takes a single answer."""
    return max(verdicts.values(), key=lambda each: each.is_rejection)


def is_cancelled_by(pause: Pause, verdicts: Mapping[str, Verdict]) -> bool:
    """Conductor has no way to decline a question, other than ending the run."""
    return pause.kind in _TAKE_DATA and leading(verdicts).is_rejection


async def deliver(handle: AgentHandle[Any], pause: Pause, verdicts: Mapping[str, Verdict]) -> None:
    """`verdicts` are by call id."""
    verdict = leading(verdicts)
    try:
        if is_cancelled_by(pause, verdicts):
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
