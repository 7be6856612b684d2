"""A run's text while the model is still writing it.

Drafts are kept beside a feed's events rather than among them, so that a long answer pushes no
event out, and a slow consumer gets fewer, longer deltas instead of falling behind.
"""

from dataclasses import dataclass, field

from agentkit_client.events import DeltaEvent
from agentkit_client.wire._relay import Piece


@dataclass(eq=False)
class Draft:
    """One attempt at one model call, begun when the feed had reached `position`."""

    execution_id: str
    agent_name: str
    turn: int
    attempt: int
    position: int
    pieces: list[str] = field(default_factory=list)
    length: int = 0


class Drafts:
    def __init__(self) -> None:
        self.by_id: dict[str, Draft] = {}
        self.version = 0

    def add(self, piece: Piece, position: int) -> None:
        """Take what is new in `piece`. A relay repeats itself to a reader that reconnects."""
        draft = self.by_id.get(piece.draft) or self._begin(piece, position)
        if piece.offset <= draft.length and (text := piece.text[draft.length - piece.offset :]):
            draft.pieces.append(text)
            draft.length += len(text)
        self.version += 1

    def _begin(self, piece: Piece, position: int) -> Draft:
        call = piece.execution_id, piece.agent_name, piece.turn
        # A relay that was restarted counts the attempts from 1 again.
        seen = [
            d.attempt for d in self.by_id.values() if (d.execution_id, d.agent_name, d.turn) == call
        ]
        draft = Draft(*call, max(piece.attempt, max(seen, default=0) + 1), position)
        if draft.attempt > 1:
            draft.pieces.append("")  # so that the retry shows even if it brings no text
        self.by_id[piece.draft] = draft
        return draft


class DraftReader:
    """One consumer's place in each draft."""

    def __init__(self, drafts: Drafts) -> None:
        self._drafts = drafts
        self._pieces_read: dict[Draft, int] = {}
        self._version = 0

    @property
    def is_behind(self) -> bool:
        return self._version != self._drafts.version

    def read(self, position: int) -> list[DeltaEvent]:
        """The unread text of each draft that began before the event at `position`."""
        deltas: list[DeltaEvent] = []
        if not self.is_behind:
            return deltas
        for draft in self._drafts.by_id.values():
            if draft.position > position:
                return deltas
            if unread := draft.pieces[self._pieces_read.get(draft, 0) :]:
                self._pieces_read[draft] = len(draft.pieces)
                delta = DeltaEvent(
                    execution_id=draft.execution_id,
                    agent_name=draft.agent_name,
                    text="".join(unread),
                    turn=draft.turn,
                    attempt=draft.attempt,
                )
                deltas.append(delta)
        self._version = self._drafts.version
        return deltas
