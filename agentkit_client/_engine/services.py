"""What the runs of one process share."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import anyio

from agentkit_client._definition.plan import PlannerDocument
from agentkit_client._definition.server_tools import ServerTool
from agentkit_client._definition.tool import Tool
from agentkit_client._engine.journal.entries import Entry
from agentkit_client._engine.store import RunRecord, Store
from agentkit_client._run.drafts import Piece
from agentkit_client._run.user_code import Threads
from agentkit_client.models._model import Connections
from agentkit_client.results import Message


class Web(Protocol):
    """Other services, as tools and as reading for a planner."""

    async def tools(self, tool: ServerTool, secrets: Mapping[str, str]) -> list[Tool[..., Any]]: ...

    async def document(self, document: PlannerDocument, secrets: Mapping[str, str]) -> str: ...


class Audience(Protocol):
    """Those who follow runs in this process, and so need not wait for the store's word."""

    def on_stored(self, run_id: str, position: int, entries: Sequence[Entry]) -> None: ...

    def on_piece(self, run_id: str, piece: Piece, so_far: Callable[[], Piece]) -> None:
        """`so_far` gives the whole draft, for one who has missed its beginning."""


@dataclass(frozen=True, kw_only=True)
class Services:
    """The engine's ways out of a run.

    Attributes:
        tool_slots: Bounds the tools that run at once.
        earlier_turns: What a run's model is shown of the turns before it. With a member's name,
            it leaves out the prompts that this member's guardrails have not passed.
    """

    store: Store
    connections: Connections
    threads: Threads
    tool_slots: anyio.CapacityLimiter
    web: Web
    audience: Audience
    earlier_turns: Callable[[RunRecord, str | None], Awaitable[list[Message]]]
