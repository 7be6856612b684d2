"""The model servers that the operator lets the relay call."""

from collections.abc import Iterable

from agentkit_client._transport.http import Transport
from agentkit_client._transport.options import HttpOptions
from agentkit_client._transport.urls import parse_base_url
from agentkit_client.errors import DefinitionError
from agentkit_client.wire._relay import PUBLIC_ADDRESSES, api_root, upstream_name

_PROVIDERS = ", ".join(PUBLIC_ADDRESSES)


def transports_for(upstreams: Iterable[str]) -> dict[str, Transport]:
    """By the names that a call's address may hold. One transport may have two."""
    transports: dict[str, Transport] = {}
    for entry in upstreams:
        provider, url = _parse(entry.strip())
        transport = transports.get(upstream_name(url)) or Transport(
            parse_base_url(api_root(url)), HttpOptions()
        )
        transports[upstream_name(url)] = transport
        if provider and transports.setdefault(provider, transport) is not transport:
            raise DefinitionError(f"the relay was given two upstreams for {provider}")
    if not transports:
        raise DefinitionError(f"the relay needs an upstream: one of {_PROVIDERS}, or a URL")
    return transports


def why_missing(name: str) -> str:
    if name in PUBLIC_ADDRESSES:
        return f"{name} is not one of its upstreams; start it with --upstream {name}"
    return "this agent's base_url is not one of its upstreams; start it with --upstream THAT_URL"


def _parse(entry: str) -> tuple[str | None, str]:
    provider, _, url = (part.strip() for part in entry.partition("="))
    if provider.lower() in PUBLIC_ADDRESSES:
        return provider.lower(), url or PUBLIC_ADDRESSES[provider.lower()]
    if "://" not in provider:
        raise DefinitionError(
            f"an upstream is PROVIDER, PROVIDER=URL or http(s)://..., and {provider!r} is not "
            f"one of the providers {_PROVIDERS}"
        )
    return None, entry
