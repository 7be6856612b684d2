"""A conversation as a series of runs. The store lets only one start have each number."""

import contextlib
from collections.abc import AsyncGenerator
from functools import partial
from typing import Any, Generic, Literal, NamedTuple, TypeAlias, Unpack

import anyio

from agentkit_client._definition import names
from agentkit_client._engine.start import ConversationTurn
from agentkit_client._run.driving import OnPause, run_to_end, stream_to_end, traced
from agentkit_client._run.handle import AgentHandle
from agentkit_client._run.start_options import StartOptions, check_options
from agentkit_client._runtime.catalog import Resolved, name_of
from agentkit_client._runtime.session import Session
from agentkit_client._server_loop.loop import TurnTakenError
from agentkit_client.errors import AgentNotFoundError, DefinitionError, UnsupportedError
from agentkit_client.events import Event
from agentkit_client.results import AgentResult, Message, OutputT

_PAGE = 100

_IfOpen: TypeAlias = Literal["wait", "start", "refuse"]


class TurnOpenError(Exception):
    """The turn before is still open, and the caller would not wait."""


class StoredTurn(NamedTuple):
    handle: AgentHandle[Any]
    prompt: str
    key: str | None


class Conversation(Generic[OutputT]):
    """An agent's turns under one id. Get it from `AgentRuntime.conversation`.

    A turn begins when the one before has ended, so it waits while that one is paused. Every turn
    stays, with its prompt, the calls that it made and how it ended.

    Attributes:
        id: The id that it was given.
    """

    def __init__(
        self, session: Session, agent: object, conversation_id: str, max_history_tokens: int
    ) -> None:
        if max_history_tokens < 0:
            raise DefinitionError("max_history_tokens cannot be negative")
        names.check_conversation_id(conversation_id)
        self.id = conversation_id
        self._session = session
        self._given = agent
        self._max_history_tokens = max_history_tokens

    def __repr__(self) -> str:
        return f"Conversation({self.id!r})"

    async def start(self, prompt: str, **options: Unpack[StartOptions]) -> AgentHandle[OutputT]:
        """Wait for the turns before, and start the next. It takes the options of a start.

        With the `idempotency_key` of an earlier turn, it joins that turn instead.
        """
        check_options(prompt, options)
        if options.get("history") is not None:
            raise DefinitionError("a conversation takes no history: it keeps its own")
        return await self._start(prompt, options, "wait")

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
        """Every turn that has ended, however old, and then the prompt of any open turn."""
        return await self._session.turns.whole(name_of(await self._agent()), self.id)

    async def open_turn(self) -> AgentHandle[OutputT] | None:
        """The turn that is under way or paused, if there is one."""
        return await self._open_before(await self._agent(), None)

    async def delete(self) -> None:
        """Remove every turn. It can be repeated if it is cut short.

        Raises:
            UnsupportedError: A turn is still open, so cancel that first. Nothing was removed.
        """
        if turns := await self._open_turns():
            raise UnsupportedError(
                f"conversation {self.id!r} has an open turn: cancel run {turns[0]} first"
            )
        for run_id in await self._all_turns():
            await self._session.store.delete(run_id)

    async def _all_turns(self) -> list[str]:
        name, turns = name_of(await self._agent()), list[tuple[int, str]]()
        while page := await self._session.store.turns(
            name, self.id, before=turns[-1][0] if turns else None, limit=_PAGE
        ):
            turns += page
        return [run_id for _, run_id in turns]

    async def _open_turns(self) -> list[str]:
        """The AgentKit host lets the turns of a session overlap."""
        handles = [await self._session.attach(each, None) for each in await self._all_turns()]
        return [each.execution_id for each in handles if not (await each.status()).is_complete]

    async def _agent(self) -> Resolved | str:
        return await self._session.resolve_or_name(self._given)

    async def _start(
        self, prompt: str, options: StartOptions, if_open: _IfOpen
    ) -> AgentHandle[Any]:
        name = name_of(agent := await self._agent())
        # Turns of one process queue here, so that they keep the order in which they were sent.
        lock = self._session.turn_locks.setdefault((name, self.id), anyio.Lock())
        if lock.locked() and (earlier := await self._with_key(agent, options)):
            return earlier
        async with lock:
            start = self._start_next(agent, prompt, options, if_open)
            return await traced(start, "conductor", name, prompt, self.id)

    async def _start_next(
        self, agent: Resolved | str, prompt: str, options: StartOptions, if_open: _IfOpen
    ) -> AgentHandle[Any]:
        given, without_key = options.get("idempotency_key"), options | {"idempotency_key": None}
        key = None if given is None else str(given)
        while True:
            number = await self._session.store.next_turn(name_of(agent), self.id)
            if earlier := await self._with_key(agent, options):
                return earlier
            minds_last = if_open != "start" and number > 1
            if minds_last and (last := await self._open_before(agent, number)):
                if if_open == "refuse":
                    raise TurnOpenError
                await last.wait_for_result(check=False)
            turn = ConversationTurn(self.id, number, self._max_history_tokens, key)
            with contextlib.suppress(TurnTakenError):
                return await self._session.start(agent, prompt, without_key, turn)

    async def _with_key(
        self, agent: Resolved | str, options: StartOptions
    ) -> AgentHandle[Any] | None:
        name, key = name_of(agent), options.get("idempotency_key")
        if key and (run_id := await self._session.store.turn_with_key(name, self.id, str(key))):
            await self._session.check_may_join(run_id, options)
            handle = await self._served(agent, run_id, options.get("deps"))
            handle.joined = True
            return handle
        return None

    async def _served(
        self, agent: Resolved | str, run_id: str, deps: object = None
    ) -> AgentHandle[Any]:
        """The process that started it may be gone. `deps` count if it was started with some."""
        if isinstance(agent, str):
            return await self._session.attach(run_id, None)
        record = None if deps is None else await self._session.store.record(run_id)
        return await self._session.attach(
            run_id, agent, deps if record and record.start.has_deps else None
        )

    async def _open_before(
        self, agent: Resolved | str, number: int | None
    ) -> AgentHandle[Any] | None:
        session, name = self._session, name_of(agent)
        with contextlib.suppress(AgentNotFoundError):  # it was deleted just now
            for _, run_id in await session.store.turns(name, self.id, before=number, limit=1):
                if not (await (await session.attach(run_id, None)).status()).is_complete:
                    return await self._served(agent, run_id)
        return None


async def start_at_once(
    chat: Conversation[Any], prompt: str, options: StartOptions
) -> AgentHandle[Any]:
    """Without waiting for an open turn, of which the model is then shown only the prompt."""
    return await chat._start(prompt, options, "start")


async def openness(chat: Conversation[Any]) -> dict[str, bool]:
    """Whether each turn is open, by its run's id."""
    return dict.fromkeys(await chat._all_turns(), False) | dict.fromkeys(
        await chat._open_turns(), True
    )


async def open_turns(chat: Conversation[Any]) -> list[AgentHandle[Any]]:
    agent = await chat._agent()
    return [await chat._served(agent, run_id) for run_id in await chat._open_turns()]


async def start_if_idle(
    chat: Conversation[Any], prompt: str, options: StartOptions
) -> AgentHandle[Any]:
    check_options(prompt, options)
    return await chat._start(prompt, options, "refuse")


async def stored_turns(
    chat: Conversation[Any], last: int | None = None, deps: object = None
) -> list[StoredTurn]:
    """All of them or the `last` few, oldest first."""
    agent, session = await chat._agent(), chat._session

    async def read(run_id: str) -> StoredTurn:
        handle = await chat._served(agent, run_id, deps)
        if record := await session.store.record(run_id):
            start = record.start
            return StoredTurn(handle, start.prompt, start.turn.key if start.turn else None)
        _, messages = await session.on_server("this turn").turn_of(run_id)
        return StoredTurn(handle, messages[0].content if messages else "", None)

    if last is None:
        newest_first = await chat._all_turns()
    else:
        page = await session.store.turns(name_of(agent), chat.id, before=None, limit=last)
        newest_first = [run_id for _, run_id in page]
    return [await read(run_id) for run_id in reversed(newest_first)]
