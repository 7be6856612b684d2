"""Following a run on screen, on either backend: its events, written as they happen."""

from collections.abc import Callable
from contextlib import aclosing, closing
from typing import Any

from rich.text import Text

from agentkit_client import AgentHandle, Pause
from agentkit_client.cli import _asking, _output, _views
from agentkit_client.cli._exits import Exit
from agentkit_client.cli._output import line
from agentkit_client.events import Event, TextEvent, ThinkingEvent

_LONGEST_RESULT = 200  # characters; --json has the whole of it


class Transcript:
    """The steps on standard error, and the answer alone on standard output."""

    is_for_people = True

    def __init__(self) -> None:
        # A person sees text as it comes. A pipe gets the answer, and not what was said on the way.
        self._shows_pieces = _output.results_reach_a_terminal()
        self._has_written = False
        self._speaker: str | None = None
        self._previous: Event | None = None

    def begin(self, execution_id: str) -> None:
        _output.tell(line((f"run {execution_id}", "dim")))

    def add(self, event: Event) -> None:
        previous, self._previous = self._previous, event
        if event.type == "text":
            if self._shows_pieces:
                self._write_piece(event)
            return
        self._end_line()
        if event.type == "done":
            if event.result.text and not self._has_written:
                _output.write(event.result.text)
            _output.tell(_views.ending(event.result))
        elif not (event.type == "thinking" and _is_same_thought(event, previous)):
            _output.tell(*_step(event))

    def close(self) -> None:
        self._end_line()

    def _end_line(self) -> None:
        if self._speaker is not None:
            _output.write("")
            self._speaker = None

    def _write_piece(self, event: TextEvent) -> None:
        if event.agent_name != self._speaker:
            self._end_line()
        _output.write(event.text, end="")
        self._speaker, self._has_written = event.agent_name, True


class JsonLines(Transcript):
    """Each event as `msgspec.json` encodes it."""

    is_for_people = False

    def begin(self, execution_id: str) -> None:
        _output.write_json({"type": "run", "execution_id": execution_id})

    def add(self, event: Event) -> None:
        _output.write_json(event)


async def follow(
    handle: AgentHandle[Any],
    transcript: Transcript,
    *,
    on_unanswered: Callable[[Pause], None],
    wait: bool = False,
) -> Exit:
    """Show each event. A pause that is not answered here ends it, unless told to `wait`."""
    asks = transcript.is_for_people and not wait and _asking.can_ask()
    with closing(transcript):
        async with aclosing(handle.stream(check=False)) as events:
            async for event in events:
                transcript.add(event)
                if event.type != "waiting" or (asks and await _asking.ask(handle, event.pause)):
                    continue
                on_unanswered(event.pause)
                if not wait:
                    return Exit.WAITING
    result = await handle.wait_for_result(check=False)
    return Exit.OK if result.ok else Exit.RUN_FAILED


def _is_same_thought(event: ThinkingEvent, previous: Event | None) -> bool:
    return isinstance(previous, ThinkingEvent) and previous.agent_name == event.agent_name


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
        case "handoff":
            return [line(("» ", "magenta"), (event.target, "bold"))]
        case "guardrail":
            verdict = (" passed", "green") if event.passed else (" failed", "red")
            message = f": {event.message}" if event.message else ""
            return [line("· guardrail ", event.name, verdict, message)]
        case "waiting":
            return _views.pause(event.pause)
        case "error":
            return [line(("! ", "red"), event.message)]
        case "gap":
            return [line((f"· {event.missed} events were skipped", "dim"))]
    return []
