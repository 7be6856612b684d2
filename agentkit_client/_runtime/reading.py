"""Bringing a run's feed up to date from its journal and its mail."""

from collections.abc import Sequence

import msgspec

from agentkit_client._engine.journal import entries as e
from agentkit_client._engine.journal.events import events_of
from agentkit_client._engine.journal.ledger import Ledger
from agentkit_client._engine.store import Letter, Progress
from agentkit_client._run.drafts import Piece
from agentkit_client._run.feed import Feed
from agentkit_client.results import Pause

_PREVIEW = msgspec.json.Decoder(list[Piece])
_NO_ANSWERS: frozenset[str | None] = frozenset()  # shared, as each empty set has 216 bytes


class Reading:
    """It does no I/O. Entries come from the store or from this process's worker, in any overlap.

    Attributes:
        position: How many entries the ledger has.
    """

    __slots__ = ("_answered", "_feed", "_ledger", "_published", "position")

    def __init__(self, feed: Feed) -> None:
        self.position = 0
        self._feed = feed
        self._ledger: Ledger | None = None
        self._published = 0
        self._answered = _NO_ANSWERS

    @property
    def ledger(self) -> Ledger:
        self._ledger = self._ledger or Ledger(self._feed.execution_id)
        return self._ledger

    def forget(self) -> None:
        """For a long rest. The next read begins again, and repeats no event."""
        self._ledger, self.position = None, 0
        self._feed.pack_pauses()

    def take_entries(self, position: int, entries: Sequence[e.Entry]) -> bool:
        """False if some before them are missing."""
        if position > self.position:
            return False
        for entry in entries[self.position - position :]:
            self.ledger.add(entry)
            self.position += 1
            if self.position > self._published:
                self._published = self.position
                self._publish(entry)
        return True

    def take_progress(self, since: int, progress: Progress) -> None:
        self.take_entries(since, [e.decode(each) for each in progress.entries])
        self.take_mail(progress.mail)
        for piece in _PREVIEW.decode(progress.preview) if progress.preview else ():
            self._feed.add_to_draft(piece)

    def take_mail(self, mail: Sequence[Letter]) -> None:
        """A pause is closed as soon as it has an answer, whether or not a worker has seen that."""
        if answers := [letter.key for letter in mail if letter.kind == "answer"]:
            self._answered = self._answered.union(answers)

    def open_pauses(self, now: float) -> list[Pause]:
        return [
            pause
            for pause in self.ledger.pauses()
            if pause.id not in self._answered
            and not (pause.expires_at and pause.expires_at.timestamp() <= now)
        ]

    @property
    def waiting(self) -> list[e.Waiting]:
        return [each for each in self.ledger.waits.values() if isinstance(each, e.Waiting)]

    @property
    def running_tools(self) -> list[str]:
        calls = self.ledger.calls.values()
        return [each.called.name for each in calls if each.started and not each.returned]

    def _publish(self, entry: e.Entry) -> None:
        size = len(entry.result) if isinstance(entry, e.Returned) else 0
        for news in events_of(entry, self.ledger):
            if isinstance(news, Piece):
                self._feed.add_to_draft(news)
            else:
                self._feed.publish(news, size)
