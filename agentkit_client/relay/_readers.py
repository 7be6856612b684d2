"""The side of the relay that runtimes read from."""

import contextlib

import anyio
import msgspec
from aiohttp import web

from agentkit_client._transport import retry
from agentkit_client._transport.http import Request, Transport
from agentkit_client._transport.urls import segment
from agentkit_client.errors import AgentError
from agentkit_client.relay._drafts import DraftBoard
from agentkit_client.relay._forwarding import headers_of, passed_back, refusal
from agentkit_client.wire import AgentStatusResponse
from agentkit_client.wire._relay import DELTAS_PATH

_HEARTBEAT = 15.0
_CHECK_AGAIN_AFTER = 300.0  # the stream ends, and the reader must prove its right anew
_HEADERS = {
    "Content-Type": "text/event-stream",
    "Cache-Control": "no-store",
    "X-Accel-Buffering": "no",
}


class Readers:
    """Streams a run's drafts to those whom Conductor lets read that run."""

    def __init__(self, conductor: Transport, board: DraftBoard) -> None:
        self._conductor = conductor
        self._board = board
        self._is_closing = False

    def routes(self) -> list[web.RouteDef]:
        return [web.get(DELTAS_PATH, self._stream, allow_head=False)]

    async def keep_alive(self) -> None:
        """A reader that is woken with nothing to read is sent a heartbeat."""
        while True:
            await anyio.sleep(_HEARTBEAT)
            self._board.wake_readers()

    def dismiss(self) -> None:
        self._is_closing = True
        self._board.wake_readers()

    async def _stream(self, http: web.Request) -> web.StreamResponse:
        root_id = http.match_info["root_id"]
        try:
            check = Request("GET", f"/agent/{segment(root_id)}/status", headers=headers_of(http))
            run = await self._conductor.fetch(check, AgentStatusResponse, retry=retry.if_transient)
        except AgentError as error:
            return passed_back(error)
        if run.execution_id != root_id:  # such as a login page's JSON
            return refusal(403, "Conductor did not confirm that you may read this run")
        response = web.StreamResponse(headers=_HEADERS)
        await response.prepare(http)
        ends_at = anyio.current_time() + _CHECK_AGAIN_AFTER
        with self._board.reading(root_id) as reader, contextlib.suppress(ConnectionError):
            while not self._is_closing and anyio.current_time() < ends_at:
                pieces = map(msgspec.json.encode, reader.unread())
                events = b"".join(b"id:0\nevent:delta\ndata:%s\n\n" % each for each in pieces)
                await response.write(events or b":\n\n")
                await reader.has_news.wait()
        return response
