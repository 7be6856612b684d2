"""Server addresses, and users' text inside them."""

from urllib.parse import quote
from urllib.request import getproxies, proxy_bypass

from yarl import URL

from agentkit_client.errors import DefinitionError


def parse_base_url(text: str) -> URL:
    """A server's address as a person would type it, without its trailing slash."""
    text = text.strip()
    try:
        url = URL(text if "://" in text else f"http://{text}")
    except ValueError as error:
        raise DefinitionError(f"the server URL is not valid: {error}") from None
    if url.scheme not in ("http", "https") or not url.host or url.query_string:
        raise DefinitionError("the server URL must look like http(s)://host[:port][/path]")
    return url.with_path(url.raw_path.rstrip("/"), encoded=True)


def segment(text: str) -> str:
    """An id or name as exactly one path segment."""
    text = text.strip()
    if text in ("", ".", ".."):
        raise DefinitionError(f"{text!r} is not a valid id or name")
    return quote(text, safe="")


def proxy_for(url: URL) -> str | None:
    """The proxy that the environment names for `url`.

    aiohttp's `trust_env` would repeat this look-up in a thread for every request.
    """
    proxy = None if proxy_bypass(f"{url.host}:{url.port}") else getproxies().get(url.scheme)
    return f"http://{proxy}" if proxy and "://" not in proxy else proxy
