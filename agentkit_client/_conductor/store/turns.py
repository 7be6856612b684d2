"""Conversations. Turn `n` is the run whose key is the conversation's prefix and `n`.

So a turn's id follows from its number, and no search is needed to find it. A turn that is deleted
leaves a record behind, since a gap would look like the end of the conversation.
"""

import hashlib
import re
from collections.abc import AsyncGenerator
from contextlib import aclosing

from agentkit_client._conductor import runs
from agentkit_client._conductor.namespace import Namespace
from agentkit_client._conductor.store import starts
from agentkit_client._conductor.store.execution import Execution
from agentkit_client._conductor.store.records import Records, Series, together
from agentkit_client._conductor.store.server import Server, found, keyed_id
from agentkit_client._definition import names
from agentkit_client._engine.start import ConversationTurn

_TURN_KEY = re.compile(r"(conv[0-9a-f]{32}t)\d+")
_AT_ONCE = 20


class Turns:
    """A conversation is known by how its `keys` begin."""

    def __init__(self, server: Server, records: Records, namespace: Namespace) -> None:
        self._server = server
        self._records = records
        self._namespace = namespace

    async def latest(
        self, agent: str, keys: str, *, before: int | None, limit: int
    ) -> list[tuple[int, str]]:
        end = await self.next_number(agent, keys) if before is None else before
        turns: list[tuple[int, str]] = []
        while end > 1 and len(turns) < limit:
            numbers = range(end - 1, max(end - 1 - min(limit, _AT_ONCE), 0), -1)
            ids = [self._id(agent, keys, number) for number in numbers]
            glances = await together(found(self._server.glance(run_id)) for run_id in ids)
            turns += [(n, run.workflow_id) for n, run in zip(numbers, glances, strict=True) if run]
            end = numbers[-1]
        return turns[:limit]

    async def next_number(self, agent: str, keys: str) -> int:
        """The index gives a place to begin, also if an operator has pruned the first turns."""
        name = self._namespace.qualify(agent)
        taken = await runs.last_indexed_turn(self._server.transport, name, keys)
        stride = 1
        while await self._was_taken(agent, keys, taken + stride):
            taken, stride = taken + stride, stride * 2
        free = taken + stride
        while free - taken > 1:
            if await self._was_taken(agent, keys, middle := (taken + free) // 2):
                taken = middle
            else:
                free = middle
        return free

    async def note_key(self, agent: str, turn: ConversationTurn) -> None:
        """Before the start, which may yet lose that number to another turn."""
        if turn.key:
            numbers = self._numbers_of(agent, turn.conversation_id, turn.key)
            while not await numbers.claim(len(numbers), turn.number):
                pass

    async def with_key(self, agent: str, conversation_id: str, key: str) -> str | None:
        numbers = self._numbers_of(agent, conversation_id, key)
        await numbers.catch_up(0, beyond=True)
        for number, _ in numbers.items:
            run_id = self._id(agent, names.conversation_prefix(conversation_id), number)
            execution = await found(self._server.execution(run_id, tasks=False))
            if execution and (turn := starts.start_in(execution.input).turn) and turn.key == key:
                return run_id
        return None

    async def conversations(self, agent: str, prefix: str) -> AsyncGenerator[str, None]:
        """Only a turn that a worker runs holds its conversation's id."""
        seen: set[str] = set()
        conditions = [f"workflowType='{self._namespace.qualify(agent)}'"]
        async with aclosing(runs.hits(self._server.transport, conditions)) as hits:
            async for hit in hits:
                key = _TURN_KEY.fullmatch(hit.correlation_id or "")
                if key is None or key[1] in seen:
                    continue
                execution = await found(self._server.execution(hit.workflow_id, tasks=False))
                if execution and (turn := starts.start_in(execution.input).turn):
                    seen.add(key[1])
                    if turn.conversation_id.startswith(prefix):
                        yield turn.conversation_id

    async def latest_beside(self, execution: Execution) -> str:
        if key := _TURN_KEY.fullmatch(execution.correlation_id or ""):
            agent = self._namespace.own(execution.workflow_definition.name) or ""
            for _, run_id in await self.latest(agent, key[1], before=None, limit=1):
                return run_id
        return execution.workflow_id

    async def keep_place_of(self, execution: Execution) -> None:
        """Before a run is deleted."""
        if _TURN_KEY.fullmatch(execution.correlation_id or ""):
            await self._records.claim(f"{execution.workflow_id}:deleted", "deleted")

    def _numbers_of(self, agent: str, conversation_id: str, key: str) -> Series[int]:
        """The turns that a start with that key has tried to take. They hold nothing of the key."""
        whose = ascii([self._namespace.qualify(agent), conversation_id, key]).encode()
        return Series(self._records, hashlib.sha256(whose).hexdigest(), int)

    async def _was_taken(self, agent: str, keys: str, number: int) -> bool:
        run_id = self._id(agent, keys, number)
        run = await found(self._server.glance(run_id))
        return bool(run or await self._records.get(f"{run_id}:deleted"))

    def _id(self, agent: str, keys: str, number: int) -> str:
        return keyed_id(self._namespace.qualify(agent), f"{keys}{number}")
