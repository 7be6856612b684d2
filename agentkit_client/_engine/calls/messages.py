"""Waiting for a message that somebody sends to a run."""

from typing import Any

from agentkit_client import _codec
from agentkit_client._engine.branches import Branch, Wait
from agentkit_client._engine.journal import entries as e
from agentkit_client._engine.run import Run
from agentkit_client._engine.store import Letter


class MessageWait:
    """For the oldest message of that name, or of any, that no step has taken."""

    def __init__(self, run: Run, key: str, name: str | None, timeout: float | None) -> None:
        what = f"it waits for the message {name!r}" if name else "it waits for a message"
        until = None if timeout is None else run.now() + timeout
        self._until = run.journal.add(e.Waiting(f"{key}.wait", what=what, until=until)).until
        self._run = run
        self._key = key
        self._name = name

    async def until_over(self) -> float:
        """Gives the time at which the message came, or at which it was too late for one."""
        wait = Wait(until=self._until, wants_messages=self._name is None)
        await self._run.until(self._over_at, wait)
        if not self._letter():  # one may have come in time, since the last look
            with Branch.current().busy():
                await self._run.look()
        return self._over_at() or 0.0

    def end(self) -> e.Woken | None:
        """Take the message. `None` if another wait has taken it meanwhile."""
        if self._over_at() is None:
            return None
        letter = self._letter()
        return self._run.journal.add(e.Woken(self._key, letter_id=letter.id if letter else None))

    def _over_at(self) -> float | None:
        if letter := self._letter():
            return letter.at
        return self._until if self._until is not None and self._run.now() >= self._until else None

    def _letter(self) -> Letter | None:
        for letter in self._run.mail:
            is_free = letter.kind == "message" and letter.id not in self._run.ledger.taken_letters
            is_in_time = self._until is None or letter.at <= self._until
            if is_free and is_in_time and self._name in (None, _body_of(letter)["name"]):
                return letter
        return None


def data_in(run: Run, letter_id: str) -> Any:
    return _body_of(next(each for each in run.mail if each.id == letter_id))["data"]


def _body_of(letter: Letter) -> Any:
    return _codec.parse_json(letter.body)
