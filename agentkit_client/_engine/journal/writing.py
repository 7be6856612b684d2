"""The journal of a run that this process holds."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import anyio
import msgspec

from agentkit_client._engine.endings import RunFailedError
from agentkit_client._engine.journal import entries
from agentkit_client._engine.journal.entries import Entry
from agentkit_client._engine.journal.ledger import Ledger
from agentkit_client._engine.store import MAX_ENTRY_BYTES, Lease

EntryT = TypeVar("EntryT", bound=Entry)

_LINGER = 0.02  # for entries that nobody waits for, which the next write mostly takes along


class Journal:
    """An entry counts at once, and is stored soon after. `flush` waits for that.

    One task does all the writing, so that parallel steps share their writes.

    Attributes:
        size: The bytes of all its entries.
    """

    def __init__(
        self,
        lease: Lease,
        now: Callable[[], float],
        on_stored: Callable[[int, Sequence[Entry]], None],
    ) -> None:
        self.ledger = Ledger.of(lease.run.id, lease.entries)
        self.size = sum(map(len, lease.entries))
        self._lease = lease
        self._now = now
        self._on_stored = on_stored
        self._count = len(lease.entries)
        self._unwritten: list[tuple[Entry, bytes]] = []
        self._wants_fence = False
        self._is_closed = False
        self._is_writing = False
        self._has_news, self._is_urgent = anyio.Event(), anyio.Event()
        self._next_written = self._last_written = anyio.Event()

    def find(self, key: str, kind: type[EntryT]) -> EntryT | None:
        entry = self.ledger.entries.get(key)
        assert entry is None or isinstance(entry, kind), f"{key} is {type(entry).__name__}"
        return entry

    def add(self, entry: EntryT) -> EntryT:
        """Gives the entry that has this key, which is an earlier one if the step was taken."""
        if earlier := self.find(entry.key, type(entry)):
            return earlier
        msgspec.structs.force_setattr(entry, "at", round(self._now(), 3))
        encoded = entries.encode(entry)
        if len(encoded) > MAX_ENTRY_BYTES:
            sizes = f"{len(encoded):,} bytes, and one may have {MAX_ENTRY_BYTES:,}"
            raise RunFailedError(f"a step that it {type(entry).__name__.lower()} has {sizes}")
        self.ledger.add(entry)
        self.size += len(encoded)
        self._unwritten.append((entry, encoded))
        self._has_news.set()
        return entry

    async def flush(self, *, fence: bool = False) -> None:
        """Wait until all that was added is stored. If the lease is lost, wait to be cancelled."""
        if self._unwritten or fence:
            self._wants_fence |= fence
            self._has_news.set()
            self._is_urgent.set()
            await self._next_written.wait()
        elif self._is_writing:
            await self._last_written.wait()

    async def keep_writing(self) -> None:
        """Returns after `close`, with no write under way."""
        while True:
            await self._has_news.wait()
            with anyio.move_on_after(_LINGER):
                await self._is_urgent.wait()
            if self._is_closed:
                return
            self._has_news, self._is_urgent = anyio.Event(), anyio.Event()
            self._last_written, self._next_written = self._next_written, anyio.Event()
            fence, self._wants_fence = self._wants_fence, False
            self._is_writing = True
            batch, self._unwritten = self._unwritten, []
            await self._lease.append([encoded for _, encoded in batch], fence=fence)
            self._is_writing = False
            self._announce(batch)
            self._last_written.set()

    def close(self) -> None:
        self._is_closed = True
        self._has_news.set()
        self._is_urgent.set()

    @property
    def remainder(self) -> list[bytes]:
        """What was not written before `close`, for the lease's last write."""
        return [encoded for _, encoded in self._unwritten]

    def on_remainder_stored(self) -> None:
        self._announce(self._unwritten)

    def _announce(self, batch: list[tuple[Entry, bytes]]) -> None:
        self._on_stored(self._count, [entry for entry, _ in batch])
        self._count += len(batch)
