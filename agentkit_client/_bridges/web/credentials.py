"""The headers that a service is sent, and keeping their secrets out of what it sends back."""

import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from agentkit_client._definition.server_tools import Secret
from agentkit_client._transport.headers import SHORTEST_SECRET, secrets_in
from agentkit_client.errors import DefinitionError


class Credentials:
    """What lets this process use the service at `url`.

    Attributes:
        host: Names the service in errors. The rest of its URL may hold a secret.
    """

    def __init__(
        self, url: str, headers: Mapping[str, str | Secret], secrets: Mapping[str, str]
    ) -> None:
        parts = urlsplit(url)
        self.host = parts.netloc.rpartition("@")[2]
        self.headers: dict[str, str] = {}
        hidden = [parts.password or "", *secrets_in(dict(parse_qsl(parts.query)))]
        for name, value in headers.items():
            if isinstance(value, Secret):
                hidden.append(self._secret(value.name, secrets))
                self.headers[name] = value.prefix + hidden[-1]
            else:
                self.headers[name] = value
        hidden += secrets_in(self.headers)
        spellings = [
            "".join(map(_any_spelling, each))
            for each in sorted(set(hidden), key=len, reverse=True)
            if len(each) >= SHORTEST_SECRET
        ]
        self._hidden = re.compile("|".join(spellings) or "(?!)")

    def hide(self, value: Any) -> Any:
        """Text or JSON data, with `***` for each secret. Services quote a key that they refuse."""
        if isinstance(value, str):
            return self._hidden.sub("***", value)
        if isinstance(value, list):
            return [self.hide(item) for item in value]
        if isinstance(value, dict):
            return {self.hide(key): self.hide(item) for key, item in value.items()}
        return value

    def _secret(self, name: str, secrets: Mapping[str, str]) -> str:
        value = secrets.get(name, "").strip()  # one that was read from a file ends in a line break
        if not value:
            raise DefinitionError(
                f"there is no secret named {name}, which the headers for {self.host} need: "
                f"set CONDUCTOR_SECRET_{name} where the store runs"
            )
        if not value.isprintable():
            raise DefinitionError(f"the secret {name} cannot be a header: it holds a line break")
        return value


def _any_spelling(character: str) -> str:
    """A pattern for the character itself, and for its escapes in JSON and in a URL."""
    if character.isascii() and character.isalnum():
        return character
    code = ord(character)
    return rf"(?:\\?{re.escape(character)}|(?i:\\u{code:04x}|%{code:02x}))"
