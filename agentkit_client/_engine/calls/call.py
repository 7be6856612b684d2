"""One call on its way from a model's reply, or from a plan, to its tool."""

from dataclasses import dataclass
from typing import Any

from agentkit_client import _codec
from agentkit_client._engine.spec import ToolSpec
from agentkit_client.models import Call

NOT_MADE = "The call was not made"
_CUT_SHORT = "The call had begun, so part of it may have taken effect. It was stopped"


@dataclass(kw_only=True)
class PendingCall:
    """A call with an `error` never runs.

    Attributes:
        asked: As the model wrote it.
        arguments: The JSON text that it is to run with.
        is_vetted: Whether today's code has said if it needs approval.
        is_ruled: Whether an approval rule has.
        has_begun: Whether a worker had started it before this one took the run.
    """

    key: str
    asked: Call
    tool: ToolSpec
    arguments: str
    error: str | None = None
    needs_approval: bool = False
    is_vetted: bool = False
    is_ruled: bool = False
    has_begun: bool = False
    is_approved: bool = False
    approved_by: str | None = None
    is_edited: bool = False

    @property
    def args(self) -> dict[str, Any]:
        found: dict[str, Any] = _codec.parse_json(self.arguments)
        return found

    def refuse(self, why: str) -> None:
        self.error = self.error or self.refusal(why)

    def refusal(self, why: str) -> str:
        return f"{_CUT_SHORT if self.has_begun else NOT_MADE}: {why}"
