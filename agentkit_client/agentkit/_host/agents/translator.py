"""Translates a Conductor run into ADK events. No I/O."""

import uuid
from collections import Counter
from collections.abc import Iterator
from typing import Any

import msgspec

from agentkit_client.agentkit._host.agents.base import EventWriter
from agentkit_client.agentkit._host.agents.drafts import DraftTranslator
from agentkit_client.agentkit._protocol import (
    CONFIRMATION,
    Actions,
    Confirmation,
    ConfirmationRequest,
    FunctionCall,
    FunctionResponse,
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

# With TOOL_CALLS, which ADK has no word for, the events end on a tool's response.
_FINISH_REASONS = {
    "LENGTH": "MAX_TOKENS",
    "MAX_TOKENS": "MAX_TOKENS",
    "CONTENT_FILTER": "SAFETY",
    "TOOL_CALLS": None,
}


class RunTranslator:
    """Each event once, although every stream of a run begins with the run so far.

    Attributes:
        asked: The calls of the pause that was translated last, by the id of their confirmation.
    """

    def __init__(self, agent_name: str, execution_id: str) -> None:
        self.asked: dict[str, FunctionCall] = {}
        self._root = EventWriter(agent_name, execution_id)
        self._drafts = DraftTranslator(self._root)
        self._earlier_streams: Counter[tuple[str, str]] = Counter()
        self._this_stream: Counter[tuple[str, str]] = Counter()
        # A call gets its id from Conductor only once it is approved, and ADK needs one sooner.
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
                yield writer.event(_response(event.name, _outcome(event), call_id))
            case HandoffEvent() if self._is_new(event.type, event.execution_id):
                yield writer.event(actions=Actions(transfer_to_agent=event.target))
            case WaitingEvent():
                yield from self._drafts.close_all(answer_follows=False)
                yield from self._ask(event.pause)
            case DoneEvent():
                yield from self._drafts.close_all(answer_follows=bool(event.result.text))
                yield self._closing(event.result)

    def translate_verdict(self, pause: Pause, verdict: Confirmation) -> Iterator[bytes]:
        """Conductor runs approved calls, and has nothing to say of any other."""
        if verdict.confirmed and pause.tool_calls:
            self._approved += self.asked.values()
            return
        outcome = (
            {"result": verdict.payload} if verdict.confirmed else {"error": "It was rejected."}
        )
        responses = (_response(call.name, outcome, call.id) for call in self.asked.values())
        yield self._writer(pause.agent_name).event(*responses)

    def _call(self, writer: EventWriter, event: ToolCallEvent) -> Iterator[bytes]:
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
        self.asked = {_new_id(): FunctionCall(each.name, each.args, _new_id()) for each in wanted}
        calls = self.asked.values()
        ask = Confirmation(hint=pause.question or f"Execution {pause.root_id} waits for an answer.")
        requests = [
            FunctionCall(CONFIRMATION, msgspec.to_builtins(ConfirmationRequest(call, ask)), key)
            for key, call in self.asked.items()
        ]
        yield writer.event(*(Part(function_call=call) for call in calls))
        yield writer.event(
            *(Part(function_call=request) for request in requests),
            long_running_tool_ids=list(self.asked),
        )
        yield writer.event(
            *(
                _response(call.name, {"error": "It awaits confirmation."}, call.id)
                for call in calls
            ),
            actions=Actions(requested_tool_confirmations={str(call.id): ask for call in calls}),
        )

    def _closing(self, result: AgentResult[Any]) -> bytes:
        usage = result.token_usage
        otherwise = "STOP" if result.ok or result.rejected else "OTHER"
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


def _outcome(event: ToolResultEvent) -> dict[str, Any]:
    """A tool's exception is for the model, and may hold what a caller must not see."""
    if event.error is not None:
        return {"error": "The tool failed."}
    return event.result if isinstance(event.result, dict) else {"result": event.result}


def _response(name: str, outcome: dict[str, Any], call_id: str | None) -> Part:
    return Part(function_response=FunctionResponse(name, outcome, call_id))


def _new_id() -> str:
    return f"adk-{uuid.uuid4()}"
