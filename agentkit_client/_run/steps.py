"""A run as its user would tell it: agents, and what each did."""

from datetime import datetime
from typing import Any, Literal

import msgspec

from agentkit_client.results import Decision, TokenUsage, ToolCall


class Step(msgspec.Struct, kw_only=True, omit_defaults=True):
    """An agent, or one thing that it did. This is also the shape of `show --json`.

    Attributes:
        kind: A `worker` is something else that the run waits for, such as a callback or a
            message. It is listed only until it has completed.
        status: A `Status`, `QUEUED` until a worker takes it, `WAITING` for an open pause, or
            `REFUSED` for a call that was answered without its tool, as a denied one is.
        attempt: Counts the tries of one model call or tool call.
        seconds: From when it was due until it ended.
        input: An agent's prompt, the stored part of a model's request, or a tool's arguments.
        output: An agent's answer, a model's text, a tool's result or a person's answer.
        error: Why it failed, or why it gave no whole answer.
        tool_calls: Those that a model asked for, whether or not they ran.
        decisions: The verdicts that a pause got.
    """

    kind: Literal["agent", "model", "tool", "guardrail", "pause", "worker"]
    name: str
    status: str
    execution_id: str | None = None
    attempt: int = 1
    started_at: datetime | None = None
    seconds: float | None = None
    tokens: TokenUsage | None = None
    input: Any = None
    output: Any = None
    error: str | None = None
    tool_calls: list[ToolCall] = []
    decisions: list[Decision] = []
    steps: "list[Step]" = []
