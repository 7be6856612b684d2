"""What the engine and the runtime need of the place where runs are kept.

A store keeps three things for each run: how it was started, a journal that only the holder of its
lease adds to, and mail that anybody may add to. Entries, definitions and the bodies of letters are
UTF-8 JSON that a store never looks into, and gives back byte for byte. Times are seconds since the
epoch, on the store's clock. A run or an agent that does not exist raises `AgentNotFoundError`.
"""

from collections.abc import AsyncGenerator, Callable, Mapping, Sequence
from datetime import datetime
from typing import Any, Literal, Protocol, TypeAlias

import anyio
import msgspec

from agentkit_client._engine.start import Start
from agentkit_client._run.listings import RunFilter, RunSummary, Schedule
from agentkit_client._run.supervisor import Supervisor
from agentkit_client.errors import AgentError
from agentkit_client.results import Pause, Status

MAX_ENTRY_BYTES = 2_500_000  # also the most for a start, with its definition
MAX_LETTER_BYTES = 1_000_000

Stop: TypeAlias = Callable[[], None]


class LeaseLostError(Exception):
    """The run was cancelled, timed out or was deleted, or another worker has taken it over."""


class Definition(msgspec.Struct, frozen=True, kw_only=True):
    """An agent's data, without its functions.

    Attributes:
        digest: Equal for equal `data`.
        secrets: The names that its leases should bring, where the store has them.
        timeout: Seconds after which the store ends a run as `TIMED_OUT`.
        description: For other clients' lists of agents, as is `model`.
    """

    name: str
    digest: str
    data: bytes
    secrets: list[str] = []
    timeout: float | None = None
    description: str = ""
    model: str = ""


class Deployed(msgspec.Struct, frozen=True, kw_only=True):
    """One version of an agent. It has no `definition` if the server runs it in its own loop."""

    name: str
    version: int
    created_at: datetime | None = None
    definition: Definition | None = None


class Queue(msgspec.Struct, frozen=True):
    """Where runs wait for a worker. Without a `label`, it is the one for a start by name."""

    agent: str
    label: str | None = None


class NewRun(msgspec.Struct, frozen=True, kw_only=True):
    """A start. It never changes what is deployed.

    Attributes:
        version: That of `definition` if it is a deployed one, and otherwise 0.
        key: A later start of the agent with this key joins the first, whatever its definition.
            A turn of a conversation has none: it joins the run that has the same number.
        timeout: In place of the definition's.
    """

    definition: Definition
    start: Start
    queue: Queue
    version: int = 0
    key: str | None = None
    timeout: float | None = None


class RunRecord(msgspec.Struct, frozen=True, kw_only=True):
    """The part of a run that never changes."""

    id: str
    definition: Definition
    start: Start
    queue: Queue
    version: int = 0
    created_at: float = 0.0


class Letter(msgspec.Struct, frozen=True, kw_only=True):
    """Something for a run, from outside. All but a signal wake a run that rests.

    Attributes:
        id: Made by the sender, so that a letter which is sent twice arrives once.
        key: A run keeps only the first letter with this key. An answer has its pause's id.
        body: An answer's object, a signal's text, or a message's `{"name": ..., "data": ...}`.
        at: Set by the store.
    """

    id: str
    kind: Literal["answer", "signal", "stop", "message"]
    key: str | None = None
    body: bytes = b"null"
    at: float = 0.0

    @property
    def wakes(self) -> bool:
        return self.kind != "signal"

    def kept_in(self, mail: Sequence["Letter"]) -> "Letter | None":
        """This letter if it has arrived, or the one that holds its key."""
        for each in mail:
            if each.id == self.id or (self.key is not None and each.key == self.key):
                return each
        return None


class Progress(msgspec.Struct, frozen=True, kw_only=True):
    """A run at one moment.

    Attributes:
        phase: A run is `queued` while it waits for a worker, `held` under a lease, and `resting`
            after `Lease.rest` until something wakes it.
        entries: Those from the position that was asked for. Once stored, none changes or goes.
        mail: All of it, in the order of arrival.
        created_at: Where a deleted run's id can be used again, it tells the two apart.
        preview: What the lease's holder last gave to `Lease.preview`.
    """

    status: Status
    phase: Literal["queued", "held", "resting", "ended"]
    reason: str | None = None
    entries: Sequence[bytes] = ()
    mail: Sequence[Letter] = ()
    created_at: float = 0.0
    preview: bytes | None = None


class Rest(msgspec.Struct, frozen=True, kw_only=True):
    """What a run waits for while no worker holds it.

    Attributes:
        mail_seen: How many letters the worker had. A later one that wakes runs does so even if
            it came before the rest began.
        pauses: For the inbox, oldest first. Other clients see and answer the first.
        until: When it is queued again at the latest, whether or not any process is up.
        wants_messages: Whether it waits for a message, which other clients may send too.
    """

    mail_seen: int
    pauses: Sequence[Pause] = ()
    until: float | None = None
    wants_messages: bool = False


class Ending(msgspec.Struct, frozen=True, kw_only=True):
    """How a run ended, for the store's own status and for other clients."""

    status: Status
    text: str = ""
    finish_reason: str | None = None
    reason: str | None = None


class Lease(Protocol):
    """One worker's hold on a run, which the store renews until one of the last three methods.

    The engine awaits one write at a time, and cancels none. Each outlasts an outage or a full
    disk, and raises `LeaseLostError` if the run is no longer this worker's. `look`, `preview`
    and `list_pauses` may come beside a write. A suspended run keeps its lease, and takes writes.

    Attributes:
        entries: The whole journal, as it was when the lease began.
        retried_at: When the run was last retried, or else 0.
        lost: Set when the run is no longer this worker's: at once if this process cancelled it,
            and otherwise within about two seconds.
    """

    run: RunRecord
    entries: Sequence[bytes]
    retried_at: float
    lost: anyio.Event

    @property
    def secrets(self) -> Mapping[str, str]:
        """Those of `Definition.secrets` that the store has."""

    async def append(self, entries: Sequence[bytes], *, fence: bool) -> None:
        """Store entries, all or none. There may be none, or many of `MAX_ENTRY_BYTES`.

        With `fence`, return only if no other worker has written since this lease began and none
        can write on the journal as it was before. Every tool call waits for that.
        """

    async def look(self) -> tuple[Status, Sequence[Letter]]:
        """The run's status and all its mail, as of now. It is called twice in each turn."""

    def preview(self, render: Callable[[], bytes]) -> None:
        """Note that the text under way has changed. It is called for every token.

        The store calls `render` when it wants to pass that on, and need not keep it.
        """

    async def list_pauses(self, pauses: Sequence[Pause]) -> None:
        """Put in the inbox those that are open while other work goes on. They are all stored."""

    async def rest(self, entries: Sequence[bytes], rest: Rest) -> None:
        """Store the entries with a fence, and give the run up until something wakes it."""

    async def end(self, entries: Sequence[bytes], ending: Ending) -> None:
        """Store the entries with a fence, and end the run."""

    async def release(self, delay: float = 0.0) -> None:
        """Queue the run again after `delay` seconds, or once it is resumed if it is suspended.

        It is also what ends a lease that is lost. It gives up within seconds, and never raises.
        """


class Schedules(Protocol):
    """Starts of deployed agents at set times. Bad arguments raise `DefinitionError`."""

    async def save(
        self,
        name: str | None,
        deployed: Deployed,
        start: Start,
        *,
        cron: str,
        timezone: str,
        follows_latest: bool,
        request: dict[str, Any] | None = None,
    ) -> Schedule:
        """An agent in the server's own loop is started with `request`, in place of `start`."""

    async def all(self) -> list[Schedule]: ...

    async def set_paused(self, name: str, *, paused: bool) -> Schedule: ...

    async def remove(self, name: str) -> Schedule: ...


class Store(Protocol):
    """One namespace of a server or a file. Making it does no I/O.

    Attributes:
        address: The URL or path, for messages. It holds no credentials.
    """

    @property
    def address(self) -> str: ...

    @property
    def schedules(self) -> Schedules: ...

    async def open(self, supervisor: Supervisor) -> None:
        """Background work belongs to `supervisor`."""

    async def stop_serving(self) -> None:
        """Offer no more leases, and hand back any that were on their way."""

    async def close(self) -> None:
        """Comes after the supervisor's tasks have ended."""

    def now(self) -> float:
        """The store's clock, as well as it is known without a request."""

    async def problems(self) -> list[str]:
        """Why the store cannot be used now, a sentence for each cause."""

    async def deploy(self, definition: Definition) -> Deployed:
        """Make it the latest version, unless the latest has the same digest."""

    async def deployed(self, name: str, version: int | None = None) -> Deployed:
        """That version, or the latest."""

    async def start(self, new: NewRun) -> tuple[str, bool]:
        """The run's id, and whether it joined an earlier start."""

    async def record(self, run_id: str) -> RunRecord | None:
        """`None` for a run in the server's own loop."""

    async def read(self, run_id: str, since: int = 0) -> Progress:
        """The run now, with its entries after the first `since`."""

    def watch(self, run_id: str, on_change: Callable[[], None], *, closely: bool) -> Stop:
        """Call `on_change` when `read` may have news, until the returned function is called.

        It is called at once for what this store object does to the run, apart from `append` and
        `preview`, whose caller knows. Of other processes' work it tells of a rest, a waking and
        the end, and with `closely` of entries, mail and previews too. It may be called with no
        news. One process may watch 100,000 resting runs.
        """

    def serve(
        self,
        queue: Queue,
        on_lease: Callable[[Lease], None],
        on_refusal: Callable[[AgentError], None],
    ) -> Stop:
        """Take the queue's runs, up to `Limits.max_runs` at once over all queues, until stopped.

        A queue has one caller at a time, which may stop and begin again for every run. A run that
        this store object queues is offered without delay. `on_refusal` hears of a lasting refusal.
        """

    async def neglected(self, agent: str, seconds: float) -> list[Queue]:
        """The agent's queues in which a run has waited that long for a worker."""

    async def post(self, run_id: str, letter: Letter) -> Letter | None:
        """Add to a run's mail. Gives the letter that holds its `key`, which may be another's.

        Of all who post one key at once, each gets the same letter. `None` if the run has ended
        and has no letter with that key.
        """

    async def cancel(self, run_id: str, reason: str | None) -> None:
        """End the run as `TERMINATED`, unless it has ended."""

    async def suspend(self, run_id: str) -> None:
        """Make a `RUNNING` run `PAUSED`, so that it is offered to nobody."""

    async def resume(self, run_id: str) -> None: ...

    async def retry(self, run_id: str) -> None:
        """Queue a run that failed, timed out or was cancelled, with its timeout begun anew."""

    async def delete(self, run_id: str) -> None:
        """Remove all that is stored of an ended run. It can be repeated if it is cut short."""

    def runs(self, wanted: RunFilter) -> AsyncGenerator[RunSummary, None]:
        """Every match once, newest first."""

    def pauses(self, agent: str | None) -> AsyncGenerator[Pause, None]:
        """Those that a lease has listed or rested on, if still open, oldest first.

        With `agent`, those of its runs and those that it asks as a member.
        """

    async def turns(
        self, agent: str, conversation_id: str, *, before: int | None, limit: int
    ) -> list[tuple[int, str]]:
        """The numbers and run ids of a conversation's latest turns below `before`, newest first.

        A turn is there as soon as its start has returned. Those that were deleted are left out.
        """

    async def next_turn(self, agent: str, conversation_id: str) -> int:
        """The number for a new turn: 1, or above that of every turn that is stored."""

    async def turn_with_key(self, agent: str, conversation_id: str, key: str) -> str | None:
        """The run of the turn that was started with that `ConversationTurn.key`, however old."""

    async def latest_beside(self, run_id: str) -> str:
        """The latest turn of the run's conversation, or the run itself if it is no turn."""

    def conversations(self, agent: str, prefix: str) -> AsyncGenerator[str, None]:
        """The ids of the agent's conversations that begin with `prefix`, latest first."""

    async def run_task(self, call_id: str, kind: str, arguments: Mapping[str, Any]) -> Any:
        """Have the server carry out a media, PDF or retrieval tool, once for each `call_id`.

        `kind` is that of a `ServerTool`, and `arguments` include its settings. A failure raises
        `AgentError`.
        """
