"""Waiting for a message that somebody sends to a run."""

from typing import Any

from agentkit_client import _codec
from agentkit_client._engine.branches import Branch, Wait
from agentkit_client._engine.journal import entries as e
from agentkit_client._engine.run import Run
from agentkit_client._engine.store import Letter


async def wait(run: Run, key: str, name: str | None, timeout: float | None) -> e.Woken:
    """Take the oldest message of that name, or of any, unless none comes in time."""
    if not (woken := run.journal.find(key, e.Woken)):
        what = f"it waits for the message {name!r}" if name else "it waits for a message"
        until = None if timeout is None else run.now() + timeout
        until = run.journal.add(e.Waiting(f"{key}.wait", what=what, until=until)).until

        def is_wanted(letter: Letter) -> bool:
            if letter.kind != "message" or letter.id in run.ledger.taken_letters:
                return False
            is_in_time = until is None or letter.at <= until
            return is_in_time and name in (None, _codec.parse_json(letter.body)["name"])

        def first_wanted() -> str | None:
            return next((each.id for each in run.mail if is_wanted(each)), None)

        def is_over() -> bool | None:
            return bool(first_wanted() or (until is not None and run.now() >= until)) or None

        await run.until(is_over, Wait(until=until, wants_messages=name is None))
        with Branch.current().busy():
            if not first_wanted():  # one may have come in time, since the last look
                await run.look()
            woken = run.journal.add(e.Woken(key, letter_id=first_wanted()))
            await run.journal.flush(fence=True)
    return woken


def data_in(run: Run, letter_id: str) -> Any:
    letter = next(each for each in run.mail if each.id == letter_id)
    return _codec.parse_json(letter.body)["data"]
