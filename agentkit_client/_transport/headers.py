"""The headers that go with every request, and keeping their secrets out of errors."""

import base64
import re
from collections.abc import Iterable, Mapping

from multidict import CIMultiDict
from yarl import URL

from agentkit_client._transport.options import HttpOptions
from agentkit_client.errors import DefinitionError

PROXY_LOGIN = "Proxy-Authorization"

_NAMES_A_SECRET = re.compile("auth|cookie|key|password|secret|token", re.IGNORECASE)
SHORTEST_SECRET = 6  # a shorter one would match inside ordinary words


def standing_headers(url: URL, options: HttpOptions) -> CIMultiDict[str]:
    """The user's headers, with any login in `url` as one more."""
    headers = CIMultiDict(options.headers)
    if url.user is not None or url.password is not None:
        if "Authorization" in headers:
            raise DefinitionError(
                "the URL has credentials and so has the Authorization header: keep one of them"
            )
        headers["Authorization"] = _basic(f"{url.user or ''}:{url.password or ''}")
    if options.token and options.token_header in headers:
        raise DefinitionError(
            f"HttpOptions.token would replace the credentials in the {options.token_header} "
            "header, which come from the URL, api_key or headers: keep one of them"
        )
    return headers


def secrets_in(headers: Mapping[str, str]) -> list[str]:
    """The values of the headers that look like credentials, less a scheme such as `Bearer`."""
    values = (value for name, value in headers.items() if _NAMES_A_SECRET.search(name))
    return [value.split(" ", 1)[-1] for value in values]


def redact(text: str, secrets: Iterable[str]) -> str:
    for secret in sorted(secrets, key=len, reverse=True):
        if len(secret) >= SHORTEST_SECRET:
            text = text.replace(secret, "***")
    return text


def _basic(login: str) -> str:
    encoding = "latin-1" if max(login) <= "\xff" else "utf-8"
    return f"Basic {base64.b64encode(login.encode(encoding)).decode()}"
