"""Settings of the HTTP client."""

import re
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from ssl import SSLContext
from typing import TypeAlias

from agentkit_client.errors import DefinitionError

TokenCallback: TypeAlias = Callable[[], str | Awaitable[str]]
"""Returns a token that is valid now. It may be a plain or an async function."""

_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)


@dataclass(frozen=True, kw_only=True)
class HttpOptions:
    """How to talk to the server. `HTTP_PROXY`, `HTTPS_PROXY` and `NO_PROXY` are honoured.

    Attributes:
        timeout: Seconds for one request, from connecting to the last byte. Streams are exempt.
        connect_timeout: Seconds to open a connection, through any proxy.
        retries: How often a call that is safe to repeat is tried again.
        headers: Sent with every request.
        token: Asked for a token at most once a minute, and again when the server answers 401.
        token_header: Where the token goes. In `Authorization`, it follows `Bearer`.
        ssl: A context for a private authority or a client certificate.
        max_connections: Ordinary calls in flight. Streams and task polls are not counted, so
            they cannot starve the others.
        max_message_bytes: The largest reply or event that is accepted.
    """

    timeout: float = 30.0
    connect_timeout: float = 5.0
    retries: int = 3
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    token: TokenCallback | None = field(default=None, repr=False)
    token_header: str = "Authorization"
    ssl: SSLContext | None = None
    max_connections: int = 100
    max_message_bytes: int = 64 * 1024 * 1024

    def __post_init__(self) -> None:
        for name in ("timeout", "connect_timeout", "max_connections", "max_message_bytes"):
            if getattr(self, name) <= 0:
                raise DefinitionError(f"HttpOptions.{name} must be above zero")
        if self.token is not None and not callable(self.token):
            raise DefinitionError("HttpOptions.token must be a function that returns the token")
        for name, value in [*self.headers.items(), (self.token_header, "")]:
            if not isinstance(name, str) or not isinstance(value, str):
                raise DefinitionError(f"the header {name!r} needs a str for its name and value")
            if not (name + value).isprintable():
                raise DefinitionError(f"the header {name!r} holds a control character")
            if not _HEADER_NAME.fullmatch(name):
                # Not quoted, since it may be a whole line such as `Authorization: Bearer ...`.
                raise DefinitionError("a header's name is blank, or has a space, colon or the like")
