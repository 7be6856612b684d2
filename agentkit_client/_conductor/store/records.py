"""Values that can be written once, and series of them.

A record is a workflow that does nothing, with the value for its input. Of all who start it with
one idempotency key, the server lets one succeed. That is its only write with a sure winner.
"""

import time
import uuid
from collections.abc import Awaitable, Iterable
from typing import Generic, NamedTuple, TypeVar

import anyio

from agentkit_client._conductor.store import shape
from agentkit_client._conductor.store.catalog import Catalog
from agentkit_client._conductor.store.execution import Execution
from agentkit_client._conductor.store.packing import pack, unpack
from agentkit_client._conductor.store.server import Server, found, keyed_id
from agentkit_client.errors import AgentAPIError, AgentError

T = TypeVar("T")

_WORKFLOW = shape.record()
_MOST_CHARACTERS = 4_000_000  # a larger input goes to the temporary folder of one node
_LEAST_CHARACTERS = 10_000
_AT_ONCE = 8


class Stored(NamedTuple, Generic[T]):
    value: T
    at: float


class Records:
    def __init__(self, server: Server, catalog: Catalog) -> None:
        self.clock = server.clock
        self._server = server
        self._catalog = catalog
        self._part_size = _MOST_CHARACTERS

    async def claim(self, key: str, text: str) -> Stored[str]:
        """Write `text` unless the key is taken, and give what the key then holds."""
        while True:
            size = min(self._part_size, len(text))
            first, *others = (text[start : start + size] for start in range(0, len(text), size))
            parts = {uuid.uuid4().hex: part for part in others}
            try:
                for part_key, part in parts.items():
                    await self._write(part_key, part, [])
                await self._write(key, first, list(parts))
                break
            except AgentAPIError as error:  # a gateway may take less than the server
                if error.status != 413 or size < _LEAST_CHARACTERS:
                    raise
            self._part_size = size // 2
            await self._remove_parts(parts)
        if (stored := await self.get(key)) is None:
            raise AgentError(f"the server has lost the record {key!r}, which it had just accepted")
        if stored.value != text:
            await self._remove_parts(parts)
        return stored

    async def get(self, key: str) -> Stored[str] | None:
        if (record := await self._read(key)) is None:
            return None
        texts = [record.input["prompt"]]
        for part_key in _parts(record):
            if (part := await self._read(part_key)) is None:
                return None
            texts.append(part.input["prompt"])
        return Stored("".join(texts), record.create_time / 1000)

    async def remove(self, key: str) -> bool:
        """Whether it was there."""
        if record := await self._read(key):
            await self._remove_parts([*_parts(record), key])
        return record is not None

    async def _remove_parts(self, keys: Iterable[str]) -> None:
        for key in keys:
            await self._server.remove(keyed_id(_WORKFLOW["name"], key))

    async def _write(self, key: str, text: str, parts: list[str]) -> None:
        context = {"parts": parts} if parts else None
        await self._catalog.start_hidden(
            _WORKFLOW, idempotency_key=key, prompt=text, context=context
        )

    async def _read(self, key: str) -> Execution | None:
        return await found(self._server.execution(keyed_id(_WORKFLOW["name"], key), tasks=False))


class Series(Generic[T]):
    """Records that are numbered from 0 with no gap, as far as this process knows them.

    Attributes:
        size: About how many bytes `items` hold.
    """

    def __init__(self, records: Records, name: str, kind: type[T]) -> None:
        self.items: list[Stored[T]] = []
        self.size = 0
        self._records = records
        self._name = name
        self._kind = kind
        self._claimed: list[int] = []

    def __len__(self) -> int:
        return len(self.items)

    async def catch_up(self, count: int, *, beyond: bool) -> None:
        """Read those below `count`, and with `beyond` any later ones. It stops at a gap."""
        while (known := len(self)) < count or beyond:
            numbers = range(known, max(min(count, known + _AT_ONCE), known + 1))
            read = await together(self._records.get(self._key(number)) for number in numbers)
            for number, stored in zip(numbers, read, strict=True):
                if stored is None:
                    return
                self._learn(number, stored)

    async def get(self, number: int) -> T | None:
        """One of them, without those before it."""
        if 0 <= number < len(self):
            return self.items[number].value
        stored = await self._records.get(self._key(number))
        return unpack(stored.value, self._kind) if stored else None

    async def claim(self, number: int, value: T) -> bool:
        """False if another value has that number. `value` must be like no other writer's."""
        text, asked_at = pack(value), time.time()
        stored = await self._records.claim(self._key(number), text)
        self._learn(number, stored)
        if is_ours := stored.value == text:
            self._claimed.append(number)
            self._records.clock.adjust(round(stored.at * 1000), asked_at)
        return is_ours

    async def remove(self, count: int, *, since: int = 0) -> None:
        """From the end, so that what is left if it is cut short can still be found."""
        await self.catch_up(count, beyond=True)
        for number in reversed(range(since, max(count, len(self)))):
            await self._records.remove(self._key(number))

    async def take_back(self) -> None:
        """Remove what this process wrote last, as far back as any of it is there."""
        for number in self._claimed[::-1]:
            if not await self._records.remove(self._key(number)):
                return

    def _learn(self, number: int, stored: Stored[str]) -> None:
        if number == len(self):  # else another task of this process was quicker
            value = unpack(stored.value, self._kind)
            self.items.append(Stored(value, stored.at))
            self.size += 4 * len(stored.value)

    def _key(self, number: int) -> str:
        return f"{self._name}:{number}"


async def together(calls: Iterable[Awaitable[T]]) -> list[T]:
    """The results in order. The first failure is raised as it is, and not in a group."""
    results: dict[int, T] = {}

    async def keep(number: int, call: Awaitable[T]) -> None:
        results[number] = await call

    try:
        async with anyio.create_task_group() as group:
            for number, call in enumerate(calls):
                group.start_soon(keep, number, call)
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None
    return [results[number] for number in range(len(results))]


def _parts(record: Execution) -> list[str]:
    return list(record.input["context"].get("parts", ()))
