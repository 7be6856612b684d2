"""What a run gives back: its pauses while it goes, its result when it ends."""

import copy
import enum
from collections.abc import Mapping
from datetime import datetime
from decimal import Decimal
from types import UnionType
from typing import TYPE_CHECKING, Any, Generic, Literal, Union, cast, get_args, get_origin

import msgspec

from agentkit_client import _codec
from agentkit_client._answer import find_answer
from agentkit_client._base_errors import OutputError
from agentkit_client._redacted import Redacted

if TYPE_CHECKING:
    from typing_extensions import TypeVar

    OutputT = TypeVar("OutputT", default=Any)
else:
    from typing import TypeVar

    OutputT = TypeVar("OutputT")  # defaults need Python 3.13, and only type checkers read them

_FINISHED = frozenset({"STOP", "STOP_SEQUENCE", "END_TURN", "EOS_TOKEN", "COMPLETE", "COMPLETED"})


def is_finished(finish_reason: str | None) -> bool:
    """Providers keep inventing ways to stop early, so the good reasons are the ones listed."""
    return not finish_reason or finish_reason.upper() in _FINISHED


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
    """Tokens spent on model calls. Usages can be added.

    Attributes:
        prompt_tokens: All that the model read, whether or not it came from a cache.
        completion_tokens: All that it wrote, its reasoning included.
        cached_tokens: The part of `prompt_tokens` that was read from the provider's cache.
        reasoning_tokens: The part of `completion_tokens` that went on reasoning.
    """

    prompt_tokens: int = 0
    completion_tokens: int = 0
    total_tokens: int = 0
    cached_tokens: int = 0
    reasoning_tokens: int = 0

    def __add__(self, other: "TokenUsage") -> "TokenUsage":
        return TokenUsage(
            self.prompt_tokens + other.prompt_tokens,
            self.completion_tokens + other.completion_tokens,
            self.total_tokens + other.total_tokens,
            self.cached_tokens + other.cached_tokens,
            self.reasoning_tokens + other.reasoning_tokens,
        )


class ModelUsage(msgspec.Struct, frozen=True):
    """What one agent spent on one model, which is what a run is priced by.

    Attributes:
        model: `provider/model`; empty where the server's record does not show it.
        calls: How many calls the model answered.
        cost: In US dollars, if the model's prices are known.
    """

    agent_name: str
    model: str
    calls: int
    tokens: TokenUsage
    cost: Decimal | None = None


class ToolCall(msgspec.Struct, frozen=True):
    """One call of a tool. Its repr shows the arguments, since approvers need to see them.

    Attributes:
        result: What the tool returned, as JSON data.
        error: Why the call failed, if it did.
        id: The same as the tool's `ToolContext.call_id`, and what `decide` names the call by.
    """

    name: str
    args: dict[str, Any] = {}
    result: Any = None
    error: str | None = None
    id: str = ""

    def __repr__(self) -> str:
        return f"ToolCall(name={self.name!r}, args={self.args!r})"

    def __str__(self) -> str:
        return f"{self.name}({', '.join(f'{key}={value!r}' for key, value in self.args.items())})"


class Message(Redacted, msgspec.Struct, frozen=True, omit_defaults=True):
    """One message of a conversation.

    Attributes:
        tool_calls: The calls that the assistant made, each with its result and the model's own id.
    """

    role: Literal["user", "assistant", "system"]
    content: str
    tool_calls: list[ToolCall] = []

    _printable = ("role",)


class Pause(Redacted, msgspec.Struct, frozen=True, kw_only=True):
    """A point where a run waits for a person. Store it with `msgspec.json` if you need to.

    Attributes:
        id: Names this pause and no later one; every answering method accepts it.
        execution_id: The execution that asks, which may be a descendant of the run.
        root_id: The run to attach to.
        tool_calls: For an approval, the calls that wait for a verdict.
        question: For the other kinds, what is asked.
        response_schema: The JSON Schema of what `respond()` takes.
        argument_schemas: By tool name, the JSON Schema that edited arguments must fit.
        created_at: When it opened, by the server's clock. AgentKit gives no time.
        expires_at: When its calls are denied, if one of their tools has an `approval_timeout`.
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
    argument_schemas: dict[str, dict[str, Any]] = {}
    created_at: datetime | None = None
    expires_at: datetime | None = None

    _printable = ("id", "kind", "agent_name")

    def __str__(self) -> str:
        if self.kind == "approval":
            return f"Approve {', '.join(map(str, self.tool_calls))}?"
        return self.question or self.kind


class Approve(msgspec.Struct, frozen=True, tag="approve", omit_defaults=True):
    """The verdict that lets one call run.

    Attributes:
        comment: Goes on record, and the model reads it.
        args: Take the place of all the call's arguments. The model is told of the change.
    """

    comment: str | None = None
    args: Mapping[str, Any] | None = None


class Deny(msgspec.Struct, frozen=True, tag="deny", omit_defaults=True):
    """The verdict that keeps one call from running. The model reads `reason`, and goes on."""

    reason: str | None = None


class Decision(Redacted, msgspec.Struct, frozen=True, kw_only=True):
    """What became of one call that waited for a person, or of one review.

    Attributes:
        verdict: After `denied` and `expired` the agent goes on; `rejected` ends it.
        tool_call: The call as the person was shown it; `None` for a review.
        edited_args: The arguments that it ran with, if the person changed them.
        edited_output: The text that a reviewer put in place of an answer.
        by: The name that came with the answer. The server does not check it.
        at: When the answer came or the pause expired. Only an approval's time is kept.
        comment: The approver's comment, or the reason for a refusal.
    """

    pause_id: str
    agent_name: str
    verdict: Literal["approved", "denied", "rejected", "expired"]
    tool_call: ToolCall | None = None
    edited_args: dict[str, Any] | None = None
    edited_output: str | None = None
    by: str | None = None
    at: datetime | None = None
    comment: str | None = None

    _printable = ("pause_id", "verdict", "by")

    def __str__(self) -> str:
        text = f"{self.tool_call or 'review'} {self.verdict}"
        if self.tool_call and self.edited_args is not None:
            text += f" as {ToolCall(self.tool_call.name, self.edited_args)}"
        if self.by:
            text += f" by {self.by}"
        return f"{text}: {self.comment}" if self.comment else text


class RunStatus(Redacted, msgspec.Struct, frozen=True, kw_only=True):
    """A run at one moment, with the open pauses of all its descendants.

    Attributes:
        holdup: What it waits for, other than a person: a worker, a tool, a time or a message.
    """

    execution_id: str
    status: Status
    pauses: list[Pause] = []
    reason: str | None = None
    holdup: str | None = None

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
        raw_output: The answer before validation: text, or JSON data if it is nothing else.
        finish_reason: Why the model stopped, such as `STOP` or `MAX_TOKENS`. `TOOL_CALLS` means
            that the run was ended while the model still wanted tools.
        reason: Why the run failed or has no whole answer, or why a person rejected it.
        rejected: Whether a person rejected an approval, at any depth.
        sub_results: The last answer of each member of a team, by name.
        model_usage: `token_usage`, split by agent and model.
        history: The prompts and answers so far, including this run's; pass it to the next start.
        messages: The same with the tool calls and their results, which the next start takes too.
        decisions: Who decided what at the run's approvals and reviews, at any depth.
        cost: In US dollars. `None` if the prices of any model that answered are not known.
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
    messages: list[Message] = []
    model_usage: list[ModelUsage] = []
    decisions: list[Decision] = []
    cost: Decimal | None = None

    _printable = ("execution_id", "status", "ok", "token_usage")

    def __str__(self) -> str:
        return self.text or f"[{self.status}] {self.reason or ''}".strip()

    @property
    def ok(self) -> bool:
        """Whether the run completed, was not rejected or cut short, and fits any `output_type`."""
        if self.status is not Status.COMPLETED or self.rejected:
            return False
        if not is_finished(self.finish_reason):
            return False
        try:
            _ = self.__dict__.get("output_type") is None or self.output
        except OutputError:
            return False
        return True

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
        return _codec.from_json(find_answer(self.raw_output, output_type), output_type)


def typed(result: AgentResult[Any], output_type: Any) -> AgentResult[Any]:
    """A copy that reads its answer as `output_type`, which is no field: it has no JSON form."""
    if output_type is None:
        return result
    copied = copy.copy(result)
    copied.__dict__["output_type"] = member_named(result.__dict__.get("kind"), output_type)
    return copied


def of_kind(result: AgentResult[Any], kind: str | None) -> AgentResult[Any]:
    """Note which class of a union the answer has, since its data may fit several."""
    result.__dict__["kind"] = kind
    return result


def member_named(kind: str | None, output_type: Any) -> Any:
    members = get_args(output_type) if get_origin(output_type) in (Union, UnionType) else ()
    return next((each for each in members if getattr(each, "__name__", "") == kind), output_type)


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

    def __str__(self) -> str:
        return str(self.error or self.result)


class DeploymentInfo(msgspec.Struct, frozen=True):
    """A deployed agent, and the task names that somebody must serve for it."""

    name: str
    required_workers: list[str] = []
    version: int = 1
