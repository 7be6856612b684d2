"""Reading a conversation back from its runs. No turn holds a copy of another."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing
from typing import Literal

import msgspec

from agentkit_client._engine.journal import entries, results
from agentkit_client._engine.journal.ledger import Ledger
from agentkit_client._engine.start import ConversationTurn
from agentkit_client._engine.store import RunRecord, Store
from agentkit_client._runtime.catalog import spec_in
from agentkit_client.errors import AgentNotFoundError
from agentkit_client.results import Message, Status

_BYTES_PER_TOKEN = 4
_AT_ONCE = 16
_SHORT = 200
_LEFT_OUT = "This result is too long to show again."
_REFUSED = "[A message that did not pass the checks is left out here.]"
_OPEN = "[This turn is still under way, so its work is not to be done again.]"
_ENDINGS = {
    Status.FAILED: "[This turn failed before it was answered.]",
    Status.TERMINATED: "[This turn was cancelled before it was answered.]",
    Status.TIMED_OUT: "[This turn ran out of time before it was answered.]",
}
NOTES_ON_TURNS = frozenset({_OPEN, *_ENDINGS.values()})


class Turns:
    """`on_server` reads a turn that ran in the server's own loop."""

    def __init__(
        self, store: Store, on_server: Callable[[str], Awaitable[tuple[Status, list[Message]]]]
    ) -> None:
        self._store = store
        self._on_server = on_server

    async def before(self, record: RunRecord) -> list[Message]:
        """What a run's model is shown ahead of its prompt."""
        if turn := record.start.turn:
            return await self.window(record.definition.name, turn)
        return record.start.history

    async def window(self, agent: str, turn: ConversationTurn) -> list[Message]:
        """The latest turns that fit. One that is too large by itself is shortened."""
        kept: list[Message] = []
        room = whole = turn.max_history_tokens * _BYTES_PER_TOKEN
        async with aclosing(
            self._newest_first(agent, turn.conversation_id, turn.number)
        ) as earlier:
            async for messages in earlier:
                for shorten in (_without_results, _with_short_text):
                    messages = list(map(shorten, messages)) if _size(messages) > whole else messages
                if (room := room - _size(messages)) < 0:
                    break
                kept[:0] = messages
        return kept

    async def whole(self, agent: str, conversation_id: str) -> list[Message]:
        turns = [each async for each in self._newest_first(agent, conversation_id, None)]
        return [message for messages in reversed(turns) for message in messages]

    async def _newest_first(
        self, agent: str, conversation_id: str, before: int | None
    ) -> AsyncGenerator[list[Message], None]:
        for_model = before is not None
        while before != 1 and (
            page := await self._store.turns(agent, conversation_id, before=before, limit=_AT_ONCE)
        ):
            reads = (self._said_in(run_id, for_model=for_model) for _, run_id in page)
            for said in await asyncio.gather(*reads, return_exceptions=True):
                if isinstance(said, list):
                    yield said
                elif not isinstance(said, AgentNotFoundError):  # which was deleted just now
                    raise said
            before = page[-1][0]

    async def _said_in(self, run_id: str, *, for_model: bool) -> list[Message]:
        """All that was done, however the turn ended. Of an open one, only its prompt."""
        if record := await self._store.record(run_id):
            status, messages = await self._in_journal(record, for_model)
        else:
            status, messages = await self._on_server(run_id)
            if for_model and not status.ended:  # its prompt may yet be refused
                return []
        # A model that finds such a note among its own words gives it as its next answer.
        role: Literal["user", "assistant"] = "user" if for_model else "assistant"
        if not status.ended:
            return messages[:1] + [Message(role, _OPEN)] * for_model
        return [*messages, Message(role, _ENDINGS[status])] if status in _ENDINGS else messages

    async def _in_journal(self, record: RunRecord, for_model: bool) -> tuple[Status, list[Message]]:
        progress, ledger, prompt = (
            await self._store.read(record.id),
            Ledger(record.id),
            record.start.prompt,
        )
        for stored in progress.entries:
            ledger.add(entries.decode(stored))
        is_guarded = any(
            each.guardrails_at("input") for each in spec_in(record.definition.data).agent.walk()
        )
        if (
            is_guarded
            and (for_model or progress.status.ended)
            and not results.is_prompt_cleared(ledger, progress.status)
        ):
            prompt = _REFUSED
        return progress.status, results.messages_of(ledger, progress.status, prompt)


def _size(messages: list[Message]) -> int:
    return len(msgspec.json.encode(messages))


def _without_results(message: Message) -> Message:
    calls = [msgspec.structs.replace(call, result=_LEFT_OUT) for call in message.tool_calls]
    return msgspec.structs.replace(message, tool_calls=calls)


def _with_short_text(message: Message) -> Message:
    if len(message.content) <= _SHORT:
        return message
    content = f"{message.content[:_SHORT]} [The rest is too long to show again.]"
    return msgspec.structs.replace(message, content=content)
