"""Reading a conversation back from its runs. No turn holds a copy of another."""

import asyncio
from collections import Counter
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing
from typing import Any, Literal

import msgspec
from msgspec.structs import replace

from agentkit_client import _codec
from agentkit_client._engine.journal import results
from agentkit_client._engine.journal.ledger import Ledger
from agentkit_client._engine.start import ConversationTurn
from agentkit_client._engine.store import RunRecord, Store
from agentkit_client._runtime.catalog import spec_in
from agentkit_client.errors import AgentNotFoundError
from agentkit_client.results import Message, Status, ToolCall

_BYTES_PER_TOKEN = 4
_AT_ONCE = 16
_SHORT = 200
_LEFT_OUT = "This result is too long to show again."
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

    async def before(self, record: RunRecord, member: str | None) -> list[Message]:
        """What a model is shown ahead of a run's prompt. `member` is one that checks its input."""
        if turn := record.start.turn:
            return await self.window(record.definition.name, turn, member)
        return record.start.history

    async def window(
        self, agent: str, turn: ConversationTurn, member: str | None = None
    ) -> list[Message]:
        """The latest turns that fit. One that is too large by itself is shortened."""
        kept: list[Message] = []
        room = whole = turn.max_history_tokens * _BYTES_PER_TOKEN
        async with aclosing(
            self._newest_first(agent, turn.conversation_id, turn.number, member)
        ) as earlier:
            async for messages in earlier:
                for shorten in (_without_results, _with_short_text, _with_calls_counted):
                    messages = shorten(messages) if _size(messages) > whole else messages
                if (room := room - _size(messages)) < 0:
                    break
                kept[:0] = messages
        return kept

    async def whole(self, agent: str, conversation_id: str) -> list[Message]:
        turns = [each async for each in self._newest_first(agent, conversation_id, None)]
        return [message for messages in reversed(turns) for message in messages]

    async def _newest_first(
        self, agent: str, conversation_id: str, before: int | None, member: str | None = None
    ) -> AsyncGenerator[list[Message], None]:
        for_model = before is not None
        while before != 1 and (
            page := await self._store.turns(agent, conversation_id, before=before, limit=_AT_ONCE)
        ):
            reads = (self._said_in(run_id, member, for_model=for_model) for _, run_id in page)
            for said in await asyncio.gather(*reads, return_exceptions=True):
                if isinstance(said, list):
                    yield said
                elif not isinstance(said, AgentNotFoundError):  # which was deleted just now
                    raise said
            before = page[-1][0]

    async def _said_in(self, run_id: str, member: str | None, *, for_model: bool) -> list[Message]:
        """All that was done, however the turn ended. Of an open one, only its prompt."""
        if record := await self._store.record(run_id):
            status, messages = await self._in_journal(record, member, for_model)
        else:
            status, messages = await self._on_server(run_id)
            if for_model and not status.ended:  # its prompt may yet be refused
                return []
        # A model that finds such a note among its own words gives it as its next answer.
        role: Literal["user", "assistant"] = "user" if for_model else "assistant"
        if not status.ended:
            return messages[:1] + [Message(role, _OPEN)] * for_model
        return [*messages, Message(role, _ENDINGS[status])] if status in _ENDINGS else messages

    async def _in_journal(
        self, record: RunRecord, member: str | None, for_model: bool
    ) -> tuple[Status, list[Message]]:
        progress, prompt = await self._store.read(record.id), record.start.prompt
        ledger = Ledger.of(record.id, progress.entries)
        is_guarded = any(
            each.guardrails_at("input") for each in spec_in(record.definition.data).agent.walk()
        )
        is_withheld = is_guarded and (for_model or progress.status.ended)
        is_refused = is_withheld and not results.is_prompt_cleared(ledger, progress.status)
        is_unseen = member is not None and not results.has_seen_prompt(ledger, member)
        shown = None if is_refused or is_unseen else prompt
        messages = results.messages_of(ledger, progress.status, shown)
        return progress.status, messages


def _size(messages: list[Message]) -> int:
    return len(msgspec.json.encode(messages))


def _without_results(turn: list[Message]) -> list[Message]:
    return [
        replace(each, tool_calls=[replace(call, result=_LEFT_OUT) for call in each.tool_calls])
        for each in turn
    ]


def _with_short_text(turn: list[Message]) -> list[Message]:
    def shortened(call: ToolCall) -> ToolCall:
        args = {name: _short(value) for name, value in call.args.items()}
        return replace(call, args=args, error=_short(call.error))

    return [Message(m.role, _short(m.content), list(map(shortened, m.tool_calls))) for m in turn]


def _with_calls_counted(turn: list[Message]) -> list[Message]:
    counts = Counter(call.name for each in turn for call in each.tool_calls)
    listed = ", ".join(f"{name} ({count})" for name, count in counts.items())
    note = Message("user", f"[This turn's calls are too many to show again. They were: {listed}]")
    talk = [each for each in turn if not each.tool_calls]
    return talk[:1] + [note] * bool(counts) + talk[1:][-1:]


def _short(value: Any) -> Any:
    text = _codec.to_text(value)
    is_long = len(text) > _SHORT
    return f"{text[:_SHORT]} [The rest is too long to show again.]" if is_long else value
