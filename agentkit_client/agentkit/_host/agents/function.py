"""An async function as an agent."""

import contextlib
import copy
import inspect
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from typing import Any, TypeAlias

import msgspec

from agentkit_client import _codec
from agentkit_client._redacted import Redacted
from agentkit_client.agentkit._host.agents.base import EventWriter, HostedAgent, Turn
from agentkit_client.agentkit._host.sessions import HostedSession
from agentkit_client.agentkit._protocol import DEFAULT_USER, Part
from agentkit_client.errors import DefinitionError
from agentkit_client.results import Message


class Invocation(Redacted, msgspec.Struct, frozen=True, kw_only=True):
    """What a hosted function is called with. A test can build one.

    Attributes:
        user_id: As the caller gave it, which proves no identity.
        history: The session's earlier prompts and answers.
        state: A copy of the session's state, which callers of an agent server can set.
    """

    prompt: str
    user_id: str = DEFAULT_USER
    session_id: str = ""
    history: list[Message] = []
    state: dict[str, Any] = {}

    _printable = ("user_id", "session_id")


AgentFunction: TypeAlias = Callable[[Invocation], Awaitable[Any] | AsyncIterator[str]]


def is_async_function(candidate: object) -> bool:
    forms = (candidate, type(candidate).__call__)
    return any(inspect.iscoroutinefunction(f) or inspect.isasyncgenfunction(f) for f in forms)


class FunctionAgent(HostedAgent):
    """What the function yields becomes partial events; all of it together, the closing one."""

    def __init__(self, function: AgentFunction) -> None:
        self._function = function
        self.name: str = getattr(function, "__name__", "agent")
        try:
            inspect.signature(function).bind(None)
        except TypeError as error:
            raise DefinitionError(f"{self.name} must take one Invocation: {error}") from None

    def run_turn(self, turn: Turn) -> contextlib.aclosing[AsyncGenerator[bytes, None]]:
        session = turn.session
        invocation = Invocation(
            prompt=turn.require_text(),
            user_id=session.user.id,
            session_id=session.id,
            history=list(session.history),
            state=copy.deepcopy(session.state | turn.state_delta),
        )
        return contextlib.aclosing(self._events(invocation, session))

    async def close(self) -> None:
        if close := getattr(self._function, "aclose", None):
            await close()

    async def _events(
        self, invocation: Invocation, session: HostedSession
    ) -> AsyncGenerator[bytes, None]:
        writer = EventWriter(self.name)
        pieces = []
        outcome: Any = self._function(invocation)
        if inspect.isawaitable(outcome):
            pieces.append(_text(await outcome))
        else:
            async with contextlib.aclosing(outcome):
                async for piece in outcome:
                    pieces.append(_text(piece))
                    yield writer.event(Part(text=pieces[-1]), partial=True)
        answer = "".join(pieces)
        yield writer.event(Part(text=answer), finish_reason="STOP")
        session.history.append(Message("user", invocation.prompt))
        if answer:
            session.history.append(Message("assistant", answer))


def _text(value: object) -> str:
    return "" if value is None else _codec.to_text(value)
