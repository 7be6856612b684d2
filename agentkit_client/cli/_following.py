"""Following a run on screen, on either backend: its events, written as they happen."""

from collections.abc import Callable
from contextlib import aclosing, closing
from typing import Any, NamedTuple

from rich.text import Text

from agentkit_client import AgentHandle, Pause
from agentkit_client.cli import _output, _views
from agentkit_client.cli._asking import Outcome, ask, can_ask
from agentkit_client.cli._exits import Exit
from agentkit_client.cli._output import line
from agentkit_client.events import DeltaEvent, Event, TextEvent, ThinkingEvent

_LONGEST_RESULT = 200  # characters; --json has the whole of it


class _Draft(NamedTuple):
    """One try of one model call, whose text arrives in pieces."""

    execution_id: str
    turn: int
    attempt: int


class _Transcript:
    """The steps on standard error, and the answer alone on standard output."""

    def __init__(self) -> None:
        # A person sees text as it comes. A pipe gets the answer, and not what was said on the way.
        self._shows_pieces = _output.results_reach_a_terminal()
        self._has_written = False
        self._writer: _Draft | str | None = None  # whose text the cursor stands in
        self._shown: dict[_Draft, str] = {}
        self._held_back: dict[_Draft, str] = {}
        self._previous: Event | None = None

    def add(self, event: Event) -> None:
        if event.type == "thought":
            return
        previous, self._previous = self._previous, event
        if event.type in ("delta", "text") and not self._shows_pieces:
            return
        if event.type == "delta":
            self._write_delta(event)
        elif event.type == "text":
            self._write_text(event)
        elif event.type == "done":
            self._end_line()
            if event.result.text and not self._has_written:
                _output.write(event.result.text)
            _output.tell(_views.ending(event.result))
        elif not _is_old_news(event, previous):
            self._end_line()
            _output.tell(*_step(event))

    def close(self) -> None:
        self._end_line()

    def _write_delta(self, event: DeltaEvent) -> None:
        """Of members that write at once, one has the line until the next step."""
        draft, writer = _Draft(event.execution_id, event.turn, event.attempt), self._writer
        text = self._held_back.pop(draft, "") + event.text
        if isinstance(writer, _Draft) and writer.execution_id != draft.execution_id:
            self._held_back[draft] = text
            return
        void = [each for each in self._shown if each[:2] == draft[:2] and each != draft]
        for each in void:
            del self._shown[each]
        if void:
            self._end_line()
            _output.note("· that was cut off, and the model begins again")
        self._write(draft, text)
        self._shown[draft] = self._shown.get(draft, "") + text

    def _write_text(self, event: TextEvent) -> None:
        """The answer is written unless its draft stands there already, whole or as a beginning."""
        writer, latest = self._writer, next(reversed(self._shown.values()), None)
        if isinstance(writer, _Draft) and event.text.startswith(self._shown[writer]):
            self._write(writer, event.text.removeprefix(self._shown[writer]))
        elif latest is None or latest.strip() != event.text.strip():
            self._write(event.agent_name, event.text)
        self._has_written = True

    def _write(self, writer: _Draft | str, text: str) -> None:
        if writer != self._writer:
            self._end_line()
        _output.write(text, end="")
        self._writer = writer

    def _end_line(self) -> None:
        if self._writer is not None:
            _output.write("")
            self._writer = None


async def follow(
    handle: AgentHandle[Any],
    *,
    json: bool,
    on_unanswered: Callable[[Pause], None],
    wait: bool = False,
    by: str | None = None,
) -> Exit:
    """Show each event. A pause that is not answered here ends it, unless told to `wait`."""
    if json:
        _output.write_json({"type": "run", "execution_id": handle.execution_id})
    else:
        _output.note(f"run {handle.execution_id}")
    asks = not (json or wait) and can_ask()
    with closing(_Transcript()) as transcript:
        show = _output.write_json if json else transcript.add
        async with aclosing(handle.stream(check=False)) as events:
            async for event in events:
                show(event)
                if event.type != "waiting":
                    continue
                if asks and await ask(handle, event.pause, by=by) is not Outcome.INPUT_ENDED:
                    continue
                on_unanswered(event.pause)
                if not wait:
                    return Exit.WAITING
    result = await handle.wait_for_result(check=False)
    return Exit.OK if result.ok else Exit.RUN_FAILED


def _is_old_news(event: Event, previous: Event | None) -> bool:
    if isinstance(event, ThinkingEvent) and isinstance(previous, ThinkingEvent):
        return event.agent_name == previous.agent_name
    return False


def _step(event: Event) -> list[Text]:
    match event.type:
        case "thinking":
            return [line((f"· {event.agent_name or 'the agent'} is thinking", "dim"))]
        case "tool_call":
            return [line(("→ ", "cyan"), *_views.call(event.name, event.args))]
        case "tool_result" if event.error is not None:
            return [line(("← ", "red"), event.name, (" failed: ", "red"), event.error)]
        case "tool_result":
            result = line(("← ", "cyan"), event.name, " ", (_output.as_json(event.result), "dim"))
            result.truncate(_LONGEST_RESULT, overflow="ellipsis")
            return [result]
        case "progress":
            return [line(("· ", "cyan"), event.name, ": ", event.text)]
        case "shortened":
            return [line((f"· the context was full, which cost: {event.what}", "dim"))]
        case "handoff":
            return [line(("» ", "magenta"), (event.target, "bold"))]
        case "guardrail":
            verdict = (" passed", "green") if event.passed else (" failed", "red")
            message = f": {event.message}" if event.message else ""
            return [line("· guardrail ", event.name, verdict, message)]
        case "waiting":
            return _views.pause(event.pause)
        case "decision":
            return [_views.decision(event.decision)]
        case "error":
            return [line(("! ", "red"), event.message)]
        case "gap":
            return [line((f"· {event.missed} events were skipped", "dim"))]
    return []
