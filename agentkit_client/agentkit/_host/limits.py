"""The host's limits, and the clocks that hold turns, callers and a shutdown to them."""

import asyncio
import contextlib
import math
from collections.abc import AsyncIterator, Callable, Iterator
from dataclasses import dataclass, fields

import anyio
from aiohttp import web
from aiohttp.abc import AbstractStreamWriter
from aiohttp.typedefs import Handler

from agentkit_client.agentkit._host.replies import RefusalError, logger
from agentkit_client.errors import DefinitionError

_LOOK_AT_TURN = 0.1  # seconds
_LOOK_AT_CONNECTIONS = 0.25  # seconds
_FOR_CLOSING = 5.0  # seconds of the grace, or half of a short one


@dataclass(frozen=True, kw_only=True)
class HostLimits:
    """Bounds on a host's work and memory.

    Attributes:
        max_invocations: Runs at once in basic and stream mode; the next request gets 503.
        idle_timeout: Seconds without an event after which a run is cancelled.
        caller_timeout: Seconds that a caller may take to send a body, or go without reading.
        max_sessions: Sessions kept. The one unused for longest is evicted first.
        max_session_bytes: The size of all sessions' events and state together, as JSON.
        shutdown_grace: Seconds that stopping may take. Runs get all but the last five, or half
            of a grace under ten; the rest is for cancelling them and closing the agent.
    """

    max_invocations: int = 4
    idle_timeout: float = 120.0
    caller_timeout: float = 20.0
    max_sessions: int = 10_000
    max_session_bytes: int = 64 * 1024 * 1024
    shutdown_grace: float = 25.0

    def __post_init__(self) -> None:
        for limit in fields(self):
            if not getattr(self, limit.name) > 0:
                raise DefinitionError(f"HostLimits.{limit.name} must be above zero")


class Watchdog:
    """Cancels a turn that falls silent, loses its caller or is no longer wanted.

    It cancels once, so that the agent's own clean-up can still await. aiohttp tells a handler of
    a disconnect only if whoever runs the application asked for that, so the connection is looked
    at now and then.
    """

    def __init__(self, idle_timeout: float, is_connected: Callable[[], bool]) -> None:
        self.ended = asyncio.Event()
        self._idle_timeout = idle_timeout
        self._is_connected = is_connected
        self._loop = asyncio.get_running_loop()
        self._silent_since = self._loop.time()
        self._timeout = asyncio.timeout(None)
        self._why: str | None = None

    @contextlib.asynccontextmanager
    async def watching(self) -> AsyncIterator[None]:
        self._task = asyncio.current_task()
        self._next_look = self._loop.call_later(_LOOK_AT_TURN, self._look)
        try:
            async with self._timeout:
                yield
        except TimeoutError:
            if not self._timeout.expired():
                raise
            raise RefusalError(500, f"the invocation was cancelled: {self._why}") from None
        finally:
            self._next_look.cancel()
            self.ended.set()

    def on_waiting_for_caller(self) -> None:
        """A slow reader is not the agent's silence."""
        self._silent_since = math.inf

    def on_waiting_for_agent(self) -> None:
        self._silent_since = self._loop.time()

    def abort(self, why: str) -> None:
        if not (self._why or self.ended.is_set() or (self._task and self._task.cancelling())):
            self._why = why
            self._timeout.reschedule(self._loop.time())

    def _look(self) -> None:
        if not self._is_connected():
            self.abort("the caller has gone")
        elif self._loop.time() - self._silent_since >= self._idle_timeout:
            logger.warning("an invocation had no event for %g s", self._idle_timeout)
            self.abort(f"it had no event for {self._idle_timeout:g} s")
        if self._why is None:
            self._next_look = self._loop.call_later(_LOOK_AT_TURN, self._look)


class Grace:
    """The time that a shutdown may take: most of it for turns, the rest for closing the agent.

    Attributes:
        ends: On the event loop's clock; infinite until the shutdown begins.
    """

    def __init__(self) -> None:
        self.ends = math.inf
        self._turns_end = math.inf
        self._scopes: dict[anyio.CancelScope, bool] = {}

    def limit_to(self, seconds: float) -> None:
        """Begin it, or shorten what is left."""
        ends = asyncio.get_running_loop().time() + seconds
        self.ends = min(self.ends, ends)
        self._turns_end = min(self._turns_end, ends - min(_FOR_CLOSING, seconds / 2))
        self._set_deadlines()

    @contextlib.contextmanager
    def bounding(self, *, turns: bool = False) -> Iterator[anyio.CancelScope]:
        """Cancels the block when the grace ends, or the turns' share of it."""
        with anyio.CancelScope() as scope:
            self._scopes[scope] = turns
            self._set_deadlines()
            try:
                yield scope
            finally:
                del self._scopes[scope]

    def _set_deadlines(self) -> None:
        for scope, turns in self._scopes.items():
            scope.deadline = self._turns_end if turns else self.ends


@dataclass
class _Progress:
    """How much of a connection's latest reply had left this process, and since when."""

    writer: AbstractStreamWriter
    since: float
    sent: int = 0


class Connections:
    """Drops callers that stop reading, since aiohttp's writes have no timeout."""

    def __init__(self, timeout: float, grace: Grace) -> None:
        self._timeout = timeout
        self._grace = grace
        self._open: dict[web.RequestHandler, _Progress] = {}

    @web.middleware
    async def track(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        connection = request.protocol
        if connection not in self._open:
            # When it shuts down, aiohttp stops reading idle connections and leaves them open.
            request.task.add_done_callback(lambda task: _close(connection))
        self._open[connection] = _Progress(request.writer, asyncio.get_running_loop().time())
        return await handler(request)

    async def watching(self, app: web.Application) -> AsyncIterator[None]:
        watching = asyncio.create_task(self._watch())
        yield
        watching.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await watching

    async def _watch(self) -> None:
        while True:
            await asyncio.sleep(_LOOK_AT_CONNECTIONS)
            now = asyncio.get_running_loop().time()
            for connection, progress in list(self._open.items()):
                if connection.transport is None:
                    del self._open[connection]
                else:
                    self._look(connection.transport, progress, now)

    def _look(self, transport: asyncio.Transport, progress: _Progress, now: float) -> None:
        unsent = transport.get_write_buffer_size()
        sent = progress.writer.output_size - unsent
        if not unsent or sent != progress.sent:
            progress.sent, progress.since = sent, now
        elif now - progress.since >= self._timeout:
            logger.warning("a caller read nothing for %g s, and was dropped", self._timeout)
            transport.abort()
        if now > self._grace.ends + _LOOK_AT_CONNECTIONS:  # after a cancelled turn's last frame
            transport.abort()


def _close(connection: web.RequestHandler) -> None:
    if connection.transport is not None and not connection.transport.is_closing():
        connection.transport.close()
