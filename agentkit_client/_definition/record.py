"""What a worker may ask about its run. A task's input says too little for most rules."""

from collections.abc import Sequence
from typing import Any, Literal, Protocol

import msgspec

from agentkit_client._definition.guardrails import OnFail
from agentkit_client._definition.handoffs import Turn
from agentkit_client._definition.termination import Progress
from agentkit_client.results import AgentResult, TokenUsage, ToolCall
from agentkit_client.wire import AgentConfig

RULINGS = "_rulings"  # the key of a task's output that holds them


class Verdict(msgspec.Struct, frozen=True):
    """One guardrail's part in a ruling. `index` is its place in its list."""

    index: int
    name: str
    passed: bool
    message: str = ""


class Ruling(msgspec.Struct, kw_only=True, omit_defaults=True):
    """What a list of guardrails made of one thing. It is stored as a task's output.

    Attributes:
        action: What must happen before the run goes on, if anything.
        fixed: What takes the thing's place.
        shown: The text that a reviewer must judge.
        tool: For a call, the name of its tool.
        usage: The tokens that model guardrails spent.
    """

    subject: Literal["prompt", "answer", "team_answer", "call"]
    verdicts: list[Verdict] = []
    action: OnFail | None = None
    message: str = ""
    fixed: Any = None
    shown: str = ""
    tool: str = ""
    usage: TokenUsage = TokenUsage()


class Record(Protocol):
    """The server's record, seen from one task."""

    async def prompt(self) -> str:
        """What the task's execution was asked."""

    async def progress(self) -> Progress:
        """The turns of the task's execution."""

    async def model_turn(self) -> Turn:
        """The last reply of the execution's own model, with the calls that it asked for."""

    async def last_turn(self) -> Turn | None:
        """The turn of the execution's latest child."""

    async def previous_turn(self) -> Turn | None:
        """The turn of whoever ran just before this execution, in an enclosing team."""

    async def rulings(self) -> list[Ruling]:
        """All within the task's execution, oldest first."""

    async def ruling_on_call(self) -> Ruling | None:
        """The ruling on the tool call that the task is, if one was made."""

    async def other_calls(self, tool: str) -> int:
        """How many calls of `tool`, in the whole run, may come before the task."""

    async def approved_calls(self) -> Sequence[ToolCall]:
        """What a person allowed at the execution's last pause."""

    async def choices(self) -> Sequence[str]:
        """What a person could select at the execution's last pause."""

    async def was_rejected(self) -> bool:
        """Whether a person rejected a call of the plan that this execution falls back from."""

    async def ask(self, agent: AgentConfig, prompt: str) -> AgentResult[Any]:
        """Run an agent that needs no worker, once however often the task is tried."""
