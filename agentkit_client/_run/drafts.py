"""A run's text while the model is still writing it.

Drafts are kept beside a feed's events rather than among them, so that a long answer pushes no
event out, and a slow consumer gets fewer, longer deltas instead of falling behind.
"""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass, field

import msgspec

from agentkit_client.events import (
    DeltaEvent,
    DoneEvent,
    Event,
    TextEvent,
    ThoughtEvent,
    ToolResultEvent,
)


class Piece(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """Text that begins `offset` characters into one attempt at one model call."""

    execution_id: str
    agent_name: str
    turn: int
    attempt: int
    is_thought: bool = False
    text: str = ""
    offset: int = 0


@dataclass(eq=False, slots=True)
class Draft:
    """It began with `first`, when the feed had reached `position`."""

    first: Piece
    position: int
    texts: list[str] = field(default_factory=list)
    length: int = 0


class Drafts:
    def __init__(self) -> None:
        self.by_call: dict[tuple[str, int, int, bool], Draft] = {}
        self.version = 0

    def add(self, piece: Piece, position: int) -> bool:
        """Take what is new in `piece`. False if the text before it is missing."""
        call = piece.execution_id, piece.turn, piece.attempt, piece.is_thought
        draft = self.by_call.get(call) or Draft(piece, position)
        if piece.offset > draft.length:
            return False
        # An empty first piece shows a retry, even if that brings no text.
        if (text := piece.text[draft.length - piece.offset :]) or not draft.texts:
            self.by_call[call] = draft
            draft.texts.append(text)
            draft.length += len(text)
            self.version += 1
        return True


class DraftReader:
    """One consumer's place in each draft."""

    def __init__(self, drafts: Drafts) -> None:
        self._drafts = drafts
        self._texts_read: dict[Draft, int] = {}
        self._version = 0

    @property
    def is_behind(self) -> bool:
        return self._version != self._drafts.version

    def read(self, position: int) -> list[DeltaEvent | ThoughtEvent]:
        """The unread text of each draft that began before the event at `position`."""
        events: list[DeltaEvent | ThoughtEvent] = []
        if not self.is_behind:
            return events
        for draft in self._drafts.by_call.values():
            if draft.position > position:
                return events
            if unread := draft.texts[self._texts_read.get(draft, 0) :]:
                self._texts_read[draft], first = len(draft.texts), draft.first
                event = (ThoughtEvent if first.is_thought else DeltaEvent)(
                    execution_id=first.execution_id,
                    agent_name=first.agent_name,
                    text="".join(unread),
                    turn=first.turn,
                    attempt=first.attempt,
                )
                events.append(event)
        self._version = self._drafts.version
        return events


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
