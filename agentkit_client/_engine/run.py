"""A run that this process holds: what all its agents share."""

import contextlib
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, NoReturn, TypeVar

import anyio
import msgspec

from agentkit_client import _codec
from agentkit_client._engine.branches import Branch, Wait
from agentkit_client._engine.code import Code, shown
from agentkit_client._engine.journal import entries as e
from agentkit_client._engine.journal.writing import Journal
from agentkit_client._engine.services import Services
from agentkit_client._engine.spec import Named
from agentkit_client._engine.store import Lease, Letter
from agentkit_client._run.drafts import Piece
from agentkit_client.results import Status

T = TypeVar("T")

_ASK_ANOTHER_WORKER_AFTER = 2.0


class Run:
    """It lasts for one lease.

    Attributes:
        state: The context, which all its tools share as they would in one process.
        stored_state: The same, as far as it is on record.
        mail: As of the last `look`.
        alarms: The times at which an agent within it times out.
        drafts: What each model call under way has written so far.
        user_calls: How many of the user's functions are running.
        is_closing: Whether the runtime is shutting down, so that no step may begin.
    """

    def __init__(
        self, lease: Lease, services: Services, code: Code, needs: Sequence[Named], deps: object
    ) -> None:
        self.id = lease.run.id
        self.start = lease.run.start
        self.lease = lease
        self.services = services
        self.threads = services.threads
        self.deps = deps
        self.now = services.store.now
        self.journal = Journal(lease, self.now, partial(services.audience.on_stored, self.id))
        self.ledger = self.journal.ledger
        self.mail: Sequence[Letter] = ()
        self.alarms: list[float] = []
        self.drafts: list[Callable[[], Piece]] = []
        self.user_calls = 0
        self.is_closing = False
        self.changed = anyio.Event()
        self.trunk = Branch(self.stir)
        self.todays_code = code
        self._needs = needs
        self._is_suspended = False
        self.stored_state = _state_after(self.start.context, self.ledger.entries.values())
        self.state: dict[str, Any] = _codec.to_json(self.stored_state)

    def stir(self) -> None:
        """Have the task that attends to the run think again."""
        self.changed.set()

    async def look(self) -> None:
        """Bring the mail and the status up to date, and wake those who wait if there is news."""
        status, mail = await self.lease.look()
        is_suspended = status is Status.PAUSED
        if len(mail) > len(self.mail) or is_suspended != self._is_suspended:
            self.mail, self._is_suspended = max(self.mail, mail, key=len), is_suspended
            self.trunk.wake_all()

    async def until(self, found: Callable[[], T | None], wait: Wait) -> T:
        """What `found` finds, now or after news. Meanwhile the run may be given up."""
        while (value := found()) is None:
            await Branch.current().wait(wait)
        return value

    async def before_step(self) -> None:
        """Catch up with the mail, and hold back while the run is suspended."""
        with Branch.current().busy():
            await self.look()
        await self.until(
            lambda: not (self._is_suspended or self.is_closing) or None, Wait(requeue_after=0)
        )

    async def leave_to_another(self, after: float = 0.0) -> NoReturn:
        while True:
            await Branch.current().wait(Wait(requeue_after=after))

    async def code(self, name: Named, key: str) -> Any:
        """If this process lacks it, the step at `key` is left to one that has it."""
        if (found := self.todays_code.find(name, self._needs)) is not None:
            return found
        what = f"it needs {shown(name)!r}, which the code that took it up does not have"
        self.journal.add(e.Waiting(f"{key}.code", what=what, missing=shown(name)))
        return await self.leave_to_another(_ASK_ANOTHER_WORKER_AFTER)

    async def step(self, key: str, kind: type[T], take: Callable[[], Awaitable[T]]) -> T:
        """What `take` gave when this step was first taken."""
        if not (noted := self.journal.find(key, e.Noted)):
            value = msgspec.Raw(msgspec.json.encode(await take()))
            noted = self.journal.add(e.Noted(key, value=value))
        return msgspec.json.decode(noted.value, type=kind)

    def once(self, key: str, value: T) -> T:
        """`value` as it was when this step was first taken, such as the time or a random pick."""
        noted = self.journal.add(e.Noted(key, value=msgspec.Raw(msgspec.json.encode(value))))
        return msgspec.json.decode(noted.value, type=type(value))

    def copy_of_state(self) -> dict[str, Any]:
        return dict(_codec.sendable(dict(self.state)))

    def store_state(self, key: str, since: dict[str, Any] | None = None) -> None:
        """Put on record what has changed in the context, by default since that was last done."""
        if not (self.state or self.stored_state):
            return
        before, now = self.stored_state if since is None else since, self.copy_of_state()
        values = {k: v for k, v in now.items() if k not in before or not _is_same(before[k], v)}
        removed = [each for each in before if each not in now]
        if values or removed:
            key = f"{key}.state{len(self.ledger.entries)}"
            changed = self.journal.add(e.Changed(key, values=values, removed=removed))
            self.stored_state = _state_after(self.stored_state, [changed])

    async def was_stopped_before(self, key: str) -> bool:
        async def look() -> bool:
            await self.look()
            return self.is_stopped

        return await self.step(f"{key}.stop", bool, look)

    @property
    def is_stopped(self) -> bool:
        return any(letter.kind == "stop" for letter in self.mail)

    @contextlib.contextmanager
    def calling_user(self) -> Iterator[None]:
        self.user_calls += 1
        try:
            yield
        finally:
            self.user_calls -= 1
            if self.is_closing:
                self.stir()

    def preview(self) -> bytes:
        return msgspec.json.encode([so_far() for so_far in self.drafts])


def _is_same(one: object, other: object) -> bool:
    """To Python, 1 and True are equal."""
    return msgspec.json.encode(one) == msgspec.json.encode(other)


def _state_after(context: dict[str, Any], entries: Iterable[e.Entry]) -> dict[str, Any]:
    state = dict(context)
    for entry in entries:
        if isinstance(entry, e.Changed):
            state = {k: v for k, v in state.items() if k not in entry.removed} | entry.values
    return state
