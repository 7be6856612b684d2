"""What `stream()` yields. Match on the class or on `.type`; each encodes with `msgspec.json`."""

from typing import Any, ClassVar, Literal, TypeAlias

import msgspec

from agentkit_client._redacted import Redacted
from agentkit_client.results import AgentResult, Decision, Pause, ToolCall


class _Event(Redacted, msgspec.Struct, frozen=True, kw_only=True, tag_field="type", gc=False):
    execution_id: str
    agent_name: str = ""

    _printable: ClassVar[tuple[str, ...]] = ("execution_id", "agent_name")

    def __str__(self) -> str:
        """For people. Unlike the repr, it may hold what a user or a model wrote."""
        return f"[{self.__struct_config__.tag}] {self._detail()}".rstrip()

    def _detail(self) -> object:
        return ""


class ThinkingEvent(_Event, frozen=True, kw_only=True, tag="thinking"):
    """A model call began. `text` is empty unless the agent reported its thoughts."""

    type: ClassVar[Literal["thinking"]] = "thinking"
    text: str = ""

    def _detail(self) -> object:
        return self.text


class TextEvent(_Event, frozen=True, kw_only=True, tag="text"):
    """Answer text: in pieces from an AgentKit stream, whole from Conductor."""

    type: ClassVar[Literal["text"]] = "text"
    text: str

    def __str__(self) -> str:
        return self.text


class DeltaEvent(_Event, frozen=True, kw_only=True, tag="delta"):
    """A piece of what a model is writing. It is a preview of `text`.

    Pieces with the same `execution_id`, `turn` and `attempt` make one draft. A higher `attempt`
    means that the model call was retried, and the draft so far is void.
    """

    type: ClassVar[Literal["delta"]] = "delta"
    text: str
    turn: int = 1
    attempt: int = 1

    _printable = ("execution_id", "agent_name", "turn", "attempt")


class ThoughtEvent(_Event, frozen=True, kw_only=True, tag="thought"):
    """A piece of a model's reasoning, where its provider shows that. Its fields are a delta's."""

    type: ClassVar[Literal["thought"]] = "thought"
    text: str
    turn: int = 1
    attempt: int = 1

    _printable = ("execution_id", "agent_name", "turn", "attempt")


class ShortenedEvent(_Event, frozen=True, kw_only=True, tag="shortened"):
    """The model's context was full, so from here on it is sent less. `what` says what was cut."""

    type: ClassVar[Literal["shortened"]] = "shortened"
    what: str

    def _detail(self) -> object:
        return self.what


class ProgressEvent(_Event, frozen=True, kw_only=True, tag="progress"):
    """The tool `name` said how it is getting on."""

    type: ClassVar[Literal["progress"]] = "progress"
    name: str
    text: str
    call_id: str = ""

    _printable = ("execution_id", "agent_name", "name")

    def _detail(self) -> object:
        return f"{self.name}: {self.text}"


class ToolCallEvent(_Event, frozen=True, kw_only=True, tag="tool_call"):
    """A tool was asked for. Any approval of the call comes after this."""

    type: ClassVar[Literal["tool_call"]] = "tool_call"
    name: str
    args: dict[str, Any] = {}
    call_id: str = ""

    _printable = ("execution_id", "agent_name", "name")

    def _detail(self) -> object:
        return ToolCall(self.name, self.args)


class ToolResultEvent(_Event, frozen=True, kw_only=True, tag="tool_result"):
    """A tool returned `result`, or failed with `error`."""

    type: ClassVar[Literal["tool_result"]] = "tool_result"
    name: str
    result: Any = None
    error: str | None = None
    call_id: str = ""

    _printable = ("execution_id", "agent_name", "name")

    def _detail(self) -> object:
        return f"{self.name} failed: {self.error}" if self.error else f"{self.name}: {self.result}"


class HandoffEvent(_Event, frozen=True, kw_only=True, tag="handoff"):
    """The agent `target` took a turn."""

    type: ClassVar[Literal["handoff"]] = "handoff"
    target: str

    _printable = ("execution_id", "agent_name", "target")

    def _detail(self) -> object:
        return self.target


class GuardrailEvent(_Event, frozen=True, kw_only=True, tag="guardrail"):
    """A guardrail gave its verdict."""

    type: ClassVar[Literal["guardrail"]] = "guardrail"
    name: str
    passed: bool
    message: str = ""

    _printable = ("execution_id", "agent_name", "name", "passed")

    def _detail(self) -> object:
        return f"{self.name} passed" if self.passed else f"{self.name} failed: {self.message}"


class WaitingEvent(_Event, frozen=True, kw_only=True, tag="waiting"):
    """A pause is open."""

    type: ClassVar[Literal["waiting"]] = "waiting"
    pause: Pause

    _printable = ("pause",)

    def _detail(self) -> object:
        return self.pause


class DecisionEvent(_Event, frozen=True, kw_only=True, tag="decision"):
    """A call or a review that waited for a person has its verdict."""

    type: ClassVar[Literal["decision"]] = "decision"
    decision: Decision

    _printable = ("decision",)

    def _detail(self) -> object:
        return self.decision


class ErrorEvent(_Event, frozen=True, kw_only=True, tag="error"):
    """A step failed. This is not the end: the run may retry it or carry on."""

    type: ClassVar[Literal["error"]] = "error"
    message: str

    def _detail(self) -> object:
        return self.message


class GapEvent(_Event, frozen=True, kw_only=True, tag="gap"):
    """This consumer fell behind and missed events. Pauses and the result are never among them."""

    type: ClassVar[Literal["gap"]] = "gap"
    missed: int

    _printable = ("execution_id", "missed")

    def _detail(self) -> object:
        return f"{self.missed} events were missed"


class DoneEvent(_Event, frozen=True, kw_only=True, tag="done"):
    """The run ended; always the last event."""

    type: ClassVar[Literal["done"]] = "done"
    result: AgentResult[Any]

    _printable = ("result",)

    def _detail(self) -> object:
        return self.result.status  # its text has come as an event of its own


Event: TypeAlias = (
    ThinkingEvent
    | TextEvent
    | DeltaEvent
    | ThoughtEvent
    | ShortenedEvent
    | ProgressEvent
    | ToolCallEvent
    | ToolResultEvent
    | HandoffEvent
    | GuardrailEvent
    | WaitingEvent
    | DecisionEvent
    | ErrorEvent
    | GapEvent
    | DoneEvent
)
