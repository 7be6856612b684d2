"""Sharing out the numbers of versions.

On PostgreSQL, two who add one version at the same moment are both told that they did.
"""

import uuid

import anyio

from agentkit_client._conductor.store.catalog import Catalog
from agentkit_client._conductor.store.records import Records
from agentkit_client._conductor.store.server import Server

_HELD_FOR = 10.0  # seconds, after which its holder has died, or its version has been deleted
_LOOK_AGAIN_AFTER = 0.25


class VersionNumbers:
    def __init__(self, server: Server, catalog: Catalog) -> None:
        self._records = Records(server, catalog)

    async def reserve(self, name: str, version: int, digest: str) -> bool:
        """False, after a moment, if another definition is about to get that number."""
        key = f"version-{name}-{version}"
        while (holder := await self._records.claim(key, digest)).value != digest:
            if await self._servers_time() < holder.at + _HELD_FOR:
                await anyio.sleep(_LOOK_AGAIN_AFTER)
                return False
            key += "-again"
        return True

    async def _servers_time(self) -> float:
        """A process that only deploys has had nothing to set its clock by."""
        record = await self._records.claim(key := uuid.uuid4().hex, "now")
        await self._records.remove(key)
        return record.at
