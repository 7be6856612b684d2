"""One run's journal and mail, and keeping its workflow in step with them."""

import contextlib
from collections import OrderedDict
from collections.abc import AsyncIterator

import msgspec

from agentkit_client._conductor.store import mail, shape
from agentkit_client._conductor.store.execution import Execution, Note, Task
from agentkit_client._conductor.store.packing import pack, shown
from agentkit_client._conductor.store.records import Records, Series
from agentkit_client._conductor.store.server import Server, found
from agentkit_client._engine.store import Ending, Letter, Rest
from agentkit_client.errors import AgentNotFoundError
from agentkit_client.results import Status

_CACHED_BYTES = 2**25
_OVERHEAD = 20_000  # what an empty run is taken to hold, so that few are cached
_LONGEST_REASON = 2000


class Page(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One write to a journal. No two writers' pages are equal."""

    writer: str
    entries: list[str] = []
    rest: Rest | None = None
    ending: Ending | None = None  # with only as much text as other clients are shown


class WakeUp(msgspec.Struct, frozen=True, tag="wake"):
    """The message of the alarm that ends one rest."""

    run_id: str
    lap: int


class Run:
    """Nothing that it has read can change, so any number of tasks may share it."""

    def __init__(self, server: Server, records: Records, execution: Execution) -> None:
        self.id = execution.workflow_id
        self.name = _name(execution)
        self.journal = Series(records, f"{self.name}:page", Page)
        self.mail = mail.Mail(server, Series(records, f"{self.name}:letter", Letter))
        self._server = server

    @property
    def size(self) -> int:
        return _OVERHEAD + self.journal.size + self.mail.series.size

    def entries(self, since: int = 0) -> list[bytes]:
        entries = [entry for page, _ in self.journal.items for entry in page.entries]
        return [entry.encode() for entry in entries[since:]]

    def loss(self, execution: Execution, *, of_mail: bool = True) -> str | None:
        """What is missing of the records that the workflow tells of, once they have been read."""
        lacks_mail = of_mail and len(self.mail.series) < mail.count(execution)
        if lacks_mail or len(self.journal) < execution.pages:
            return (
                f"part of the journal of run {self.id} was removed from the server: "
                "the workflows named 'agentkit_record' must be kept for as long as their run"
            )
        return None

    def reason(self, execution: Execution) -> str | None:
        """Why it did not end well. The server's text for a failure is cut, and has more in it."""
        ending = self.journal.items[-1].value.ending if self.journal.items else None
        if ending and ending.status is execution.status:
            return ending.reason
        return self.loss(execution) or execution.reason_for_incompletion

    async def mend(self, execution: Execution) -> Execution:
        """Read the mail, and take whatever step is due. Gives the workflow as it then is."""
        while execution.was_dropped:  # the journal has all that matters
            await self.mail.catch_up(execution)
            await self._server.start_over(self.id)
            execution = await self._server.execution(self.id)
        for _ in range(3):  # a missed step, the wait that it opens, and the step after that
            await self.mail.catch_up(execution)
            now, step = self._server.clock.now(), execution.step
            rests = execution.phase(self.mail.letters, now) == "resting"
            current = step.iteration if step and rests else None
            over = [wait for wait in execution.waits if wait.is_open and wait.iteration != current]
            if over and not execution.status.ended:
                for wait in over:
                    await self.wake(wait)
            elif execution.is_behind(now):
                await self._server.decide(self.id)
            else:
                break
            execution = await self._server.execution(self.id)
        return execution

    @contextlib.asynccontextmanager
    async def minding_deletion(self) -> AsyncIterator[None]:
        """A write that was on its way can land after the run's delete, and is then taken back."""
        try:
            yield
        except AgentNotFoundError:
            if await self._server.is_deleted(self.id):
                await self.journal.take_back()
                await self.mail.series.take_back()
            raise

    async def wake(self, wait: Task) -> None:
        await self._server.complete(wait, {shape.OURS: "woken"})

    async def close_step(self, execution: Execution, step: Task, page: Page, pages: int) -> None:
        """Make the workflow wait or end, as the last of the journal's `pages` says."""
        note, ending = Note(pages=pages), page.ending
        if page.rest:
            await self._rest(execution, step, page.rest, pages)
        elif ending and ending.status is Status.FAILED:
            await self._server.fail(step, note, shown(ending.reason or "", _LONGEST_REASON))
        elif ending:
            output = msgspec.to_builtins(note) | {
                "result": ending.text,
                "finishReason": ending.finish_reason or "STOP",
                "laps": [],
            }
            await self._server.complete(step, output)

    async def go_round(self, step: Task, note: Note, ask: shape.Json | None = None) -> None:
        laps = [0] * (step.iteration + 1)
        await self._server.complete(step, msgspec.to_builtins(note) | {"laps": laps, "ask": ask})

    async def _rest(self, execution: Execution, step: Task, rest: Rest, pages: int) -> None:
        alarm = None
        if times := [time for time in (rest.until, execution.deadline) if time is not None]:
            message = pack(WakeUp(self.id, step.iteration))
            queue = execution.task_type, execution.domain
            alarm = await self._server.set_alarm(*queue, min(times), message)
        note = Note(
            pages=pages,
            next=shape.LISTEN if rest.wants_messages and not rest.pauses else shape.ASK,
            mail_seen=rest.mail_seen,
            until=rest.until,
            alarm=alarm,
        )
        ask = shape.asking(rest.pauses, execution.workflow_definition.name)
        await self.go_round(step, note, ask)


class Runs:
    """The runs that were used lately, so that only their new records need to be read."""

    def __init__(self, server: Server, records: Records) -> None:
        self._server = server
        self._records = records
        self._cached: OrderedDict[str, tuple[Run, int]] = OrderedDict()
        self._size = 0

    def of(self, execution: Execution) -> Run:
        run = self._take_out(execution)
        while self._cached and self._size + run.size > _CACHED_BYTES:
            self._size -= self._cached.popitem(last=False)[1][1]
        self._cached[run.name] = run, run.size
        self._size += run.size
        return run

    async def remove(self, execution: Execution) -> None:
        """The workflow goes last, since it leads to everything else."""
        run = self._take_out(execution)
        await run.journal.remove(execution.pages)
        await run.mail.series.remove(mail.count(execution))
        for member_id in filter(None, (task.sub_workflow_id for task in execution.tasks)):
            if member := await found(self._server.execution(member_id)):
                await self.remove(member)
        await self._server.remove(run.id)
        for series in (run.journal, run.mail.series):  # a later write is its writer's to take back
            await series.remove(0, since=len(series))

    def _take_out(self, execution: Execution) -> Run:
        run, size = self._cached.pop(_name(execution), (None, 0))
        self._size -= size
        return run or Run(self._server, self._records, execution)


def _name(execution: Execution) -> str:
    """An id is used again after a restart, and by a key whose first run was removed."""
    return f"{execution.workflow_id}:{execution.create_time}"
