"""Turning a run's events into its answer's text, for a consumer that can only append."""

from collections.abc import AsyncGenerator
from contextlib import aclosing

import msgspec

from agentkit_client.events import DeltaEvent, DoneEvent, Event, TextEvent, ToolResultEvent


async def answer_text(
    events: AsyncGenerator[Event, None], run_id: str
) -> AsyncGenerator[str, None]:
    text, tool_results = _AppendOnlyText(), 0
    async with aclosing(events):
        async for event in events:
            new = ""
            match event:
                case DeltaEvent() if event.execution_id == run_id:
                    new = text.add(("draft", event.turn, event.attempt), event.text)
                case TextEvent():
                    new = text.add(("message", event.agent_name, tool_results), event.text)
                case ToolResultEvent():
                    tool_results += 1
                case DoneEvent():
                    new = text.finish(event.result.text)
            if new:
                yield new


class _AppendOnlyText:
    """Follows one message after another, any of which may turn out to be the answer.

    A message that repeats what was written goes on from there. Another begins a new paragraph.
    """

    def __init__(self) -> None:
        self._message: object = None
        self._written: list[str] = []
        self._repeated: str | None = None  # the message so far, while it has added nothing

    def add(self, message: object, piece: str) -> str:
        if message != self._message:
            self._message, self._repeated = message, ""
        if self._repeated is None:
            self._written.append(piece)
            return piece
        text = self._repeated = (self._repeated + piece).lstrip()
        written = "".join(self._written)
        return "" if written.startswith(text) else self._replace(written, text)

    def finish(self, answer: str) -> str:
        written = "".join(self._written)
        is_written = written.rstrip().endswith(answer.strip())
        return "" if is_written else self._replace(written, answer.lstrip())

    def _replace(self, written: str, text: str) -> str:
        if _is_same_json(written, text):
            return ""
        self._written, self._repeated = [text], None
        return text.removeprefix(written) if text.startswith(written) else f"\n\n{text}"


def _is_same_json(written: str, answer: str) -> bool:
    """Conductor parses an answer that is JSON, so its own text of it is laid out differently."""
    bare = written.strip().removeprefix("```json").removesuffix("```")
    try:
        return bool(msgspec.json.decode(bare) == msgspec.json.decode(answer))
    except msgspec.DecodeError:
        return False
