"""A conversation that Conductor keeps, as a series of runs.

Turn `n` is the run whose idempotency key is the conversation's prefix and `n`. The server lets
only one start have a key, which puts the turns in order across processes. Each run's input holds
the history that it was sent, so the last run alone is enough to go on from.
"""

import contextlib
import uuid
from collections.abc import AsyncGenerator, Awaitable, Callable
from dataclasses import dataclass, field
from functools import partial
from hashlib import md5
from itertools import islice
from typing import Any, Generic, Unpack

import anyio
import msgspec

from agentkit_client._conductor.client import AgentClient, transport_of
from agentkit_client._definition import names
from agentkit_client._engine.start import ConversationTurn
from agentkit_client._run.driving import OnPause, run_to_end, stream_to_end
from agentkit_client._run.handle import AgentHandle
from agentkit_client._run.start_options import StartOptions, check_options
from agentkit_client._run.traced import traced
from agentkit_client._server_loop.loop import TurnTakenError
from agentkit_client._server_loop.record.reader import TreeReader
from agentkit_client._server_loop.record.result import build_result
from agentkit_client._server_loop.record.start_data import start_data_in
from agentkit_client._server_loop.session import Session
from agentkit_client._transport import retry
from agentkit_client._transport.http import Request
from agentkit_client.errors import AgentNotFoundError, DefinitionError
from agentkit_client.events import Event
from agentkit_client.results import AgentResult, Message, OutputT, Status

_BYTES_PER_TOKEN = 4
_LEFT_OUT = "This result is too long to show again."
_NOT_FOR_A_TURN = {
    "history": "it keeps its own",
    "idempotency_key": "it gives each turn a key of its own",
    "model": "give it agent.replace(model=...) instead",
    "max_duration": "give it agent.replace(timeout=...) instead",
}


class _Hit(msgspec.Struct):
    key: str = msgspec.field(name="correlationId")


class _Hits(msgspec.Struct):
    results: list[_Hit]


@dataclass
class _Turn:
    """A run of the conversation.

    Attributes:
        said: By turn number, the messages that it was sent and, if it went well, its own.
        sent_since: The number of the oldest turn that it was sent, or else its own.
    """

    number: int
    execution_id: str = ""
    is_open: bool = False
    has_deps: bool = False
    said: dict[int, list[Message]] = field(default_factory=dict)
    sent_since: int = 0


class Conversation(Generic[OutputT]):
    """An agent's turns under one id. Get it from `AgentRuntime.conversation`.

    A turn begins when the one before has ended, so it waits while that one is paused. A turn that
    fails or is cancelled is left out of the history.
    """

    def __init__(
        self,
        session: Session,
        client: AgentClient,
        resolve: Callable[[], Awaitable[object]],
        conversation_id: str,
        max_history_tokens: int,
    ) -> None:
        if max_history_tokens < 0:
            raise DefinitionError("max_history_tokens cannot be negative")
        self._session = session
        self._client = client
        self._resolve = resolve
        self._id = conversation_id
        self._prefix = names.conversation_prefix(conversation_id)
        self._most_bytes = max_history_tokens * _BYTES_PER_TOKEN

    def __repr__(self) -> str:
        return f"Conversation({self._id!r})"

    async def start(self, prompt: str, **options: Unpack[StartOptions]) -> AgentHandle[OutputT]:
        """Wait for the turns before, and start the next. It takes the options of a start."""
        check_options(prompt, options)
        for name, instead in _NOT_FOR_A_TURN.items():
            if options.get(name) is not None:
                raise DefinitionError(f"a conversation takes no {name}: {instead}")
        agent, name = await self._agent()
        # Turns of one process queue here, so that they keep the order in which they were sent.
        async with self._session.turn_locks.setdefault((name, self._prefix), anyio.Lock()):
            start = self._start_after(agent, name, prompt, options)
            return await traced(start, "conductor", name, prompt, self._id)

    async def run(
        self,
        prompt: str,
        *,
        timeout: float | None = None,
        check: bool = True,
        on_pause: OnPause | None = None,
        **options: Unpack[StartOptions],
    ) -> AgentResult[OutputT]:
        """Take a turn and wait for its result, as `AgentRuntime.run` does."""
        start = partial(self.start, prompt, **options)
        return await run_to_end(start, timeout=timeout, check=check, on_pause=on_pause)

    def stream(
        self,
        prompt: str,
        *,
        timeout: float | None = None,
        check: bool = True,
        on_pause: OnPause | None = None,
        **options: Unpack[StartOptions],
    ) -> AsyncGenerator[Event, None]:
        """Take a turn and yield its events, as `AgentRuntime.stream` does."""
        start = partial(self.start, prompt, **options)
        return stream_to_end(start, timeout=timeout, check=check, on_pause=on_pause)

    async def history(self) -> list[Message]:
        """Every turn that completed, however old, and then the prompt of any open turn."""
        _, name = await self._agent()
        turn = await self._last_turn(name)
        said = dict(turn.said)
        while turn.sent_since > 1 and (older := await self._read(name, turn.sent_since - 1)):
            turn, said = older, older.said | said
        for number, messages in said.items():
            is_cut = any(call.result == _LEFT_OUT for each in messages for call in each.tool_calls)
            if is_cut and (whole := await self._read(name, number)):
                said[number] = whole.said[number]
        return [message for number in sorted(said) for message in said[number]]

    async def open_turn(self) -> AgentHandle[OutputT] | None:
        """The turn that is under way or paused, if there is one."""
        agent, name = await self._agent()
        turn = await self._last_turn(name)
        return await self._attach(turn, agent) if turn.is_open else None

    async def _agent(self) -> tuple[object, str]:
        agent = await self._resolve()
        if isinstance(agent, str):
            return agent, agent.strip()
        return agent, agent.name

    async def _start_after(
        self, agent: object, name: str, prompt: str, options: StartOptions
    ) -> AgentHandle[Any]:
        number = await self._last_indexed(name)
        while True:
            last = await self._read(name, number) or _Turn(number)
            if last.is_open:
                await (await self._attach(last, agent)).wait_for_result(check=False)
                continue
            number += 1
            kept = self._trimmed(last.said)
            messages = [message for turn in kept.values() for message in turn]
            ours, turn = options | {"history": messages}, ConversationTurn(self._id, number)
            with contextlib.suppress(TurnTakenError):
                return await self._session.start(agent, prompt, ours, turn)

    async def _attach(self, turn: _Turn, agent: object) -> AgentHandle[Any]:
        """With its tools served, since the process that started it may be gone."""
        serves = not isinstance(agent, str) and not turn.has_deps
        return await self._session.attach(turn.execution_id, agent if serves else None)

    def _trimmed(self, said: dict[int, list[Message]]) -> dict[int, list[Message]]:
        kept, room = [], self._most_bytes
        for number in sorted(said, reverse=True):
            turn = said[number]
            if _size(turn) > self._most_bytes:  # or one long result would wipe all memory
                turn = list(map(_without_results, turn))
            room -= _size(turn)
            if room < 0:
                break
            kept.append((number, turn))
        return dict(reversed(kept))

    async def _last_indexed(self, name: str) -> int:
        """The search index may be a moment behind, so later turns can exist."""
        names.check_searchable(name)
        match = f"workflowType='{name}' AND correlationId='{self._prefix}*'"
        query = {"query": match, "sort": "startTime:DESC", "size": 1}
        call = Request("GET", "/workflow/search", query=query)
        found = await transport_of(self._client).fetch(call, _Hits, retry=retry.if_transient)
        return max((int(hit.key.removeprefix(self._prefix)) for hit in found.results), default=0)

    async def _last_turn(self, name: str) -> _Turn:
        number = await self._last_indexed(name)
        turn = await self._read(name, number) or _Turn(number)
        while later := await self._read(name, turn.number + 1):
            turn = later
        return turn

    async def _read(self, name: str, number: int) -> _Turn | None:
        if not number:
            return None
        key = f"agent:{name}:{self._prefix}{number}".encode()  # as the server derives a run's id
        execution_id = str(uuid.UUID(bytes=md5(key, usedforsecurity=False).digest(), version=3))
        try:
            root = await TreeReader(self._client, execution_id).read()
        except AgentNotFoundError:
            return None
        data, result = start_data_in(root.input), build_result(root)
        messages, said = iter(result.messages), {}
        for earlier, count in ():
            said[earlier] = list(islice(messages, count))
        turn = _Turn(
            number,
            execution_id,
            not root.status.ended,
            data.has_deps,
            said,
            min(said, default=number),
        )
        own = list(messages)
        if turn.is_open:
            said[number] = [each for each in own if each.role == "user"]
        elif root.status is Status.COMPLETED and any(each.role == "assistant" for each in own):
            said[number] = own
        return turn


def _size(messages: list[Message]) -> int:
    return len(msgspec.json.encode(messages))


def _without_results(message: Message) -> Message:
    calls = [msgspec.structs.replace(call, result=_LEFT_OUT) for call in message.tool_calls]
    return msgspec.structs.replace(message, tool_calls=calls)
