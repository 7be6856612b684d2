"""The text of the model calls that are under way or have just ended, by run."""

import asyncio
import contextlib
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from agentkit_client.wire._relay import CallAddress, Piece

# Long enough for a reader to reconnect, and for Conductor's slowest retry to count as one.
_KEPT_FOR = 60.0


@dataclass(eq=False)
class _Draft:
    address: CallAddress
    attempt: int
    id: str = field(default_factory=lambda: uuid.uuid4().hex[:16])
    pieces: list[str] = field(default_factory=list)


class Reader:
    """One reader's place in each draft. A slow one gets fewer, longer pieces, and delays nobody."""

    def __init__(self, drafts: list[_Draft]) -> None:
        self.has_news = asyncio.Event()
        self._drafts = drafts
        self._places: dict[_Draft, tuple[int, int]] = {}

    def unread(self) -> Iterator[Piece]:
        """What is new in each draft. A new draft is announced even while it is empty."""
        self.has_news.clear()
        for draft in self._drafts:
            count, offset = self._places.get(draft, (0, 0))
            if count < len(draft.pieces) or draft not in self._places:
                text, at = "".join(draft.pieces[count:]), draft.address
                self._places[draft] = len(draft.pieces), offset + len(text)
                turn = int(at.turn) if at.turn.isdecimal() else 1
                yield Piece(
                    draft.id, at.execution_id, at.agent_name, turn, draft.attempt, offset, text
                )


@dataclass
class _Run:
    drafts: list[_Draft] = field(default_factory=list)
    readers: set[Reader] = field(default_factory=set)

    def wake_readers(self) -> None:
        for reader in self.readers:
            reader.has_news.set()


class DraftBoard:
    """Holds a run only while it has a recent draft or a reader."""

    def __init__(self) -> None:
        self._runs: dict[str, _Run] = {}

    @contextlib.contextmanager
    def writing(self, address: CallAddress) -> Iterator[Callable[[str], None]]:
        run = self._runs.setdefault(address.root_id, _Run())
        earlier = [each.attempt for each in run.drafts if each.address == address]
        draft = _Draft(address, attempt=max(earlier, default=0) + 1)
        run.drafts.append(draft)
        run.wake_readers()

        def write(text: str) -> None:
            draft.pieces.append(text)
            run.wake_readers()

        try:
            yield write
        finally:
            asyncio.get_running_loop().call_later(_KEPT_FOR, self._forget, draft)

    @contextlib.contextmanager
    def reading(self, root_id: str) -> Iterator[Reader]:
        run = self._runs.setdefault(root_id, _Run())
        reader = Reader(run.drafts)
        run.readers.add(reader)
        try:
            yield reader
        finally:
            run.readers.remove(reader)
            self._drop_if_idle(root_id)

    def wake_readers(self) -> None:
        for run in self._runs.values():
            run.wake_readers()

    def _forget(self, draft: _Draft) -> None:
        self._runs[draft.address.root_id].drafts.remove(draft)
        self._drop_if_idle(draft.address.root_id)

    def _drop_if_idle(self, root_id: str) -> None:
        run = self._runs[root_id]
        if not run.drafts and not run.readers:
            del self._runs[root_id]
