"""How calls, pauses and results look, and the commands offered with them. No I/O."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from rich.text import Text

from agentkit_client.cli._options import command_line
from agentkit_client.cli._output import Part, as_json, line
from agentkit_client.results import AgentResult, Decision, Pause, Status

_NEEDS = {
    "approval": "asks for approval",
    "question": "has a question",
    "selection": "asks who goes next",
    "review": "asks for a review",
}
_STATUS_STYLES = {"RUNNING": "cyan", "COMPLETED": "green"} | dict.fromkeys(
    ("QUEUED", "WAITING", "PAUSED"), "yellow"
)


def status(value: str, width: int = 0) -> Part:
    return value.ljust(width), _STATUS_STYLES.get(value, "red")


def standing(value: str, detail: str | None) -> Text:
    return line(status(value), f": {detail}" if detail else "")


def call(name: str, args: Mapping[str, Any]) -> list[Part]:
    """Never shortened: the end of an argument matters as much to whoever approves it."""
    pairs = (f"{_word(key)}={as_json(value)}" for key, value in args.items())
    return [(_word(name), "bold"), f"({', '.join(pairs)})"]


def pause(open_pause: Pause) -> list[Text]:
    lines = [line(("? ", "yellow"), (open_pause.agent_name, "bold"), " ", _NEEDS[open_pause.kind])]
    for number, each in enumerate(open_pause.tool_calls, 1):
        place = (f"{number}. " if len(open_pause.tool_calls) > 1 else "", "dim")
        lines.append(line("    ", place, *call(each.name, each.args)))
    if open_pause.question:
        lines.append(line("    ", open_pause.question))
    elif members := choices(open_pause):
        lines.append(line("    One of: ", ", ".join(members)))
    if open_pause.expires_at:
        deadline = moment(open_pause.expires_at)
        lines.append(line((f"    Denied unless answered by {deadline}", "dim")))
    return lines


def decision(made: Decision) -> Text:
    parts: list[Part] = [("✓ ", "green") if made.verdict == "approved" else ("✗ ", "red")]
    parts += call(made.tool_call.name, made.tool_call.args) if made.tool_call else ["the review"]
    parts.append(f" {made.verdict}")
    if made.tool_call and made.edited_args is not None:
        parts += [" as ", *call(made.tool_call.name, made.edited_args)]
    if made.edited_output is not None:
        parts.append(f" as {as_json(made.edited_output)}")
    parts.append(f" by {made.by}" if made.by else "")
    parts.append((f" at {moment(made.at)}" if made.at else "", "dim"))
    return line(*parts, f": {made.comment}" if made.comment else "")


def moment(when: datetime) -> str:
    return f"{when.astimezone():%Y-%m-%d %H:%M:%S}"


def choices(open_pause: Pause) -> list[str]:
    fields = (open_pause.response_schema or {}).get("properties", {})
    return list(fields.get("selected", {}).get("enum", ()))


def takes_verdict(open_pause: Pause) -> bool:
    return open_pause.kind in ("approval", "review")


def tree(own: Sequence[Text], branches: Sequence[Sequence[Text]]) -> list[Text]:
    """A node's lines, and under them its branches. Rich's `Tree` would cut long lines."""
    first, *rest = (each for text in own for each in text.split(allow_blank=True))
    lines = [first, *(line(("│ " if branches else "  ", "dim")) + each for each in rest)]
    for number, branch in enumerate(branches, 1):
        joint, rail = ("└── ", "    ") if number == len(branches) else ("├── ", "│   ")
        lines += [line((rail if at else joint, "dim")) + each for at, each in enumerate(branch)]
    return lines


def ending(result: AgentResult[Any]) -> Text:
    if result.ok:
        verdict = ("✓ completed", "green")
    elif result.status is not Status.COMPLETED:
        verdict = (f"✗ {result.status.lower().replace('_', ' ')}", "red")
    elif result.rejected:
        verdict = ("✗ rejected", "red")
    else:
        verdict = (f"✗ cut short ({result.finish_reason})", "red")
    tokens = result.token_usage.total_tokens
    reason = f": {result.reason}" if result.reason else ""
    return line(verdict, reason, (f" · {tokens:,} tokens" if tokens else "", "dim"))


@dataclass(frozen=True)
class NextCommands:
    """Commands to copy, for carrying on with one run later.

    Attributes:
        url: Only if it was given as an option; the environment will still be there.
        target: The `module:attribute` whose tools this process serves.
    """

    execution_id: str
    url: str | None = None
    target: str | None = None

    def come_back(self) -> list[Text]:
        if self.target is None:
            return [line("The run goes on. To follow it:"), self._command("watch")]
        return [
            line("The run stays open. To follow it and serve its tools again:"),
            self._command("watch", "--agent", self.target),
        ]

    def retry(self) -> list[Text]:
        serving = ["--agent", self.target] if self.target else []
        return [line("To go on from the step that failed:"), self._command("retry", *serving)]

    def answer(self, pause: Pause) -> list[Text]:
        if takes_verdict(pause):
            can_deny = pause.kind == "approval" and pause.argument_schemas
            verbs = ("approve", "deny", "reject") if can_deny else ("approve", "reject")
            commands = [self._command(verb, "--pause", pause.id) for verb in verbs]
        else:
            commands = [self._command("respond", "ANSWER", "--pause", pause.id)]
        return [line("To answer:"), *commands]

    def _command(self, verb: str, *rest: str) -> Text:
        return line("  ", (command_line(verb, self.execution_id, *rest, url=self.url), "cyan"))


def _word(name: str) -> str:
    """A name that the model made up is quoted if it could pass for more than a name."""
    return name if name.replace("-", "_").isidentifier() else as_json(name)
