"""The connections that one runtime keeps to providers."""

from yarl import URL

from agentkit_client._transport.http import Transport
from agentkit_client._transport.options import HttpOptions

_OPTIONS = HttpOptions(connect_timeout=15.0)


class Connections:
    """A pool without a limit for each address, opened when it is first used."""

    def __init__(self) -> None:
        self._transports: dict[URL, Transport] = {}

    def to(self, url: URL) -> Transport:
        if url not in self._transports:
            transport = Transport(url, _OPTIONS)
            transport.open()
            self._transports[url] = transport
        return self._transports[url]

    async def aclose(self) -> None:
        while self._transports:
            await self._transports.popitem()[1].close()
