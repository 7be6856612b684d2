"""A conversation as a series of runs. The store lets only one start have each number."""

import contextlib
from collections.abc import AsyncGenerator
from functools import partial
from typing import Any, Generic, Unpack

import anyio

from agentkit_client._engine.start import ConversationTurn
from agentkit_client._run.driving import OnPause, run_to_end, stream_to_end
from agentkit_client._run.handle import AgentHandle
from agentkit_client._run.start_options import StartOptions, check_options
from agentkit_client._run.traced import traced
from agentkit_client._runtime.catalog import Resolved, name_of
from agentkit_client._runtime.session import Session
from agentkit_client._server_loop.loop import TurnTakenError
from agentkit_client.errors import AgentNotFoundError, DefinitionError, UnsupportedError
from agentkit_client.events import Event
from agentkit_client.results import AgentResult, Message, OutputT

_NOT_FOR_A_TURN = {
    "history": "it keeps its own",
    "idempotency_key": "it gives each turn a key of its own",
}
_PAGE = 100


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
        if not isinstance(conversation_id, str) or not conversation_id.strip():
            raise DefinitionError(f"a conversation's id must be some text, not {conversation_id!r}")
        self.id = conversation_id
        self._session = session
        self._given = agent
        self._max_history_tokens = max_history_tokens

    def __repr__(self) -> str:
        return f"Conversation({self.id!r})"

    async def start(self, prompt: str, **options: Unpack[StartOptions]) -> AgentHandle[OutputT]:
        """Wait for the turns before, and start the next. It takes the options of a start."""
        check_options(prompt, options)
        for option, instead in _NOT_FOR_A_TURN.items():
            if options.get(option) is not None:
                raise DefinitionError(f"a conversation takes no {option}: {instead}")
        agent, name = await self._agent()
        # Turns of one process queue here, so that they keep the order in which they were sent.
        async with self._session.turn_locks.setdefault((name, self.id), anyio.Lock()):
            start = self._start_next(agent, name, prompt, options)
            return await traced(start, "conductor", name, prompt, self.id)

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
        _, name = await self._agent()
        return await self._session.turns.whole(name, self.id)

    async def open_turn(self) -> AgentHandle[OutputT] | None:
        """The turn that is under way or paused, if there is one."""
        return await self._open_before(*await self._agent(), None)

    async def delete(self) -> None:
        """Remove every turn. It can be repeated if it is cut short.

        Raises:
            UnsupportedError: A turn is still open, so cancel that first. Nothing was removed.
        """
        (_, name), store = await self._agent(), self._session.store
        if turn := await self._open_before(name, name, None):
            raise UnsupportedError(
                f"conversation {self.id!r} has an open turn: cancel run {turn.execution_id} first"
            )
        turns: list[tuple[int, str]] = []
        while page := await store.turns(
            name, self.id, before=turns[-1][0] if turns else None, limit=_PAGE
        ):
            turns += page
        for _, run_id in turns:
            await store.delete(run_id)

    async def _agent(self) -> tuple[Resolved | str, str]:
        agent = await self._session.resolve_or_name(self._given)
        return agent, name_of(agent)

    async def _start_next(
        self, agent: Resolved | str, name: str, prompt: str, options: StartOptions
    ) -> AgentHandle[Any]:
        while True:
            number = await self._session.store.next_turn(name, self.id)
            if number > 1 and (last := await self._open_before(agent, name, number)):
                await last.wait_for_result(check=False)
            turn = ConversationTurn(self.id, number, self._max_history_tokens)
            with contextlib.suppress(TurnTakenError):
                return await self._session.start(agent, prompt, options, turn)

    async def _open_before(
        self, agent: Resolved | str, name: str, number: int | None
    ) -> AgentHandle[Any] | None:
        """It is served too, since the process that started it may be gone."""
        session = self._session
        with contextlib.suppress(AgentNotFoundError):  # it was deleted just now
            for _, run_id in await session.store.turns(name, self.id, before=number, limit=1):
                watched = await session.attach(run_id, None)
                if (await watched.status()).is_complete:
                    return None
                record = await session.store.record(run_id)
                if isinstance(agent, str) or (record and record.start.has_deps):
                    return watched
                return await session.attach(run_id, agent)
        return None
