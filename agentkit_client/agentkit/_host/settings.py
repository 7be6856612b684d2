"""The host's limits, and the environment variables that configure it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from typing import Any, Literal, TypeAlias, cast, get_args

from agentkit_client.errors import DefinitionError

Mode: TypeAlias = Literal["basic", "stream", "server"]

_TRUE, _FALSE = ("true", "1", "yes", "on"), ("false", "0", "no", "off")
_LIMITS = {
    "max_invocations": int,
    "idle_timeout": float,
    "caller_timeout": float,
    "max_sessions": int,
    "max_session_bytes": int,
    "shutdown_grace": float,
}


@dataclass(frozen=True, kw_only=True)
class HostLimits:
    """Bounds on a host's work and memory.

    Attributes:
        max_invocations: Runs at once in basic and stream mode; the next request gets 503.
        idle_timeout: Seconds without an event after which a run is cancelled.
        caller_timeout: Seconds that a caller may take to send a body, or go without reading.
        max_sessions: Sessions kept. The one unused for longest is evicted first.
        max_session_bytes: The size of all sessions' events and state together, as JSON.
        shutdown_grace: Seconds that stopping may take. Runs get all but the last five, or half
            of a grace under ten; the rest is for cancelling them and closing the agent.
    """

    max_invocations: int = 4
    idle_timeout: float = 120.0
    caller_timeout: float = 20.0
    max_sessions: int = 10_000
    max_session_bytes: int = 64 * 1024 * 1024
    shutdown_grace: float = 25.0

    def __post_init__(self) -> None:
        for limit in fields(self):
            if not getattr(self, limit.name) > 0:
                raise DefinitionError(f"HostLimits.{limit.name} must be above zero")


class Settings:
    """Reads values as env files leave them: padded, quoted, or blank for unset."""

    def __init__(self, environ: Mapping[str, str]) -> None:
        self._environ = environ

    def text(self, name: str) -> str | None:
        value = self._environ.get(name, "").strip()
        if len(value) > 1 and value[0] in "\"'" and value.count(value[0]) == 2:
            value = value[1:-1].strip() if value[-1] == value[0] else value
        return value or None

    def items(self, name: str) -> list[str]:
        given = (item.strip() for item in (self.text(name) or "").split(","))
        return list(dict.fromkeys(filter(None, given)))

    @property
    def mode(self) -> Mode:
        streaming = (self.text("AGENTKIT_STREAMING") or "false").lower()
        if streaming not in _TRUE + _FALSE:
            raise DefinitionError(f"AGENTKIT_STREAMING must be true or false, not {streaming!r}")
        mode = (self.text("AGENTKIT_MODE") or "basic").lower()
        if mode not in get_args(Mode):
            raise DefinitionError(f"AGENTKIT_MODE must be basic, stream or server, not {mode!r}")
        return "stream" if mode == "basic" and streaming in _TRUE else cast(Mode, mode)

    @property
    def bind_host(self) -> str:
        return (self.text("AGENTKIT_BIND_HOST") or "127.0.0.1").strip("[]")

    @property
    def port(self) -> int:
        port = self.text("PORT") or "8000"
        if not port.isdecimal() or int(port) > 65535:
            raise DefinitionError(f"PORT must be a number from 0 to 65535, not {port!r}")
        return int(port)

    @property
    def limits(self) -> HostLimits:
        given: dict[str, Any] = {}
        for limit, kind in _LIMITS.items():
            name = f"AGENTKIT_{limit.upper()}"
            if text := self.text(name):
                given[limit] = _positive(name, text, kind)
        return HostLimits(**given)


def _positive(name: str, text: str, kind: Callable[[str], float]) -> float:
    try:
        if (number := kind(text)) > 0:
            return number
    except ValueError:
        pass
    what = "a whole number" if kind is int else "a number"
    raise DefinitionError(f"{name} must be {what} above zero, not {text!r}")
