"""One run of the engine, as a handle needs it."""

import copy
import uuid
from typing import Any, Literal

from agentkit_client import _codec
from agentkit_client._definition.context import message_name
from agentkit_client._engine.journal import entries as e
from agentkit_client._engine.pauses import is_late
from agentkit_client._engine.store import MAX_LETTER_BYTES, Letter, Store
from agentkit_client._run.answers import unfit_edit
from agentkit_client._runtime.catalog import spec_in
from agentkit_client._runtime.following import Followed, Following
from agentkit_client.errors import DefinitionError, NotWaitingError, UnsupportedError
from agentkit_client.results import Pause, RunStatus, Status


class StoredRun:
    """Steers the run by its mail and its store, and leaves reading it to `following`."""

    def __init__(self, store: Store, following: Following) -> None:
        self.feed = following.feed
        self.store = store
        self._following = following
        self._id = following.record.id

    def followed(self, *, events: bool) -> Followed:
        return Followed(self._following, events)

    def doubt_pauses(self) -> None:
        if self.feed.pauses:
            self.feed.withhold_pauses()
            self._following.ring()

    def check_soon(self) -> None:
        self._following.ring()

    def holdup(self) -> str | None:
        return self._following.holdup()

    async def status(self) -> RunStatus:
        progress = await self._following.read()
        is_over, result = progress.status.ended, self.feed.result
        is_current = result is not None and result.status is progress.status  # or it was retried
        return RunStatus(
            execution_id=self._id,
            status=progress.status,
            pauses=[] if is_over else self._following.reading.open_pauses(self.store.now()),
            reason=result.reason if result and is_current else progress.reason,
            holdup=self.holdup(),
        )

    async def private(self) -> dict[str, Any]:
        return copy.deepcopy(self._following.record.start.private)

    async def delete(self) -> None:
        await self.store.delete(self._id)

    async def answer(self, pause: Pause, answer: dict[str, Any]) -> None:
        self._check_edits(pause, answer)
        letter = _letter("answer", answer, key=pause.id)
        winner = await self.store.post(self._id, letter)
        if winner is None:
            raise NotWaitingError(f"pause {pause.id!r} is not open: run {self._id} has ended")
        self._following.reading.take_mail([winner])
        self.feed.set_pauses([each for each in self.feed.pauses if each.id != pause.id])
        self._following.ring()
        if is_late(winner, pause):
            raise NotWaitingError(f"pause {pause.id!r} has expired")
        if winner.id != letter.id:
            raise NotWaitingError(f"pause {pause.id!r} is not open: another answer came first")

    async def signal(self, message: str) -> None:
        self._check_has_turns("signal")
        if not await self.store.post(self._id, _letter("signal", _codec.sendable(message))):
            raise UnsupportedError(f"run {self._id} has ended, so no model would see a signal")

    async def send(self, name: str, data: Any, key: str | None) -> None:
        body = {"name": message_name(name), "data": data}
        letter = _letter("message", body, key=None if key is None else f"sent {key}")
        if not await self.store.post(self._id, letter):
            raise UnsupportedError(f"run {self._id} has ended, so no tool would get {name!r}")

    async def stop(self) -> None:
        self._check_has_turns("stop")
        await self.store.post(self._id, _letter("stop", None, key="stop"))

    async def cancel(self, reason: str | None) -> None:
        await self.store.cancel(self._id, reason and _codec.sendable(reason))

    async def suspend(self) -> None:
        if (await self.status()).status.ended:
            raise UnsupportedError(f"run {self._id} has ended, so it cannot be suspended")
        await self.store.suspend(self._id)

    async def resume(self) -> None:
        if (status := (await self.status()).status) is not Status.PAUSED:
            raise UnsupportedError(f"run {self._id} is {status}, not suspended")
        await self.store.resume(self._id)

    def _check_has_turns(self, action: str) -> None:
        if spec_in(self._following.record.definition.data).agent.own_loop:
            raise UnsupportedError(
                f"run {self._id} would ignore {action}(), as its agent calls its model itself. "
                "cancel() ends any run"
            )

    def _check_edits(self, pause: Pause, answer: dict[str, Any]) -> None:
        """A tool checks more than its schema can say."""
        equipment = self._following.equipment
        if pause.kind != "approval" or not (equipment and equipment.program):
            return
        spec = spec_in(self._following.record.definition.data)
        agents = spec.agent.walk()
        tools = {t.name: t for each in agents if each.name == pause.agent_name for t in each.tools}
        for call in pause.tool_calls:
            edited = answer.get("verdicts", {}).get(call.id, {}).get("args")
            if edited is not None and (tool := tools.get(call.name)) and tool.kind == "function":
                try:
                    if function := equipment.program.code.find(tool.code or "", spec.needs):
                        function.validate(edited)
                except ValueError as error:
                    raise unfit_edit(call, error) from error


def check_may_retry(following: Following, status: Status) -> None:
    endings: list[e.Ended] = following.reading.ledger.endings
    if status is Status.FAILED and endings and not endings[-1].may_retry:
        raise UnsupportedError(
            f"run {following.record.id} would only fail again, as the cause is among its steps: "
            f"{endings[-1].outcome.reason}. Start a new run"
        )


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
