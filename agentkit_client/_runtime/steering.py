"""One run of the engine, as a handle needs it."""

import copy
import uuid
from typing import Any, Literal

from agentkit_client import _codec
from agentkit_client._definition.context import message_name
from agentkit_client._engine.pauses import is_late
from agentkit_client._engine.store import MAX_LETTER_BYTES, Letter
from agentkit_client._run.answers import unfit_edit
from agentkit_client._runtime.following import Following
from agentkit_client.errors import DefinitionError, NotWaitingError, UnsupportedError
from agentkit_client.results import Pause, RunStatus, Status


class StoredRun(Following):
    """A followed run that can also be steered, by its mail and its store."""

    async def status(self) -> RunStatus:
        progress = await self.read()
        is_over, result = progress.status.ended, self.feed.result
        is_current = result is not None and result.status is progress.status  # or it was retried
        return RunStatus(
            execution_id=self.id,
            status=progress.status,
            pauses=[] if is_over else self.reading.open_pauses(self.store.now()),
            reason=result.reason if result and is_current else progress.reason,
            holdup=self.holdup(),
        )

    async def private(self) -> dict[str, Any]:
        return copy.deepcopy(self.record.start.private)

    async def delete(self) -> None:
        await self.store.delete(self.id)

    async def answer(self, pause: Pause, answer: dict[str, Any]) -> None:
        self._check_edits(pause, answer)
        letter = _letter("answer", answer, key=pause.id)
        winner = await self.store.post(self.id, letter)
        if winner is None:
            raise NotWaitingError(f"pause {pause.id!r} is not open: run {self.id} has ended")
        self.reading.take_mail([winner])
        self.feed.set_pauses([each for each in self.feed.pauses if each.id != pause.id])
        self.ring()
        if is_late(winner, pause):
            raise NotWaitingError(f"pause {pause.id!r} has expired")
        if winner.id != letter.id:
            raise NotWaitingError(f"pause {pause.id!r} is not open: another answer came first")

    async def signal(self, message: str) -> None:
        self._check_has_turns("signal")
        if not await self.store.post(self.id, _letter("signal", _codec.sendable(message))):
            raise UnsupportedError(f"run {self.id} has ended, so no model would see a signal")

    async def send(self, name: str, data: Any, key: str | None) -> None:
        body = {"name": message_name(name), "data": data}
        letter = _letter("message", body, key=None if key is None else f"sent {key}")
        if not await self.store.post(self.id, letter):
            raise UnsupportedError(f"run {self.id} has ended, so no tool would get {name!r}")

    async def stop(self) -> None:
        self._check_has_turns("stop")
        await self.store.post(self.id, _letter("stop", None, key="stop"))

    async def cancel(self, reason: str | None) -> None:
        await self.store.cancel(self.id, reason and _codec.sendable(reason))

    async def suspend(self) -> None:
        if (await self.status()).status.ended:
            raise UnsupportedError(f"run {self.id} has ended, so it cannot be suspended")
        await self.store.suspend(self.id)

    async def resume(self) -> None:
        if (status := (await self.status()).status) is not Status.PAUSED:
            raise UnsupportedError(f"run {self.id} is {status}, not suspended")
        await self.store.resume(self.id)

    async def retry(self) -> None:
        status = (await self.read()).status
        endings = self.reading.ledger.endings
        if status is Status.FAILED and endings and not endings[-1].may_retry:
            raise UnsupportedError(
                f"run {self.id} would only fail again, as the cause is among its steps: "
                f"{endings[-1].outcome.reason}. Start a new run"
            )
        if self.record.start.turn and await self.store.latest_beside(self.id) != self.id:
            raise UnsupportedError(
                f"later turns have followed run {self.id} in its conversation: take a new turn"
            )
        await self.store.retry(self.id)

    def _check_has_turns(self, action: str) -> None:
        if self.spec.agent.own_loop:
            raise UnsupportedError(
                f"run {self.id} would ignore {action}(), as its agent calls its model itself. "
                "cancel() ends any run"
            )

    def _check_edits(self, pause: Pause, answer: dict[str, Any]) -> None:
        """A tool checks more than its schema can say."""
        program = self.equipment.program if self.equipment else None
        if pause.kind != "approval" or program is None:
            return
        agents = self.spec.agent.walk()
        tools = {t.name: t for each in agents if each.name == pause.agent_name for t in each.tools}
        for call in pause.tool_calls:
            edited = answer.get("verdicts", {}).get(call.id, {}).get("args")
            if edited is not None and (tool := tools.get(call.name)) and tool.kind == "function":
                try:
                    if function := program.code.find(tool.code or "", self.spec.needs):
                        function.validate(edited)
                except ValueError as error:
                    raise unfit_edit(call, error) from error


def _letter(
    kind: Literal["answer", "signal", "stop", "message"], data: Any, *, key: str | None = None
) -> Letter:
    try:
        body = _codec.to_text([data]).encode()[1:-1]  # in a list, text gets its quotes
    except (TypeError, ValueError, RecursionError) as error:
        raise DefinitionError(f"the {kind} must be JSON data: {error}") from error
    if len(body) > MAX_LETTER_BYTES:
        raise DefinitionError(
            f"the {kind} has {len(body):,} bytes, and may have {MAX_LETTER_BYTES:,}"
        )
    return Letter(id=uuid.uuid4().hex, kind=kind, key=key, body=body)
