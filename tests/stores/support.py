"""A store with short ways to do what every test of it does."""

import asyncio
import uuid
from contextlib import asynccontextmanager
from datetime import UTC, datetime, timedelta

from agentkit_client import AgentClient, Limits, Pause, Status
from agentkit_client._conductor.store.facade import ConductorStore
from agentkit_client._engine.start import ConversationTurn, Start
from agentkit_client._engine.store import Definition, Ending, Letter, NewRun, Queue
from agentkit_client._run.supervisor import Supervisor
from agentkit_client._sqlite.store import SqliteStore

DONE = Ending(status=Status.COMPLETED, text="done", finish_reason="STOP")
FAILED = Ending(status=Status.FAILED, reason="it broke")


def unique(name):
    return f"{name}_{uuid.uuid4().hex[:8]}"


def definition(name, edition=1, **fields):
    data = f'{{"name": "{name}",  "edition": {edition}}}'.encode()
    return Definition(name=name, digest=f"{name}{edition}", data=data, **fields)


def letter(kind="signal", key=None, body=b'"hello"'):
    return Letter(id=uuid.uuid4().hex, kind=kind, key=key, body=body)


def answer(pause, body=b'{"approved":true}'):
    return letter("answer", pause.id, body)


def pause(run_id, agent, question="Which one?", *, expires_in=None):
    now = datetime.now(UTC)
    return Pause(
        id=unique("pause"),
        execution_id=run_id,
        root_id=run_id,
        agent_name=agent,
        kind="question",
        question=question,
        created_at=now,
        expires_at=None if expires_in is None else now + timedelta(seconds=expires_in),
    )


async def collect(items):
    return [item async for item in items]


async def eventually(read, expected):
    """For what a search index answers, which can be a moment behind."""
    for _ in range(200):
        if await read() == expected:
            return
        await asyncio.sleep(0.05)
    assert await read() == expected


@asynccontextmanager
async def opened(url, agent="agent", namespace=None, **limits):
    if url.strip().lower().startswith("sqlite"):
        async with _supervised(SqliteStore(url, Limits(**limits), namespace), agent) as process:
            yield process
        return
    async with (
        AgentClient(url) as client,
        _supervised(ConductorStore(client, Limits(**limits), namespace), agent) as process,
    ):
        yield process


@asynccontextmanager
async def _supervised(store, agent):
    crashes = []
    supervisor = Supervisor(
        on_crash=crashes.append, wind_down=store.stop_serving, clean_up=store.close
    )
    await supervisor.open()
    try:
        await store.open(supervisor)
        yield Process(store, agent)
    finally:
        await supervisor.close()
    assert not crashes


class Process:
    """One store object, as one process has it, and the runs of one agent."""

    def __init__(self, store, agent):
        self.store = store
        self.agent = agent
        self.leases = asyncio.Queue()

    async def start(self, *, label=None, start=None, defined=None, **fields):
        new = NewRun(
            definition=defined or definition(self.agent),
            start=start or Start(prompt="go"),
            queue=Queue(self.agent, label),
            **fields,
        )
        run_id, self.joined = await self.store.start(new)
        return run_id

    async def start_turn(self, conversation_id, number):
        return await self.start(start=Start(turn=ConversationTurn(conversation_id, number)))

    def serve(self, label=None):
        offer = self.leases.put_nowait
        return self.store.serve(Queue(self.agent, label), offer, offer)

    async def lease(self):
        offered = await asyncio.wait_for(self.leases.get(), 60)
        if isinstance(offered, Exception):
            raise offered
        return offered

    async def take(self, label=None):
        """Serve until one run is offered."""
        stop = self.serve(label)
        try:
            return await self.lease()
        finally:
            stop()

    async def hold(self, **fields):
        """The lease of a new run."""
        run_id = await self.start(**fields)
        lease = await self.take()
        assert lease.run.id == run_id
        return lease

    async def until(self, run_id, condition, *, closely=False):
        """The run once it meets the condition. It is read again only when the store has news."""
        news = asyncio.Event()
        stop = self.store.watch(run_id, news.set, closely=closely)
        try:
            while not condition(progress := await self.store.read(run_id)):
                await asyncio.wait_for(news.wait(), 30)
                news.clear()
            return progress
        finally:
            stop()

    async def run_ids(self, **wanted):
        runs = await collect(self.store.runs({"agent": self.agent} | wanted))
        return [run.execution_id for run in runs]

    async def inbox(self):
        return await collect(self.store.pauses(self.agent))
