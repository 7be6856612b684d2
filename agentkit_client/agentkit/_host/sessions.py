"""Conversations in memory, within a bound. No I/O."""

import time
from collections import OrderedDict
from typing import Any

import msgspec

from agentkit_client.agentkit._host.settings import HostLimits
from agentkit_client.results import Message


def is_temporary(key: str) -> bool:
    """Such state lasts for one turn, which is how callers hand a tool a token."""
    return key.startswith("temp:")


class HostedSession:
    """One user's conversation.

    Attributes:
        events: Its ADK events, encoded.
        history: The prompts and answers of the turns that ended well.
        turns: How many are under way. A session in use is never evicted.
        size: Roughly its bytes.
    """

    def __init__(self, user_id: str, session_id: str) -> None:
        self.user_id = user_id
        self.id = session_id
        self.state: dict[str, Any] = {}
        self.events: list[msgspec.Raw] = []
        self.history: list[Message] = []
        self.updated = time.time()
        self.turns = 0
        self.size = 0


class SessionStore:
    """Sessions by user and id, least recently used first."""

    def __init__(self, limits: HostLimits) -> None:
        self._limits = limits
        self._sessions: OrderedDict[tuple[str, str], HostedSession] = OrderedDict()
        self._bytes = 0

    def get(self, user_id: str, session_id: str) -> HostedSession | None:
        return self._sessions.get((user_id, session_id))

    def of_user(self, user_id: str) -> list[HostedSession]:
        return [each for each in self._sessions.values() if each.user_id == user_id]

    def create(self, user_id: str, session_id: str, state: dict[str, Any]) -> HostedSession:
        session = self._sessions[user_id, session_id] = HostedSession(user_id, session_id)
        self._update(session, state, len(msgspec.json.encode(state)))
        return session

    def record(self, session: HostedSession, event: bytes, state_delta: dict[str, Any]) -> None:
        session.events.append(msgspec.Raw(event))
        self._update(session, state_delta, len(event))

    def remove(self, session: HostedSession) -> None:
        del self._sessions[session.user_id, session.id]
        self._bytes -= session.size

    def evict_one(self, *, spare: HostedSession | None = None) -> HostedSession | None:
        """Take out the idle session that was used longest ago, if a bound is exceeded."""
        limits = self._limits
        if len(self._sessions) > limits.max_sessions or self._bytes > limits.max_session_bytes:
            for session in self._sessions.values():
                if not session.turns and session is not spare:
                    self.remove(session)
                    return session
        return None

    def _update(self, session: HostedSession, state: dict[str, Any], size: int) -> None:
        session.state |= {key: item for key, item in state.items() if not is_temporary(key)}
        session.updated = time.time()
        session.size += size
        self._bytes += size
        self._sessions.move_to_end((session.user_id, session.id))
