"""Reading runs' text from the relay. Its failures cost the preview and nothing else."""

import asyncio
import contextlib
import logging
import os
from collections import Counter
from collections.abc import Iterator
from functools import partial

import anyio
import msgspec
from yarl import URL

from agentkit_client._run.feed import Feed
from agentkit_client._run.supervisor import Supervisor
from agentkit_client._transport.http import Request, Transport
from agentkit_client._transport.retry import backoff
from agentkit_client._transport.urls import parse_base_url, segment
from agentkit_client.errors import AgentError, DefinitionError
from agentkit_client.wire._relay import DELTAS_PATH, Piece

logger = logging.getLogger("agentkit_client")

_IDLE_TIMEOUT = 50.0  # three missed heartbeats

_decode = msgspec.json.Decoder(Piece).decode


def relay_address(given: str | None) -> URL | None:
    """A blank address turns the relay off, whatever the environment says."""
    text = (os.environ.get("AGENTKIT_RELAY_URL", "") if given is None else given).strip()
    try:
        return parse_base_url(text) if text else None
    except DefinitionError as error:
        raise DefinitionError(f"relay (AGENTKIT_RELAY_URL): {error}") from None


class DeltaStreams:
    """Holds one stream from the relay for each run whose events somebody is reading."""

    def __init__(self, conductor: Transport, relay: URL, supervisor: Supervisor) -> None:
        self._relay = conductor.beside(relay)
        self._relay.open()
        self._supervisor = supervisor
        self._streams: dict[Feed, asyncio.Task[None]] = {}
        self._readers: Counter[Feed] = Counter()
        self._is_failing = False

    async def close(self) -> None:
        await self._relay.close()

    @contextlib.contextmanager
    def added_to(
        self, watching: contextlib.AbstractContextManager[None], feed: Feed
    ) -> Iterator[None]:
        """Keep the drafts in `feed` current for as long as `watching` keeps its events."""
        with watching:
            if feed not in self._streams and feed.result is None:
                self._streams[feed] = self._supervisor.spawn_bare(partial(self._follow, feed))
            self._readers[feed] += 1
            try:
                yield
            finally:
                self._readers[feed] -= 1
                if not self._readers[feed]:
                    del self._readers[feed]
                    if stream := self._streams.pop(feed, None):
                        stream.cancel()

    async def _follow(self, feed: Feed) -> None:
        request = Request("GET", DELTAS_PATH.format(root_id=segment(feed.execution_id)))
        failures = 0
        while feed.result is None:
            try:
                with await self._relay.hold(request, idle_timeout=_IDLE_TIMEOUT) as reply:
                    self._is_failing, stream = False, reply.events()
                    while (frames := await stream.read()) and feed.result is None:
                        for frame in frames:
                            feed.add_to_draft(_decode(frame.data))
                        failures = 0
            except (AgentError, msgspec.MsgspecError) as error:
                if not self._is_failing and not self._supervisor.is_closing:
                    logger.warning("answers will arrive whole until the relay is back: %s", error)
                self._is_failing = True
            failures += 1
            await anyio.sleep(backoff(failures))
