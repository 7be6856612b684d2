"""The open pauses of all runs. The search index says where to look, and each run has the rest."""

import itertools
from collections.abc import AsyncGenerator, Sequence

import msgspec

from agentkit_client._conductor.namespace import Namespace
from agentkit_client._conductor.store import shape
from agentkit_client._conductor.store.execution import Execution
from agentkit_client._conductor.store.packing import PACKED, unpack
from agentkit_client._conductor.store.records import together
from agentkit_client._conductor.store.run import Run, Runs
from agentkit_client._conductor.store.server import Server, found
from agentkit_client._conductor.store.shape import PauseSummary
from agentkit_client._engine.journal.ledger import Ledger
from agentkit_client.results import Pause
from agentkit_client.wire._base import Wire

_OPEN = f"taskDefName='{shape.ASK_NAME}' AND status='IN_PROGRESS'"
_PAGE = 500
_AT_ONCE = 16


class _Hit(Wire):
    input: str | None = None


class _Hits(msgspec.Struct):
    results: list[_Hit]


class Inbox:
    def __init__(self, server: Server, runs: Runs, namespace: Namespace) -> None:
        self._server = server
        self._runs = runs
        self._namespace = namespace

    async def pauses(self, agent: str | None) -> AsyncGenerator[Pause, None]:
        """A run that rests again may bring an old pause, so all are sorted before any is read."""
        places = iter(sorted({place async for place in self._places(agent)}))
        while batch := list(itertools.islice(places, _AT_ONCE)):
            for pause in await together(self._read(each.run_id, each.id) for each in batch):
                if pause:
                    yield pause

    async def _places(self, agent: str | None) -> AsyncGenerator[PauseSummary, None]:
        for start in itertools.count(0, _PAGE // 2):  # pages overlap, as answers shift the rest
            query = {"query": _OPEN, "sort": "startTime:ASC", "start": start, "size": _PAGE}
            hits = (await self._server.get("/tasks/search", _Hits, **query)).results
            for summary in itertools.chain(*map(_summaries, hits)):
                owner = self._namespace.own(summary.workflow_name)
                if owner and agent in (None, owner, summary.agent_name):
                    yield summary
            if len(hits) < _PAGE:
                return

    async def _read(self, run_id: str, pause_id: str) -> Pause | None:
        execution = await found(self._server.execution(run_id))
        if execution is None or execution.status.ended:
            return None
        if self._namespace.own(execution.workflow_definition.name) is None:
            return None
        run, now = self._runs.of(execution), self._server.clock.now()
        await run.mail.catch_up(execution)
        if all(letter.key != pause_id for letter in run.mail.letters):
            for pause in await _unanswered(run, execution):
                has_expired = pause.expires_at is not None and pause.expires_at.timestamp() <= now
                if pause.id == pause_id and not has_expired:
                    return pause
        return None


async def _unanswered(run: Run, execution: Execution) -> Sequence[Pause]:
    if execution.counts_every_page:
        page = await run.journal.get(execution.pages - 1)
        if page and page.rest:
            return page.rest.pauses
    await run.journal.catch_up(execution.pages, beyond=True)
    return Ledger.of(run.id, run.entries()).pauses()


def _summaries(hit: _Hit) -> list[PauseSummary]:
    """A hit has its task's input only as text, where a call's arguments may look like our word."""
    for word in PACKED.findall(hit.input or ""):
        try:
            return unpack(word, list[PauseSummary])
        except Exception:
            continue
    return []
