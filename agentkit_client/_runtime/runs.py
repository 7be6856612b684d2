"""The engine's runs that a runtime starts, attaches to and serves."""

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any
from weakref import WeakValueDictionary

import anyio

from agentkit_client._engine.journal.entries import Entry
from agentkit_client._engine.services import Services, Web
from agentkit_client._engine.store import NewRun, RunRecord, Store
from agentkit_client._run.drafts import Piece
from agentkit_client._run.handle import AgentHandle
from agentkit_client._run.limits import Limits
from agentkit_client._run.supervisor import BackgroundCall, Supervisor
from agentkit_client._run.user_code import Threads
from agentkit_client._runtime.following import Following
from agentkit_client._runtime.steering import StoredRun
from agentkit_client._runtime.turns import Turns
from agentkit_client._runtime.worker import Claim, Equipment, Worker
from agentkit_client.errors import AgentError, RuntimeClosedError, UnsupportedError
from agentkit_client.models._model import Connections
from agentkit_client.results import Message


@dataclass(eq=False, repr=False)
class Runs:
    """It is the audience of this process's worker, and passes the news to each run's follower.

    Attributes:
        active: The runs that are watched now.
    """

    store: Store
    supervisor: Supervisor
    limits: Limits
    turns: Turns
    web: Web
    deps: object

    def __post_init__(self) -> None:
        self.connections = Connections()
        services = Services(
            store=self.store,
            connections=self.connections,
            threads=Threads(self.limits.max_threads, self.supervisor),
            tool_slots=anyio.CapacityLimiter(self.limits.max_tool_calls),
            web=self.web,
            audience=self,
            earlier_turns=self._earlier_turns,
        )
        self.worker = Worker(services, self.supervisor, self._equipment_for, self.deps)
        self.active: set[Following] = set()
        self._followings: WeakValueDictionary[str, StoredRun] = WeakValueDictionary()
        self._closed: AgentError | None = None

    @property
    def runs(self) -> int:
        return len(self.active)

    @property
    def open_pauses(self) -> int:
        return sum(each.open_pauses for each in tuple(self.active))

    def missing_workers(self) -> dict[str, list[str]]:
        missing: dict[str, list[str]] = {}
        for each in self.active:
            if each.missing_worker:
                missing.setdefault(each.missing_worker, []).append(each.id)
        return missing

    async def start(self, new: NewRun, equipment: Equipment | None) -> AgentHandle[Any] | str:
        """A handle, or the id of the earlier run that the start joined."""
        # Once it is sent, a run may exist, so it is served even if the caller gives up.
        launch = partial(self._launch, new, equipment)
        return await BackgroundCall(self.supervisor, launch).result()

    def attach(self, record: RunRecord, equipment: Equipment | None) -> AgentHandle[Any]:
        if equipment and equipment.deps is not None and not record.start.has_deps:
            raise UnsupportedError(
                f"run {record.id} was started without deps, so it shares its queue with other "
                "runs: give deps to the runtime instead"
            )
        return self._handle(self._follow(record, equipment, is_new=False), equipment)

    def fail(self, error: AgentError) -> None:
        """Raise `error` in all who wait. If the runtime is closing, that is for good."""
        if isinstance(error, RuntimeClosedError):
            self._closed = error
        for following in list(self._followings.values()):
            following.feed.fail(error, for_good=error is self._closed)
            if self._closed:
                following.abandon()

    def on_stored(self, run_id: str, position: int, entries: Sequence[Entry]) -> None:
        if following := self._followings.get(run_id):
            following.on_stored(position, entries)

    def on_piece(self, run_id: str, piece: Piece, so_far: Callable[[], Piece]) -> None:
        following = self._followings.get(run_id)
        if following and following.is_current and not following.feed.add_to_draft(piece):
            following.feed.add_to_draft(so_far())

    async def _launch(self, new: NewRun, equipment: Equipment | None) -> AgentHandle[Any] | str:
        with contextlib.ExitStack() as starting:
            if equipment:  # the store may offer the run before it has said that it started
                starting.callback(self.worker.claim(new.queue, Claim(equipment, lambda _: None)))
            run_id, has_joined = await self.store.start(new)
            if has_joined:
                return run_id
            record = RunRecord(
                id=run_id,
                definition=new.definition,
                start=new.start,
                queue=new.queue,
                version=new.version,
                created_at=self.store.now(),
            )
            return self._handle(self._follow(record, equipment, is_new=True), equipment)

    def _follow(self, record: RunRecord, equipment: Equipment | None, *, is_new: bool) -> StoredRun:
        following = self._following_of(record)
        if following is None or following.feed.result:  # one that ended may have been retried
            following = StoredRun(self, record, is_new=is_new)
            self._followings[record.id] = following
        if equipment and record.start.has_deps and equipment.deps is None:
            equipment = None  # the runtime's deps may be another tenant's
        if self._closed:  # its start or attach was under way
            following.feed.fail(self._closed, for_good=True)
        elif equipment and (equipment.program or not following.equipment):
            following.serve(equipment)
        return following

    def _handle(self, run: StoredRun, equipment: Equipment | None) -> AgentHandle[Any]:
        return AgentHandle(
            run,
            equipment and equipment.program and equipment.program.output_type,
            retry=partial(self._retry, run.record, equipment),
            read_private=run.private,
            send=run.send,
            delete=run.delete,
        )

    async def _retry(self, record: RunRecord, equipment: Equipment | None, _: bool) -> StoredRun:
        await StoredRun(self, record, is_new=False).retry()
        return self._follow(record, equipment, is_new=False)

    def _following_of(self, record: RunRecord) -> StoredRun | None:
        following = self._followings.get(record.id)
        is_same = following is not None and following.record.start.nonce == record.start.nonce
        return following if is_same else None

    def _equipment_for(self, record: RunRecord) -> Equipment | None:
        following = self._following_of(record)
        return following.equipment_now if following else None

    async def _earlier_turns(self, record: RunRecord, member: str | None) -> list[Message]:
        """Read at each lease, since one may have been deleted. The run's result has them too."""
        earlier = await self.turns.before(record, member)
        if member is None and (following := self._following_of(record)):
            following.earlier = earlier
        return earlier
