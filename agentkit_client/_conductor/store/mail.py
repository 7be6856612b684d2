"""A run's mail: our letters, and what other clients send through the server's own routes.

Asking for a record that is not there is costly. So a sender also rings a bell, by writing the
number of letters into the one variable of a run that can be set from outside: its signal.
"""

import re
from collections.abc import Iterator, Sequence

import msgspec

from agentkit_client._conductor.store import shape
from agentkit_client._conductor.store.execution import Execution, Glance
from agentkit_client._conductor.store.packing import unpack
from agentkit_client._conductor.store.records import Series
from agentkit_client._conductor.store.server import Server
from agentkit_client._conductor.store.shape import PauseSummary
from agentkit_client._engine.store import Letter

_BELL = "\u2060mail:{}"
_RUNG = re.compile(_BELL.format(r"(\d+)"))
_SIGNAL = "_signal_injection"


class Mail:
    def __init__(self, server: Server, series: Series[Letter]) -> None:
        self.series = series
        self._server = server

    @property
    def letters(self) -> list[Letter]:
        return [msgspec.structs.replace(letter, at=at) for letter, at in self.series.items]

    async def catch_up(self, run: Glance) -> None:
        """Read what is new, and file what other clients have sent as letters."""
        await self.series.catch_up(count(run), beyond=_is_overwritten(run))
        if not run.status.ended:
            for letter in _from_others(run, self.letters):
                await self.add(letter)
            await self.ring(run)

    async def add(self, letter: Letter) -> Letter:
        while (kept := letter.kept_in(self.letters)) is None:
            await self.series.claim(len(self.series), letter)
        return kept

    async def ring(self, run: Glance) -> None:
        """Until the bell tells of every letter, as the server's unlocked writes can undo a ring.

        `decide` waits for a step that is under way, and repeats one that the ring has undone.
        """
        while count(run) < len(self.series):
            await self._server.client.signal_agent(run.workflow_id, _BELL.format(len(self.series)))
            await self._server.decide(run.workflow_id)
            await self.series.catch_up(0, beyond=True)
            if _is_overwritten(run := await self._server.glance(run.workflow_id)):
                return


def count(run: Glance) -> int:
    """How many letters the bell tells of."""
    rung = _RUNG.fullmatch(_signal(run))
    return int(rung[1]) if rung else 0


def _is_overwritten(run: Glance) -> bool:
    """Whether another client's signal has taken the bell's place."""
    return bool(_signal(run)) and not count(run)


def _signal(run: Glance) -> str:
    return str((run.variables or {}).get(_SIGNAL) or "")


def _from_others(run: Glance, letters: Sequence[Letter]) -> Iterator[Letter]:
    """Every process that sees one of these makes the same letter of it."""
    if (run.variables or {}).get("_stop_requested"):
        yield Letter(id="server:stop", kind="stop")
    if _is_overwritten(run):
        earlier = [each.body for each in letters if each.id.startswith("server:signal:")]
        if earlier[-1:] != [body := msgspec.json.encode(_signal(run))]:
            yield Letter(id=f"server:signal:{len(earlier)}", kind="signal", body=body)
    for wait in run.waits if isinstance(run, Execution) else ():
        output = wait.output_data or {}
        if wait.status != "COMPLETED" or shape.OURS in output:
            continue
        if wait.role == shape.LISTEN:
            for message in output.get("messages") or ():
                body = msgspec.json.encode({"name": None, "data": message.get("payload")})
                yield Letter(id=message["id"], kind="message", body=body)
        elif pauses := wait.input_data.get("pauses"):
            key = unpack(pauses, list[PauseSummary])[0].id
            yield Letter(id=wait.task_id, kind="answer", key=key, body=msgspec.json.encode(output))
