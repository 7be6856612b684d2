"""Keeping a page up to date with one turn, for the length of one response."""

import asyncio
import logging
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterable, Iterator
from contextlib import aclosing
from dataclasses import dataclass, field

import anyio

from agentkit_client import _codec
from agentkit_client._runtime.conversation import StoredTurn
from agentkit_client.errors import AgentError
from agentkit_client.ui._dialect import Dialect, Json, Prompt
from agentkit_client.ui._parts import Part, Text, TurnView, follows

logger = logging.getLogger("agentkit_client.ui")

UNAVAILABLE = "The chat cannot be reached just now. Please try again."
_KEEP_ALIVE = 15.0  # seconds; proxies drop a connection that is silent for long


def prompt_of(turn: StoredTurn) -> Prompt:
    return Prompt(turn.key or f"{turn.handle.execution_id}/prompt", turn.prompt)


def frames(chunks: Iterable[Json]) -> bytes:
    return "".join(f"data: {_codec.to_text(each)}\n\n" for each in chunks).encode()


async def fill(view: TurnView, turn: StoredTurn, on_change: Callable[[], None]) -> None:
    async with aclosing(turn.handle.stream(check=False)) as events:
        async for event in events:
            view.take(event)
            on_change()
            if view.asking:
                return


@dataclass(repr=False)
class Showing:
    """Sends the difference between the turn and what the page has, so a slow page skips ahead.

    Attributes:
        read_earlier: Reads the messages of the turns before this one.
        page_is_known: Whether we know what the page has of the turn. Of a new one it has nothing.
    """

    dialect: Dialect
    turn: StoredTurn
    view: TurnView
    read_earlier: Callable[[], Awaitable[list[Json]]]
    page_is_known: bool
    _earlier: list[Json] | None = field(default=None, init=False)
    _shown: dict[str, Part] = field(default_factory=dict, init=False)

    async def body(self, *, reports_failure: bool) -> AsyncGenerator[bytes, None]:
        dialect, view, changed = self.dialect, self.view, asyncio.Event()
        yield frames(dialect.begin(self.turn.handle.execution_id))
        # A task group cannot be held across a `yield`.
        filling = asyncio.create_task(fill(view, self.turn, changed.set))
        filling.add_done_callback(lambda _: changed.set())
        try:
            is_last = False
            while not is_last:
                with anyio.move_on_after(_KEEP_ALIVE):
                    await changed.wait()
                changed.clear()
                is_last = filling.done()
                yield frames(await self._news()) or b":\n\n"
            filling.result()
            failure = reports_failure and view.failure
        except AgentError as error:
            logger.warning("cannot show run %s: %s", self.turn.handle.execution_id, error)
            failure = UNAVAILABLE
        finally:
            filling.cancel()
        yield frames(dialect.fail(failure) if failure else dialect.finish(view)) + dialect.last_line

    async def _news(self) -> list[Json]:
        parts, news = {part.id: part for part in self.view.parts}, list[Json]()
        shown = self._shown.values()
        if not (self.page_is_known and all(follows(each, parts.get(each.id)) for each in shown)):
            news += await self._restate(list(parts.values()))
        return news + list(self._changes(parts.values()))

    async def _restate(self, parts: list[Part]) -> Iterator[Json]:
        dialect, history, whole = self.dialect, list[Json](), list[Part]()
        if dialect.restates_history:
            if self._earlier is None:
                self._earlier = await self.read_earlier()
            whole = [each for each in parts if not isinstance(each, Text) or each.is_done]
            run_id = self.turn.handle.execution_id
            history = self._earlier + dialect.messages(run_id, prompt_of(self.turn), whole)
        shown, self._shown = list(self._shown.values()), {part.id: part for part in whole}
        self.page_is_known = True
        return dialect.restate(history, shown)

    def _changes(self, parts: Iterable[Part]) -> Iterator[Json]:
        for part in parts:
            if (before := self._shown.get(part.id)) != part:
                self._shown[part.id] = part
                yield from self.dialect.change(before, part)
