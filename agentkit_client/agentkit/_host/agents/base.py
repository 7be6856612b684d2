"""What the host asks of an agent, and the events that it writes on one's behalf."""

import time
import uuid
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from typing import Any

import msgspec

from agentkit_client.agentkit._host.replies import RefusalError
from agentkit_client.agentkit._host.sessions import HostedSession
from agentkit_client.agentkit._protocol import Actions, AdkEvent, Content, FunctionResponse, Part


@dataclass(frozen=True, kw_only=True, repr=False)
class Turn:
    """A caller's message in a session.

    Attributes:
        content: The message as it was sent, for an agent that takes more than `parts` holds.
        streaming: Whether partial events are wanted.
    """

    session: HostedSession
    parts: list[Part]
    content: dict[str, Any]
    streaming: bool
    state_delta: dict[str, Any] = field(default_factory=dict)
    invocation_id: str | None = None

    @property
    def prompt(self) -> str:
        return "".join(part.text or "" for part in self.parts)

    @property
    def responses(self) -> list[FunctionResponse]:
        return [part.function_response for part in self.parts if part.function_response]

    def require_text(self) -> str:
        if any(part.text is None for part in self.parts) or not self.prompt.strip():
            raise RefusalError(400, "this agent takes text only, and the prompt must not be blank")
        return self.prompt


class HostedAgent:
    """An agent of any kind, speaking in encoded ADK events. Only `run_turn` must be supplied.

    The `stored_` methods and `erase` are for one whose sessions outlive the host's memory.
    """

    name: str

    def run_turn(self, turn: Turn) -> AbstractAsyncContextManager[AsyncIterator[bytes]]:
        """Entering begins the turn, before any reply is sent. Leaving early cancels it."""
        raise NotImplementedError

    async def open(self) -> None:
        """What this raises fails the start-up."""

    async def close(self) -> None:
        """It is cancelled when the shutdown's grace ends."""

    async def adopt(self, session: HostedSession, state: dict[str, Any]) -> None:
        """A caller has created a session with this state. One that `/invoke` creates has none."""

    async def forget(self, session: HostedSession) -> None:
        """Let go of what belongs to a session that is gone, without waiting for any server."""

    async def stored_ids(self, user_id: str) -> list[str]:
        return []

    async def stored_turns(self, user_id: str, session_id: str) -> dict[str, bool]:
        """Whether each is open, by its id."""
        return {}

    async def stored_events(self, user_id: str, session_id: str) -> list[bytes]:
        """What was said in it. There are none if it has had no turn."""
        return []

    async def erase(self, user_id: str, session_id: str) -> None:
        """Delete a session from the store."""


class EventWriter:
    """Writes one invocation's events under one name."""

    def __init__(self, name: str, invocation_id: str | None = None) -> None:
        self.name = name
        self.invocation_id = invocation_id or f"e-{uuid.uuid4()}"

    def event(self, *parts: Part, **fields: Any) -> bytes:
        role = "user" if parts and parts[0].function_response else "model"
        fields = {"content": Content(role, list(parts)) if parts else None, **fields}
        fields.setdefault("actions", Actions(state_delta={}))
        event = AdkEvent(str(uuid.uuid4()), self.invocation_id, self.name, time.time(), **fields)
        return msgspec.json.encode(event)
