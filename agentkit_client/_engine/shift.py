"""One worker's shift on a run: from taking the lease until the run ends, rests or is handed on."""

import contextlib
import logging
import math
from collections.abc import Awaitable, Callable, Iterator

import anyio

from agentkit_client._engine.agents import perform
from agentkit_client._engine.branches import Wait
from agentkit_client._engine.endings import RunFailedError
from agentkit_client._engine.journal import entries as e
from agentkit_client._engine.run import Run
from agentkit_client._engine.scope import Scope, Task
from agentkit_client._engine.spec import AgentSpec
from agentkit_client._engine.store import Ending, LeaseLostError, Rest
from agentkit_client._run.supervisor import describe
from agentkit_client.errors import AgentError
from agentkit_client.results import Status

logger = logging.getLogger("agentkit_client.workers")

_LOOK_EVERY = 0.25  # while one branch waits and another works
_TOO_SHORT_TO_REST = 0.25
_AFTER_TROUBLE = 5.0  # before a run whose store refused something is tried again
_LAST_WRITE = 5.0  # what closing waits for a store that does not answer


class Shift:
    """Runs the agent from its beginning. Steps that are on record return at once."""

    def __init__(self, run: Run, agent: AgentSpec) -> None:
        self.run = run
        self._agent = agent
        self._ended: e.Ended | None = None
        self._listed = {each.id for each in run.ledger.pauses()}
        self._has_listed = False
        self._trouble: Exception | None = None
        self._working = anyio.CancelScope()
        self._storing = anyio.CancelScope()

    def wind_down(self) -> None:
        """Begin no more steps, and hand the run on when the user's functions have returned."""
        self.run.is_closing = True
        self.run.stir()

    def interrupt(self) -> None:
        self._working.cancel()

    async def work(self) -> None:
        run, requeue_after = self.run, 0.0
        try:
            with self._storing:
                rest = await self._work_until_idle()
                if self._trouble:
                    raise self._trouble
                if (delay := await self._part(rest)) is None:
                    return
                requeue_after = delay
        except LeaseLostError:
            pass
        except AgentError as error:
            logger.warning("cannot store the steps of run %s: %s", run.id, error)
            requeue_after = _AFTER_TROUBLE
        await run.lease.release(requeue_after)

    async def _work_until_idle(self) -> Rest | float:
        """What the run waits for, or else the seconds after which to queue it again."""
        outcome: Rest | float = 0.0
        async with anyio.create_task_group() as writing:
            writing.start_soon(self._or_give_up, self.run.journal.keep_writing)
            with self._working:
                async with anyio.create_task_group() as working:
                    working.start_soon(self._or_give_up, self._perform)
                    working.start_soon(self._or_give_up, self._notice_loss)
                    with self._noting_trouble():
                        outcome = await self._attend()
                    self._working.cancel()
            self.run.journal.close()
            if self.run.is_closing:
                self._storing.deadline = anyio.current_time() + _LAST_WRITE
        return outcome

    async def _part(self, rest: Rest | float) -> float | None:
        """The last write. Gives a delay unless that write gave the run up."""
        journal, lease = self.run.journal, self.run.lease
        if ended := self._ended:
            outcome = ended.outcome
            ending = Ending(
                status=ended.status,
                text=outcome.text or "",
                finish_reason=outcome.finish_reason,
                reason=outcome.reason,
            )
            await lease.end(journal.remainder, ending)
        elif isinstance(rest, Rest):
            await lease.rest(journal.remainder, rest)
        elif journal.remainder:
            await lease.append(journal.remainder, fence=False)
        journal.on_remainder_stored()
        return None if ended or isinstance(rest, Rest) else rest

    async def _attend(self) -> Rest | float:
        run, looked_at = self.run, anyio.current_time()
        while not (
            self._ended or (run.is_closing and not run.user_calls and not run.trunk.is_idle)
        ):
            waits = list(run.trunk.waits())
            times = [wait.until for wait in waits if wait.until is not None]
            until = min(times + run.alarms, default=math.inf)
            left = until - run.now()
            if waits and left <= 0:
                run.trunk.wake_all()
            elif run.trunk.is_idle and (left > _TOO_SHORT_TO_REST or run.is_closing):
                return self._rest(waits, until)
            elif (waits or self._listed) and anyio.current_time() - looked_at >= _LOOK_EVERY:
                await run.look()
                await self._list_pauses()
                looked_at = anyio.current_time()
                continue
            run.changed = anyio.Event()
            patience = max(min(left, _LOOK_EVERY), 0.001) if waits or self._listed else None
            with anyio.move_on_after(patience):
                await run.changed.wait()
        return 0.0

    def _rest(self, waits: list[Wait], until: float) -> Rest | float:
        if delays := [each.requeue_after for each in waits if each.requeue_after is not None]:
            return max(delays)
        return Rest(
            mail_seen=len(self.run.mail),
            pauses=[wait.pause for wait in waits if wait.pause],
            until=None if until == math.inf else until,
            wants_messages=any(wait.wants_messages for wait in waits),
        )

    async def _list_pauses(self) -> None:
        """A run that rests lists its pauses. This is for one in which other work goes on."""
        answered = {letter.key for letter in self.run.mail}  # which the inbox leaves out itself
        pauses = [each for each in self.run.ledger.pauses() if each.id not in answered]
        listed, self._listed = self._listed - answered, {each.id for each in pauses}
        if listed != self._listed or (pauses and not self._has_listed):
            self._has_listed = True  # the shift before may have ended too soon for that
            await self.run.journal.flush()
            await self.run.lease.list_pauses(pauses)

    async def _perform(self) -> None:
        run = self.run
        run.trunk.enter()
        if run.ledger.entries:  # it was woken, most likely by a letter
            await run.look()
        self._ended = await self._run_to_end(f"end{len(run.ledger.endings)}")
        run.stir()

    async def _run_to_end(self, key: str) -> e.Ended:
        run, start = self.run, self.run.start
        earlier = await run.services.earlier_turns(run.lease.run, None)
        task = Task(start.prompt, start.prompt, earlier, start.media)
        budgets = ((e.ROOT, start.budget),) if start.budget else ()
        root = Scope(run=run, agent=self._agent, task=task, perform=perform, budgets=budgets)
        try:
            outcome = await perform(root)
            return run.journal.add(e.Ended(key, status=Status.COMPLETED, outcome=outcome))
        except RunFailedError as failure:
            reason, may_retry = str(failure), failure.may_retry
        except (AgentError, LeaseLostError):
            raise
        except Exception as error:
            logger.exception("the engine failed in run %s", run.id)
            reason, may_retry = describe(error), True
        failed = e.Outcome(reason=reason[:10_000])
        ended = e.Ended(key, status=Status.FAILED, outcome=failed, may_retry=may_retry)
        return run.journal.add(ended)

    async def _notice_loss(self) -> None:
        await self.run.lease.lost.wait()
        raise LeaseLostError

    async def _or_give_up(self, work: Callable[[], Awaitable[None]]) -> None:
        with self._noting_trouble():
            await work()

    @contextlib.contextmanager
    def _noting_trouble(self) -> Iterator[None]:
        try:
            yield
        except (AgentError, LeaseLostError) as error:
            self._trouble = self._trouble or error
            self._working.cancel()
