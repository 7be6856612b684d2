"""Conversations in memory, within a bound. No I/O."""

import time
from collections import OrderedDict
from typing import Any

import msgspec

from agentkit_client.agentkit._host.limits import HostLimits
from agentkit_client.results import Message

# As in ADK, a key's prefix says who shares it. Temporary state lasts for one turn.
_TEMPORARY, _USER, _APP = "temp:", "user:", "app:"


class SharedState:
    """State that several sessions see: a user's keys, or the app's.

    Attributes:
        size: Its bytes as JSON.
    """

    def __init__(self, prefix: str) -> None:
        self.values: dict[str, Any] = {}
        self.size = 0
        self._prefix = prefix
        self._sizes: dict[str, int] = {}

    def growth(self, changes: dict[str, Any]) -> int:
        sizes = self._sizes_of(changes)
        return sum(size - self._sizes.get(key, 0) for key, size in sizes.items())

    def update(self, changes: dict[str, Any]) -> int:
        """Take the keys that belong here, and return the bytes that this added."""
        sizes, growth = self._sizes_of(changes), self.growth(changes)
        self.values |= {key: changes[key] for key in sizes}
        self._sizes |= sizes
        self.size += growth
        return growth

    def _sizes_of(self, changes: dict[str, Any]) -> dict[str, int]:
        own = (each for each in changes.items() if each[0].startswith(self._prefix))
        return {key: len(msgspec.json.encode({key: item})) for key, item in own}


class User:
    """Lasts as long as one of the user's sessions does, or users would pile up for ever."""

    def __init__(self, user_id: str) -> None:
        self.id = user_id
        self.state = SharedState(_USER)
        self.session_count = 0


class HostedSession:
    """One user's conversation.

    Attributes:
        events: Its ADK events, encoded, as callers may see them.
        history: For a function, the messages of the turns that ended well.
        stored_turns: Those that it shows of an agent's store, each with whether it was open.
        turns: How many are under way. A session in use is never evicted.
        size: Roughly its bytes.
    """

    def __init__(self, session_id: str, user: User, app_state: SharedState) -> None:
        self.id = session_id
        self.user = user
        self.own_state: dict[str, Any] = {}
        self.events: list[msgspec.Raw] = []
        self.history: list[Message] = []
        self.updated = time.time()
        self.stored_turns: dict[str, bool] = {}
        self.turns = 0
        self.size = 0
        self._app_state = app_state

    @property
    def state(self) -> dict[str, Any]:
        return self.own_state | self.user.state.values | self._app_state.values


class SessionStore:
    """Sessions by user and id, least recently used first."""

    def __init__(self, limits: HostLimits) -> None:
        self._limits = limits
        self._sessions: OrderedDict[tuple[str, str], HostedSession] = OrderedDict()
        self._users: dict[str, User] = {}
        self._app_state = SharedState(_APP)
        self._bytes = 0

    def get(self, user_id: str, session_id: str) -> HostedSession | None:
        return self._sessions.get((user_id, session_id))

    def of_user(self, user_id: str) -> list[HostedSession]:
        return [each for each in self._sessions.values() if each.user.id == user_id]

    def has_room_for(self, state: dict[str, Any]) -> bool:
        """No eviction frees the app's state, so it may take only half of the memory."""
        growth = self._app_state.growth(state)
        return growth <= 0 or self._app_state.size + growth <= self._limits.max_session_bytes / 2

    def create(self, user_id: str, session_id: str, state: dict[str, Any]) -> HostedSession:
        user = self._users.setdefault(user_id, User(user_id))
        session = HostedSession(session_id, user, self._app_state)
        self._sessions[user_id, session_id] = session
        user.session_count += 1
        self._update(session, state, len(msgspec.json.encode(_own(state))))
        return session

    def record(self, session: HostedSession, event: bytes, state_delta: dict[str, Any]) -> None:
        session.events.append(msgspec.Raw(event))
        self._update(session, state_delta, len(event))

    def drop_events(self, session: HostedSession) -> None:
        self._update(session, {}, -sum(map(len, session.events)))
        session.events = []

    def remove(self, session: HostedSession) -> None:
        user = session.user
        del self._sessions[user.id, session.id]
        user.session_count -= 1
        self._bytes -= session.size
        if not user.session_count:
            del self._users[user.id]
            self._bytes -= user.state.size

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
        session.own_state |= _own(state)
        session.updated = time.time()
        session.size += size
        self._bytes += size + session.user.state.update(state) + self._app_state.update(state)
        self._sessions.move_to_end((session.user.id, session.id))


def without_temporary(state: dict[str, Any]) -> dict[str, Any]:
    return {key: item for key, item in state.items() if not key.startswith(_TEMPORARY)}


def _own(state: dict[str, Any]) -> dict[str, Any]:
    elsewhere = (_TEMPORARY, _USER, _APP)
    return {key: item for key, item in state.items() if not key.startswith(elsewhere)}
