"""One worker's hold on a run.

Only the journal keeps two workers apart: each write claims the next page, and whoever finds it
taken has lost. The hold on the run's task just makes that rare. It is the task put back in its
queue with a delay, again and again, so the task comes up for others when this process dies.
"""

import contextlib
import logging
import uuid
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, TypeVar

import anyio
import msgspec

from agentkit_client._conductor.store import shape
from agentkit_client._conductor.store.execution import Execution, Note, Task
from agentkit_client._conductor.store.packing import pack, shown
from agentkit_client._conductor.store.run import Page, Run
from agentkit_client._conductor.store.shape import LEASE_SECONDS
from agentkit_client._engine.store import Ending, LeaseLostError, Letter, Rest, RunRecord
from agentkit_client.errors import AgentError, AgentNotFoundError
from agentkit_client.results import Pause, Status

if TYPE_CHECKING:
    from agentkit_client._conductor.store.serving import Serving

logger = logging.getLogger("agentkit_client.workers")

T = TypeVar("T")

RENEW_EVERY = 2.0
_NEWS_DELAY = 0.2  # a model that has answered by then costs no write
_BUSY_FACTOR = 3  # on a slow server, news waits as long as this many requests
_RELEASE_PATIENCE = 3.0


class TaskLease:
    def __init__(
        self, owner: "Serving", run: Run, record: RunRecord, execution: Execution, task: Task
    ) -> None:
        self.run = record
        self.entries: Sequence[bytes] = run.entries()
        self.secrets = task.runtime_metadata or {}
        self.retried_at = execution.last_retried_time / 1000
        self.lost = anyio.Event()
        self.task = task
        self._server = owner.server
        self._owner = owner
        self._run = run
        self._execution = execution
        self._token = uuid.uuid4().hex
        self.pages = len(run.journal)
        self._render: Callable[[], bytes] | None = None
        self._news = anyio.Event()
        self._news_delay = _NEWS_DELAY
        self._updating = anyio.Lock(fast_acquire=True)  # two updates that cross can reopen a task
        self._keeping = anyio.CancelScope()
        self._is_over = False
        self._notices: list[str] = []

    async def append(self, entries: Sequence[bytes], *, fence: bool) -> None:
        if entries or fence:
            await self._write(entries)
            self._news.set()

    async def look(self) -> tuple[Status, Sequence[Letter]]:
        return await self._persist(self._look), self._run.mail.letters

    def preview(self, render: Callable[[], bytes]) -> None:
        self._render = render
        self._news.set()

    def shown_preview(self) -> bytes | None:
        return self._render() if self._render else None

    async def list_pauses(self, pauses: Sequence[Pause]) -> None:
        if pauses:
            notice = shape.notice(pauses, self._execution.workflow_definition.name)
            self._notices.append(await self._persist(partial(self._server.start_inline, notice)))

    async def rest(self, entries: Sequence[bytes], rest: Rest) -> None:
        await self._close(await self._write(entries, rest=rest))

    async def end(self, entries: Sequence[bytes], ending: Ending) -> None:
        ending = msgspec.structs.replace(ending, text=shown(ending.text))
        await self._close(await self._write(entries, ending=ending))

    async def release(self, delay: float = 0.0) -> None:
        if self._is_over:
            return
        with anyio.move_on_after(_RELEASE_PATIENCE, shield=True), contextlib.suppress(AgentError):
            await self._give_up()
            async with self._run.minding_deletion():
                execution = await self._server.execution(self.run.id)
            if self._keeps(execution):
                note = Note(pages=self.pages, due=self._server.clock.now() + delay)
                await self._server.postpone(self.task, note, delay)
                execution = await self._server.execution(self.run.id)
            self._owner.on_moved(execution, self._run)
            await self._take_down_notices()

    async def confirm(self) -> bool:
        """Find out whether the run is still ours, and if so renew the lease."""
        execution = await self._run.mend(await self._server.execution(self.run.id))
        if not self._is_over:
            if not self._keeps(execution):
                self.lost.set()
            self._owner.on_moved(execution, self._run)
            await self.renew()
        return not (self._is_over or self.lost.is_set())

    async def renew(self) -> None:
        """It also tells other processes of new pages, and of the text under way."""
        async with self._updating:
            if self._is_over or self.lost.is_set():
                return
            preview, due = self.shown_preview(), self._server.clock.now() + LEASE_SECONDS
            note = Note(
                pages=self.pages,
                holder=self._token,
                due=due,
                preview=None if preview is None else pack(preview),
            )
            await self._timed(self._server.postpone(self.task, note, LEASE_SECONDS))

    async def keep(self) -> None:
        with self._keeping:
            next_check = anyio.current_time() + RENEW_EVERY
            while not (self._is_over or self.lost.is_set()):
                with anyio.CancelScope(deadline=next_check):
                    await self._news.wait()
                    await anyio.sleep(self._news_delay)
                self._news = anyio.Event()
                is_due = anyio.current_time() >= next_check
                try:
                    await (self.confirm() if is_due else self.renew())
                except AgentNotFoundError:
                    self.lost.set()
                except AgentError as error:
                    logger.debug("cannot renew the lease of run %s: %s", self.run.id, error)
                if is_due:
                    next_check = anyio.current_time() + RENEW_EVERY

    def _keeps(self, execution: Execution) -> bool:
        """A claim that timed out lives on in the task that the server put in its place."""
        ours = self.task.iteration, self.task.retry_count
        since = [each for each in execution.steps if (each.iteration, each.retry_count) >= ours]
        is_over = any(not each.is_open and each.status != "TIMED_OUT" for each in since)
        step = execution.step
        if execution.status.ended or is_over or step is None:
            return False
        if step.note.holder not in (None, self._token):
            return False
        self.task, self._execution = step, execution
        return True

    async def _look(self) -> Status:
        glance = await self._server.glance(self.run.id)
        await self._run.mail.catch_up(glance)
        if glance.status.ended:
            self.lost.set()
        return glance.status

    async def _write(
        self, entries: Sequence[bytes], rest: Rest | None = None, ending: Ending | None = None
    ) -> Page:
        texts = [entry.decode() for entry in entries]
        page = Page(writer=self._token, entries=texts, rest=rest, ending=ending)

        async def attempt() -> bool:
            if self._is_over or self.lost.is_set():
                return False
            if (await self._server.glance(self.run.id)).status.ended:
                return False
            return await self._timed(self._run.journal.claim(self.pages, page))

        if not await self._persist(attempt):
            self.lost.set()
            if rest or ending:
                await self.release()
            raise LeaseLostError(f"run {self.run.id} has ended, or another worker has it")
        self.pages += 1
        return page

    async def _close(self, page: Page) -> None:
        await self._give_up()
        close = partial(self._run.close_step, self._execution, self.task, page, self.pages)
        await self._persist(close)
        self._owner.on_moved(await self._persist(partial(self._settle, page)), self._run)
        await self._take_down_notices()

    async def _settle(self, page: Page) -> Execution:
        """Mail may have come before the wait began, and a suspended workflow takes no step."""
        execution = await self._server.execution(self.run.id)
        if page.ending and execution.status is Status.PAUSED:
            await self._server.resume(self.run.id)
            execution = await self._server.execution(self.run.id)
        return await self._run.mend(execution)

    async def _give_up(self) -> None:
        self._is_over = True
        self._owner.on_given_up(self)
        async with self._updating:  # the server would go on with a renewal that was cancelled
            self._keeping.cancel()

    async def _take_down_notices(self) -> None:
        """One that stays does no harm, as the inbox believes only the run."""
        while self._notices:
            with contextlib.suppress(AgentError):
                await self._server.client.cancel_agent(self._notices.pop(), "the lease has ended")

    async def _persist(self, attempt: Callable[[], Awaitable[T]]) -> T:
        try:
            async with self._run.minding_deletion():
                return await self._server.persist(attempt)
        except AgentNotFoundError as error:
            self.lost.set()
            raise LeaseLostError(f"run {self.run.id} was deleted: {error}") from error

    async def _timed(self, request: Awaitable[T]) -> T:
        began = anyio.current_time()
        result = await request
        self._news_delay = max(_NEWS_DELAY, _BUSY_FACTOR * (anyio.current_time() - began))
        return result
