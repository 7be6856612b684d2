"""Settings of the HTTP client."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from ssl import SSLContext

from agentkit_client.errors import DefinitionError


@dataclass(frozen=True, kw_only=True)
class HttpOptions:
    """How to talk to the server. `HTTP_PROXY`, `HTTPS_PROXY` and `NO_PROXY` are honoured.

    Attributes:
        timeout: Seconds for one request, from connecting to the last byte. Streams are exempt.
        connect_timeout: Seconds to open a connection.
        retries: How often a call that is safe to repeat is tried again.
        headers: Sent with every request.
        ssl: A context for a private authority or a client certificate.
        max_connections: Ordinary calls in flight. Streams and task polls are not counted, so
            they cannot starve the others.
        max_message_bytes: The largest reply or event that is accepted.
    """

    timeout: float = 30.0
    connect_timeout: float = 5.0
    retries: int = 3
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    ssl: SSLContext | None = None
    max_connections: int = 100
    max_message_bytes: int = 64 * 1024 * 1024

    def __post_init__(self) -> None:
        for name in ("timeout", "connect_timeout", "max_connections", "max_message_bytes"):
            if getattr(self, name) <= 0:
                raise DefinitionError(f"HttpOptions.{name} must be above zero")
        for name, value in self.headers.items():
            if not (name + value).isprintable():
                raise DefinitionError(f"the header {name!r} holds a control character")
