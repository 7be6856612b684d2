"""Sending back an answer that comes before the agent's `required_tools` were called."""

from collections.abc import Sequence

from agentkit_client._server_loop.record.rulings import Ruling, Verdict
from agentkit_client.results import ToolCall

_NAME = "required_tools"  # of the guardrail event that reports it
_REMINDERS = 3


def early_answer(
    required: Sequence[str], calls: Sequence[ToolCall], earlier: Sequence[Ruling] | None
) -> Ruling | None:
    """`None` if each tool has had a call that succeeded. Without `earlier`, no turn is left."""
    done = {call.name for call in calls if call.error is None}
    if not (missing := [name for name in required if name not in done]):
        return None
    names = ", ".join(missing)
    refusal = Verdict(-1, _NAME, False, f"call {names} before you answer")
    ruling = Ruling(subject="answer", verdicts=[refusal])
    verdicts = (verdict for each in earlier or () for verdict in each.verdicts)
    reminders = sum((verdict.index, verdict.name) == (-1, _NAME) for verdict in verdicts)
    if earlier is not None and reminders < _REMINDERS:
        ruling.action, ruling.message = "retry", _reminder(missing)
    else:
        ruling.action = "raise"
        ruling.message = f"the model answered without a successful call of {names}"
    return ruling


def _reminder(missing: Sequence[str]) -> str:
    tools, results = ("tool", "its result") if len(missing) == 1 else ("tools", "their results")
    return f"Call the {tools} {' and '.join(missing)} now. Answer after you have {results}"
