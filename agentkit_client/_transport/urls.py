"""Server addresses, and users' text inside them."""

import contextlib
import re
from collections.abc import Mapping
from urllib.parse import quote
from urllib.request import getproxies, proxy_bypass

from yarl import URL

from agentkit_client.errors import DefinitionError

_NEEDS_NO_QUOTING = re.compile(r"[A-Za-z0-9_.-]*")


def parse_base_url(text: str) -> URL:
    """A server's address as a person would type it, without its trailing slash."""
    url = _parse(text, "the server URL")
    if url.scheme not in ("http", "https") or url.query_string:
        raise DefinitionError("the server URL must look like http(s)://host[:port][/path]")
    return url.with_path(url.raw_path.rstrip("/"), encoded=True)


def segment(text: str) -> str:
    """An id or name as exactly one path segment."""
    text = text.strip()
    if text in ("", ".", ".."):
        raise DefinitionError(f"{text!r} is not a valid id or name")
    return _quoted(text)


def query_string(query: Mapping[str, object]) -> str:
    """With its `?`, or empty. Names are ours, and values that are `None` are left out."""
    pairs = [f"{name}={_quoted(str(value))}" for name, value in query.items() if value is not None]
    return f"?{'&'.join(pairs)}" if pairs else ""


def proxy_for(url: URL) -> URL | None:
    """The proxy that the environment names for `url`.

    aiohttp's `trust_env` would repeat this look-up in a thread for every request.
    """
    proxy = None if proxy_bypass(f"{url.host}:{url.port}") else getproxies().get(url.scheme)
    return _parse(proxy, f"{url.scheme.upper()}_PROXY") if proxy else None


def without_secrets(location: str) -> str:
    """An address that a server named. A login page's has tokens in its query."""
    return re.sub(r"(?<=//)[^/]*@|[?#;].*", "", location)


def _quoted(text: str) -> str:
    if _NEEDS_NO_QUOTING.fullmatch(text):  # nearly every id, and quicker than `quote`
        return text
    try:
        return quote(text, safe="")
    except UnicodeEncodeError as error:
        raise DefinitionError(f"the text cannot be sent in a URL: {error}") from None


def _parse(text: str, what: str) -> URL:
    """The error never quotes `text`, which may hold a password."""
    text = text.strip()
    with contextlib.suppress(ValueError):
        url = URL(text if "://" in text else f"http://{text}")
        if url.host:
            return url
    raise DefinitionError(
        f"{what} is not valid: check its host and port, and percent-encode any password in it"
    )
