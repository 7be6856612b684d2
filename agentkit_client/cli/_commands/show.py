"""`show`: a run as a tree of its steps."""

from dataclasses import dataclass
from itertools import zip_longest
from typing import Annotated, Any

import typer
from msgspec.structs import replace
from rich.text import Text

from agentkit_client import HttpOptions
from agentkit_client._run.steps import Step
from agentkit_client._runtime.steps import steps_of
from agentkit_client.cli import _output, _views
from agentkit_client.cli._options import Json, RunId, Url, existing
from agentkit_client.cli._output import Part, line

_LONGEST_TEXT = 200  # characters, without --full
# In the server's own loop, each model call's task holds the whole conversation so far.
LARGE_RECORDS = HttpOptions(max_message_bytes=2**30)
_SHOWN_AS_STEPS = ("tool_call", "tool")


async def show(
    run_id: RunId,
    full: Annotated[bool, typer.Option("--full", help="Shorten nothing.")] = False,
    url: Url = None,
    json: Json = False,
) -> None:
    """Show a run's steps: model calls, tool calls, attempts, times and tokens."""
    async with existing(url, http=LARGE_RECORDS) as runtime:
        root = await steps_of(runtime, run_id)
    if json:
        _output.write_json(root)
    else:
        _output.show(*_Drawing(full).tree(root, []))


@dataclass(frozen=True)
class _Drawing:
    full: bool

    def tree(self, step: Step, earlier_request: list[Any]) -> list[Text]:
        branches: list[list[Text]] = []
        request: list[Any] = []
        for each, following in zip_longest(step.steps, step.steps[1:]):
            # Calls that ran or were decided are shown by the steps that follow.
            is_shown = following and (following.kind == "tool" or following.decisions)
            branches.append(self.tree(replace(each, tool_calls=[]) if is_shown else each, request))
            request = each.input if each.kind == "model" else request
        return _views.tree([self._heading(step), *self._details(step, earlier_request)], branches)

    def _heading(self, step: Step) -> Text:
        name: list[Part] = [(step.name, "bold")]
        if step.kind == "tool":
            name = _views.call(step.name, step.input)
        elif step.kind == "pause":
            name = [f"for {step.name}"]
        title = self._shortened(line((f"{step.kind} ", "dim"), *name))
        status: list[Part] = []
        if step.status != "COMPLETED" or step.kind == "agent":
            status = ["  ", _views.status(step.status)]
        facts = " · ".join(_facts(step))
        return title + line(*status, (f"  {facts}" if facts else "", "dim"))

    def _details(self, step: Step, earlier_request: list[Any]) -> list[Text]:
        if step.kind == "agent":
            details = [("prompt", step.input), ("answer", step.output)]
        elif step.kind == "model":
            messages = step.input if self.full else _news(step.input, earlier_request)
            details = [(each["role"], each["content"]) for each in messages]
            details.append(("reply", step.output))
        else:
            details = [("answer" if step.kind == "pause" else "result", step.output)]
        lines = [
            self._shortened(line((f"{label}: ", "dim"), self._text(value)))
            for label, value in details
            if value is not None
        ]
        for call in step.tool_calls:
            asked = line(("asks for: ", "dim"), *_views.call(call.name, call.args))
            lines.append(self._shortened(asked))
        lines += map(_views.decision, step.decisions)
        return [*lines, line((step.error, "red"))] if step.error else lines

    def _text(self, value: Any) -> str:
        if not isinstance(value, str):
            return _output.as_json(value)
        return value if self.full else " ".join(value.split())

    def _shortened(self, text: Text) -> Text:
        if not self.full:
            text.truncate(_LONGEST_TEXT, overflow="ellipsis")
        return text


def _facts(step: Step) -> list[str]:
    facts = [f"attempt {step.attempt}"] if step.attempt > 1 else []
    if step.kind == "agent" and step.started_at:
        facts.append(_views.moment(step.started_at))
    if step.seconds is not None:
        facts.append(f"{step.seconds:,.1f} s")
    if step.kind == "model" and step.input:
        facts.append(f"{len(step.input)} message{'' if len(step.input) == 1 else 's'}")
    if (tokens := step.tokens) and tokens.total_tokens:
        facts.append(f"{tokens.prompt_tokens:,} tokens in, {tokens.completion_tokens:,} out")
    return facts


def _news(messages: list[Any], earlier: list[Any]) -> list[Any]:
    """What a request adds to the one before it, other than the calls and results just shown."""
    pairs = enumerate(zip(messages, earlier, strict=False))
    shared = next((at for at, (new, old) in pairs if new != old), len(earlier))
    return [each for each in messages[shared:] if not (earlier and each["role"] in _SHOWN_AS_STEPS)]
