"""What a run gives back: its pauses while it goes, its result when it ends."""

import copy
import enum
import re
from typing import TYPE_CHECKING, Any, Generic, Literal, cast

import msgspec

from agentkit_client import _codec
from agentkit_client._base_errors import OutputError
from agentkit_client._redacted import Redacted

if TYPE_CHECKING:
    from typing_extensions import TypeVar

    OutputT = TypeVar("OutputT", default=Any)
else:
    from typing import TypeVar

    OutputT = TypeVar("OutputT")  # defaults need Python 3.13, and only type checkers read them

_CUT_SHORT = frozenset({"TOOL_CALLS", "MAX_TOKENS", "LENGTH", "CONTENT_FILTER"})
_FENCED = re.compile(r"\s*```(?:json)?(.*)```\s*", re.DOTALL)


class Status(enum.StrEnum):
    """Where a run stands. `PAUSED` means suspended; a run that waits for a person is `RUNNING`."""

    RUNNING = "RUNNING"
    PAUSED = "PAUSED"
    COMPLETED = "COMPLETED"
    FAILED = "FAILED"
    TERMINATED = "TERMINATED"
    TIMED_OUT = "TIMED_OUT"

    @property
    def ended(self) -> bool:
        """Whether the run is over, well or badly."""
        return self is not Status.RUNNING and self is not Status.PAUSED


class TokenUsage(msgspec.Struct, frozen=True):
    """Tokens spent on model calls. Usages can be added."""

    prompt_tokens: int = 0
    completion_tokens: int = 0
    total_tokens: int = 0

    def __add__(self, other: "TokenUsage") -> "TokenUsage":
        return TokenUsage(
            self.prompt_tokens + other.prompt_tokens,
            self.completion_tokens + other.completion_tokens,
            self.total_tokens + other.total_tokens,
        )


class ToolCall(msgspec.Struct, frozen=True):
    """One call of a tool. Its repr shows the arguments, since approvers need to see them.

    Attributes:
        result: What the tool returned, as JSON data.
        error: Why the call failed, if it did.
        id: The same as the tool's `ToolContext.call_id`; empty until the call is dispatched.
    """

    name: str
    args: dict[str, Any] = {}
    result: Any = None
    error: str | None = None
    id: str = ""

    def __repr__(self) -> str:
        return f"ToolCall(name={self.name!r}, args={self.args!r})"


class Message(Redacted, msgspec.Struct, frozen=True):
    """One turn of a conversation."""

    role: Literal["user", "assistant"]
    content: str

    _printable = ("role",)


class Pause(Redacted, msgspec.Struct, frozen=True, kw_only=True):
    """A point where a run waits for a person. Store it with `msgspec.json` if you need to.

    Attributes:
        id: Names this pause and no later one; every answering method accepts it.
        execution_id: The execution that asks, which may be a descendant of the run.
        root_id: The run to attach to.
        tool_calls: For an approval, every call that it would allow.
        question: For the other kinds, what is asked.
        response_schema: The JSON Schema of what `respond()` takes.
    """

    id: str
    execution_id: str
    root_id: str
    agent_name: str
    kind: Literal["approval", "question", "selection", "review"]
    tool_calls: list[ToolCall] = []
    question: str | None = None
    response_schema: dict[str, Any] | None = None
    response_ui_schema: dict[str, Any] | None = None

    _printable = ("id", "kind", "agent_name")


class RunStatus(Redacted, msgspec.Struct, frozen=True, kw_only=True):
    """A run at one moment, with the open pauses of all its descendants."""

    execution_id: str
    status: Status
    pauses: list[Pause] = []
    reason: str | None = None

    _printable = ("execution_id", "status", "pauses")

    @property
    def is_complete(self) -> bool:
        """Whether the run is over, well or badly."""
        return self.status.ended

    @property
    def is_waiting(self) -> bool:
        """Whether any pause is open."""
        return bool(self.pauses)


class AgentResult(Redacted, msgspec.Struct, Generic[OutputT], kw_only=True, dict=True):
    """How a run ended. Usage and tool calls cover all its descendants.

    Attributes:
        text: The answer as text; empty if there is none.
        raw_output: The answer before validation: text, or JSON data if the server parsed it.
        finish_reason: Why the model stopped, such as `STOP` or `MAX_TOKENS`. `TOOL_CALLS` means
            that the run was ended while the model still wanted tools.
        reason: Why the run failed, or why a person rejected it.
        rejected: Whether a person rejected an approval, at any depth.
        sub_results: The last answer of each member of a team, by name.
        history: The conversation including this run; pass it to the next start.
    """

    execution_id: str
    status: Status
    text: str = ""
    raw_output: Any = None
    finish_reason: str | None = None
    reason: str | None = None
    rejected: bool = False
    sub_results: dict[str, str] = {}
    token_usage: TokenUsage = TokenUsage()
    tool_calls: list[ToolCall] = []
    history: list[Message] = []

    _printable = ("execution_id", "status", "ok", "token_usage")

    @property
    def ok(self) -> bool:
        """Whether the run completed, was not rejected and was not cut short."""
        return (
            self.status is Status.COMPLETED
            and not self.rejected
            and self.finish_reason not in _CUT_SHORT
        )

    @property
    def output(self) -> OutputT:
        """The answer as the agent's `output_type`, or `raw_output` if it has none.

        Raises:
            OutputError: There is no answer, or it does not fit the type.
        """
        if self.status is not Status.COMPLETED or self.raw_output is None:
            why = self.reason or self.finish_reason or self.status
            raise OutputError(f"run {self.execution_id} gave no answer: {why}")
        output_type = self.__dict__.get("output_type")
        if output_type is None:
            return cast(OutputT, self.raw_output)
        try:
            return cast(OutputT, self._convert(output_type))
        except msgspec.MsgspecError as error:
            name = getattr(output_type, "__name__", output_type)
            raise OutputError(
                f"the answer of run {self.execution_id} is not a valid {name}: {error}"
            ) from error

    def _convert(self, output_type: Any) -> Any:
        if output_type is str:
            return self.text
        if not isinstance(self.raw_output, str):
            return _codec.from_json(self.raw_output, output_type)
        fenced = _FENCED.fullmatch(self.raw_output)
        try:
            data = msgspec.json.decode(fenced[1] if fenced else self.raw_output)
        except msgspec.DecodeError:
            data = self.raw_output.strip()  # a bare word can still be a Literal or an enum
        return _codec.from_json(data, output_type)

    def _typed(self, output_type: Any) -> "AgentResult[Any]":
        """A copy that reads its answer as `output_type`, which is no field: it has no JSON form."""
        if output_type is None:
            return self
        typed = copy.copy(self)
        typed.__dict__["output_type"] = output_type
        return typed


class Outcome(Redacted, msgspec.Struct, Generic[OutputT], frozen=True, kw_only=True):
    """What became of one prompt of a `map`.

    Attributes:
        execution_id: `None` if the start itself failed.
        result: Set whenever the run ended, even badly.
        error: What `run()` would have raised.
    """

    index: int
    prompt: str
    execution_id: str | None = None
    result: AgentResult[OutputT] | None = None
    error: Exception | None = None

    _printable = ("index", "execution_id", "result", "error")


class DeploymentInfo(msgspec.Struct, frozen=True):
    """A deployed agent, and the task names that somebody must serve for it."""

    name: str
    required_workers: list[str] = []
