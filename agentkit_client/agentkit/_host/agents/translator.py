"""Translates an `Agent`'s run into ADK events, and reads a caller's verdicts. No I/O."""

import uuid
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import msgspec

from agentkit_client.agentkit._host.agents.base import EventWriter
from agentkit_client.agentkit._host.replies import RefusalError
from agentkit_client.agentkit._protocol import (
    CONFIRMATION,
    Actions,
    CallVerdict,
    ConductorApproval,
    Confirmation,
    ConfirmationRequest,
    Draft,
    FunctionCall,
    FunctionResponse,
    Metadata,
    Part,
    Usage,
)
from agentkit_client.events import (
    DeltaEvent,
    DoneEvent,
    Event,
    HandoffEvent,
    ToolCallEvent,
    ToolResultEvent,
    WaitingEvent,
)
from agentkit_client.results import AgentResult, Pause, ToolCall

_FINISH_REASONS = {"LENGTH": "MAX_TOKENS", "MAX_TOKENS": "MAX_TOKENS", "CONTENT_FILTER": "SAFETY"}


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


class RunTranslator:
    """Each event once, although every stream of a run begins with the run so far.

    Attributes:
        asked: The calls of the pause that was translated last, by the id of their confirmation.
    """

    def __init__(self, agent_name: str, execution_id: str) -> None:
        self.asked: dict[str, FunctionCall] = {}
        self._root = EventWriter(agent_name, execution_id)
        self._drafts = _DraftTranslator(self._root)
        self._earlier_streams: Counter[tuple[str, str]] = Counter()
        self._this_stream: Counter[tuple[str, str]] = Counter()
        self._announced: set[str | None] = set()
        self._refused: set[str | None] = set()
        # In a review or Conductor's stock approval, a call gets its real id only once it runs.
        self._approved: list[FunctionCall] = []
        self._early_ids: dict[str, str | None] = {}

    def rewind(self) -> None:
        """A new stream begins."""
        self._earlier_streams |= self._this_stream
        self._this_stream.clear()
        self._drafts.rewind()

    def translate(self, event: Event) -> Iterator[bytes]:
        writer = self._writer(event.agent_name)
        match event:
            case DeltaEvent():
                yield from self._drafts.translate(event, writer)
            case ToolCallEvent() if self._is_new(event.type, event.call_id or event.name):
                yield from self._call(writer, event)
            case ToolResultEvent() if self._is_new(event.type, event.call_id or event.name):
                call_id = self._early_ids.get(event.call_id, event.call_id)
                if call_id not in self._refused:
                    yield writer.event(_response(event.name, _outcome(event), call_id))
            case HandoffEvent() if self._is_new(event.type, event.execution_id):
                yield writer.event(actions=Actions(transfer_to_agent=event.target))
            case WaitingEvent():
                yield from self._drafts.close_all(answer_follows=False)
                yield from self._ask(event.pause)
            case DoneEvent():
                yield from self._drafts.close_all(answer_follows=bool(event.result.text))
                yield self._closing(event.result)

    def translate_verdicts(self, pause: Pause, verdicts: Mapping[str, Verdict]) -> Iterator[bytes]:
        """Responses for the calls that will not run. `verdicts` are by call id."""
        responses, overall = [], leading(verdicts)
        for call in self.asked.values():
            if overall.is_rejection or not verdicts[str(call.id)].confirmed:
                refusal = "It was rejected." if overall.is_rejection else "It was denied."
                responses.append(_response(call.name, {"error": refusal}, call.id))
                self._refused.add(call.id)
            elif not pause.tool_calls:
                responses.append(_response(call.name, {"result": overall.payload}, call.id))
            elif not pause.argument_schemas:
                self._approved.append(call)
        if responses:
            yield self._writer(pause.agent_name).event(*responses)

    def _call(self, writer: EventWriter, event: ToolCallEvent) -> Iterator[bytes]:
        if event.call_id and event.call_id in self._announced:
            return
        self._announced.add(event.call_id)
        for call in self._approved:
            if (call.name, call.args) == (event.name, event.args):
                self._approved.remove(call)
                self._early_ids[event.call_id] = call.id
                return
        yield writer.event(Part(function_call=FunctionCall(event.name, event.args, event.call_id)))

    def _ask(self, pause: Pause) -> Iterator[bytes]:
        """The three events with which ADK asks: the calls, the requests, and placeholders."""
        writer = self._writer(pause.agent_name)
        wanted = pause.tool_calls or [ToolCall(pause.kind, {"schema": pause.response_schema})]
        calls = [
            FunctionCall(each.name, each.args, each.id or _id_for(pause, n))
            for n, each in enumerate(wanted)
        ]
        self.asked = {_id_for(pause, call.id): call for call in calls}
        ask = Confirmation(hint=pause.question or f"Execution {pause.root_id} waits for an answer.")
        requests = [
            FunctionCall(CONFIRMATION, msgspec.to_builtins(ConfirmationRequest(call, ask)), key)
            for key, call in self.asked.items()
        ]
        approval = ConductorApproval(pause.argument_schemas, pause.expires_at)
        if new := [call for call in calls if call.id not in self._announced]:
            self._announced.update(call.id for call in new)
            yield writer.event(*(Part(function_call=call) for call in new))
        yield writer.event(
            *(Part(function_call=request) for request in requests),
            long_running_tool_ids=list(self.asked),
            custom_metadata=Metadata(approval=approval) if pause.kind == "approval" else None,
        )
        waiting = {"error": "It awaits confirmation."}
        yield writer.event(
            *(_response(call.name, waiting, call.id) for call in calls),
            actions=Actions(requested_tool_confirmations={str(call.id): ask for call in calls}),
        )

    def _closing(self, result: AgentResult[Any]) -> bytes:
        usage = result.token_usage
        otherwise: str | None = "STOP" if result.ok or result.rejected else "OTHER"
        if result.finish_reason == "TOOL_CALLS" and not result.text:
            otherwise = None  # ADK has no word for it, but the events end on a tool's response
        return self._root.event(
            *([Part(text=result.text)] if result.text else []),
            finish_reason=_FINISH_REASONS.get(result.finish_reason or "", otherwise),
            usage_metadata=Usage(usage.prompt_tokens, usage.completion_tokens, usage.total_tokens),
        )

    def _writer(self, name: str) -> EventWriter:
        return EventWriter(name or self._root.name, self._root.invocation_id)

    def _is_new(self, kind: str, key: str) -> bool:
        """Counted, because the events that a framework's worker pushes have no ids."""
        self._this_stream[kind, key] += 1
        return self._this_stream[kind, key] > self._earlier_streams[kind, key]


class _DraftTranslator:
    """Deltas as partial events, each marked with its draft so that our client gives them again.

    Other ADK clients expect partial events to end in one that repeats them all.
    """

    def __init__(self, root: EventWriter) -> None:
        self._root = root
        self._sent: dict[Draft, int] = {}
        self._this_stream: Counter[Draft] = Counter()
        self._open: dict[str, tuple[Draft, EventWriter]] = {}  # by execution
        self._pieces: defaultdict[Draft, list[str]] = defaultdict(list)

    def rewind(self) -> None:
        """A new stream begins, and repeats every draft from its start."""
        self._this_stream.clear()

    def translate(self, delta: DeltaEvent, writer: EventWriter) -> Iterator[bytes]:
        draft = Draft(delta.execution_id, delta.turn, delta.attempt)
        text = delta.text[max(0, self._sent.get(draft, 0) - self._this_stream[draft]) :]
        self._this_stream[draft] += len(delta.text)
        if not text and draft in self._sent:
            return
        self._sent[draft] = self._this_stream[draft]
        if (earlier := self._open.get(draft.execution_id)) and earlier[0] != draft:
            yield self._close(draft.execution_id, is_void=earlier[0].turn == draft.turn)
        self._open[draft.execution_id] = draft, writer
        self._pieces[draft].append(text)
        yield writer.event(Part(text=text), partial=True, custom_metadata=Metadata(draft=draft))

    def close_all(self, *, answer_follows: bool) -> Iterator[bytes]:
        """The run's answer is the whole event for its own agent's last draft."""
        for execution_id, (_, writer) in list(self._open.items()):
            if not (answer_follows and writer.name == self._root.name):
                yield self._close(execution_id, is_void=False)

    def _close(self, execution_id: str, *, is_void: bool) -> bytes:
        draft, writer = self._open.pop(execution_id)
        text, metadata = "".join(self._pieces.pop(draft)), Metadata(draft=draft)
        if is_void:
            return writer.event(interrupted=True, custom_metadata=metadata)
        return writer.event(Part(text=text), custom_metadata=metadata)


def _outcome(event: ToolResultEvent) -> dict[str, Any]:
    """A tool's exception is for the model, and may hold what a caller must not see."""
    if event.error is not None:
        return {"error": "The tool failed."}
    return event.result if isinstance(event.result, dict) else {"result": event.result}


def _response(name: str, outcome: dict[str, Any], call_id: str | None) -> Part:
    return Part(function_response=FunctionResponse(name, outcome, call_id))


def _id_for(pause: Pause, part: object) -> str:
    """The same in any process, so that a confirmation is still good after a restart."""
    return f"adk-{uuid.uuid5(uuid.NAMESPACE_URL, f'{pause.id} {part}')}"
