"""What a page is shown of one turn. Nothing reaches a browser but what is copied here."""

from collections.abc import Callable
from typing import Any, Literal, TypeAlias

from msgspec import Struct
from msgspec.structs import replace

from agentkit_client import events
from agentkit_client.results import AgentResult, Decision, Pause, Status, is_finished

NoteKind: TypeAlias = Literal["progress", "waiting", "question", "notice"]

TOOL_FAILED = "The tool failed."  # its own words may quote a database or a provider
_NOTICES = {
    "FAILED": "The assistant could not answer. Please try again.",
    "TIMED_OUT": "The answer took too long. Please try again.",
    "TERMINATED": "This turn was cancelled.",
    "REJECTED": "The request was declined.",
    "MAX_TOKENS": "The answer was cut short, because it reached its length limit.",
    "BUDGET": "The assistant stopped, because it had spent its budget.",
    "UNFINISHED": "The assistant stopped before it had finished.",
}


class Text(Struct, frozen=True):
    id: str
    is_thought: bool = False
    text: str = ""
    is_done: bool = False


class Call(Struct, frozen=True):
    """`verdict` is `asked` only while this page may give one."""

    id: str
    name: str
    args: dict[str, Any]
    verdict: Literal["asked", "approved", "denied"] | None = None
    outcome: Literal["returned", "failed", "denied"] | None = None
    result: Any = None


class Note(Struct, frozen=True):
    id: str
    kind: NoteKind
    data: dict[str, Any]


Part: TypeAlias = Text | Call | Note


class TurnView:
    """Takes in a run's events.

    Attributes:
        asking: The pause that the page is to answer, with which its response ends.
        ending: `STOP`, or the code of the notice that the turn ended with.
    """

    def __init__(self, run_id: str, may_answer: Callable[[Pause], bool]) -> None:
        self.asking: Pause | None = None
        self.ending: str | None = None
        self._run_id = run_id
        self._may_answer = may_answer
        self._parts: dict[str, Part] = {}

    @property
    def parts(self) -> list[Part]:
        # While it asks, a page would take any other open call for one that it has to run itself.
        return [
            part
            for part in self._parts.values()
            if not (self.asking and isinstance(part, Call))
            or part.outcome
            or part.verdict == "asked"
        ]

    @property
    def failure(self) -> str | None:
        return _NOTICES[self.ending] if self.ending in ("FAILED", "TIMED_OUT") else None

    def take(self, event: events.Event) -> None:
        match event:
            case events.WaitingEvent():
                self._wait(event.pause)
            case events.DecisionEvent():
                self._decide(event.decision)
            case events.ToolResultEvent() if call := self._call(event.call_id):
                self._stop_waiting(lambda wait: wait.id.startswith(f"{call.id}."))
                self._put(_ended(call, event))
            case events.HandoffEvent():
                self._close_texts(event.execution_id)  # the team's, and its members' so far
                self._stop_waiting(lambda wait: wait.data["kind"] == "selection")
            case events.DoneEvent():
                self._end(event.result)
            case _ if self._is_inside_a_tool(event.execution_id):
                pass
            case events.DeltaEvent() | events.ThoughtEvent():
                self._write(event)
            case events.ToolCallEvent():
                self._close_texts(f"{event.execution_id}/")
                self._put(Call(event.call_id, event.name, event.args))
            case events.ProgressEvent():
                data = {"toolCallId": event.call_id, "text": event.text}
                self._put(Note(f"{event.call_id}/progress", "progress", data))

    def _write(self, event: events.DeltaEvent | events.ThoughtEvent) -> None:
        model_call = f"{event.execution_id}/{event.turn}/"
        draft = f"{model_call}{event.attempt}/"
        is_thought = isinstance(event, events.ThoughtEvent)
        part = self._parts.get(part_id := draft + ("thought" if is_thought else "text"))
        if not isinstance(part, Text):
            self._drop(lambda each: each.id.startswith(model_call) and draft not in each.id)
            self._close_texts(f"{event.execution_id}/")
            part = Text(part_id, is_thought)
        if event.text:
            self._put(replace(part, text=part.text + event.text))

    def _wait(self, pause: Pause) -> None:
        if not self._may_answer(pause):
            calls = [each.id for each in pause.tool_calls if each.id in self._parts]
            self._put(Note(pause.id, "waiting", {"kind": pause.kind, "toolCallIds": calls}))
            return
        self.asking = pause
        self._close_texts()
        for call in pause.tool_calls:
            self._put(Call(call.id, call.name, call.args, "asked"))
        if pause.kind != "approval":
            asked = {"pauseId": pause.id, "kind": pause.kind, "question": pause.question}
            self._put(Note(pause.id, "question", asked | {"schema": pause.response_schema}))

    def _stop_waiting(self, is_over: Callable[[Note], bool]) -> None:
        self._drop(lambda part: isinstance(part, Note) and part.kind == "waiting" and is_over(part))

    def _decide(self, decision: Decision) -> None:
        self._stop_waiting(lambda wait: wait.id == decision.pause_id)
        if call := decision.tool_call and self._call(decision.tool_call.id):
            if decision.verdict != "approved":
                self._put(replace(call, verdict="denied", outcome="denied"))
            else:
                args = call.args if decision.edited_args is None else decision.edited_args
                self._put(replace(call, verdict="approved", args=args))

    def _end(self, result: AgentResult[Any]) -> None:
        self._stop_waiting(lambda wait: True)
        if result.status is not Status.COMPLETED:  # a draft that broke off is no answer
            self._drop(lambda part: isinstance(part, Text) and not part.is_done)
        self._close_texts()
        for part in self.parts:
            if isinstance(part, Call) and not part.outcome:
                self._put(replace(part, outcome="failed"))
        texts = [each.text for each in self.parts if isinstance(each, Text) and not each.is_thought]
        if result.text and result.text not in texts[-1:]:
            self._put(Text(f"{self._run_id}/answer", text=result.text, is_done=True))
        self.ending = _ending(result)
        if notice := _NOTICES.get(self.ending):
            data = {"code": self.ending, "text": notice}
            self._put(Note(f"{self._run_id}/notice", "notice", data))

    def _is_inside_a_tool(self, execution_id: str) -> bool:
        """What an agent does as another's tool is its own affair."""
        path = f"{execution_id}."
        return execution_id != self._run_id and any(
            path.startswith(f"{each}.") for each in self._parts
        )

    def _close_texts(self, prefix: str = "") -> None:
        for part in self.parts:
            if isinstance(part, Text) and not part.is_done and part.id.startswith(prefix):
                self._put(replace(part, is_done=True))

    def _call(self, call_id: str) -> Call | None:
        return part if isinstance(part := self._parts.get(call_id), Call) else None

    def _put(self, part: Part) -> None:
        self._parts[part.id] = part

    def _drop(self, is_void: Callable[[Part], bool]) -> None:
        self._parts = {key: part for key, part in self._parts.items() if not is_void(part)}


def follows(before: Part, now: Part | None) -> bool:
    """Whether a page that has `before` can be given `now` by adding to it."""
    match before, now:
        case Text(), Text():
            return not before.is_done or before == now
        case Call(), Call():
            return before.args == now.args
    return now is not None


def _ended(call: Call, event: events.ToolResultEvent) -> Call:
    if call.outcome:
        return call
    if event.error is not None:
        return replace(call, outcome="failed")
    return replace(call, outcome="returned", result=event.result)


def _ending(result: AgentResult[Any]) -> str:
    if result.status is not Status.COMPLETED:
        return result.status.value
    if result.rejected:
        return "REJECTED"
    if is_finished(result.finish_reason):
        return "STOP"
    return result.finish_reason if result.finish_reason in _NOTICES else "UNFINISHED"
