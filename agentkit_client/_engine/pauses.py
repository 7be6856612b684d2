"""Asking a person. A pause is a step that nobody has answered yet."""

import re
import uuid
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Literal

import msgspec

from agentkit_client import _codec
from agentkit_client._engine.branches import Wait
from agentkit_client._engine.journal import entries as e
from agentkit_client._engine.scope import Scope
from agentkit_client._engine.store import Letter
from agentkit_client.results import Decision, Pause, ToolCall

_EXPIRY = "expiry-"  # begins the id of the letter that closes a pause nobody answered


@dataclass(frozen=True)
class Answer:
    """What came back. Any client may have written `body`, so nothing in it is taken on trust."""

    pause: Pause
    body: dict[str, Any]
    at: datetime
    has_expired: bool

    def text(self, field: str) -> str | None:
        return text_in(self.body, field)

    def decision(self, verdict: Any, call: ToolCall | None = None, **fields: Any) -> Decision:
        return Decision(
            pause_id=self.pause.id,
            agent_name=self.pause.agent_name,
            verdict=verdict,
            tool_call=call and ToolCall(call.name, id=call.id),
            by=self.text("by"),
            at=self.at,
            **fields,
        )


async def ask_person(
    scope: Scope,
    key: str,
    kind: Literal["approval", "question", "selection", "review"],
    *,
    calls: Sequence[str] = (),
    timeout: float | None = None,
    on_stop: dict[str, Any] | None = None,
    **fields: Any,
) -> Answer:
    """The caller must `close` the pause.

    `calls` are the keys of those that it is about. `on_stop` is the answer if the run is stopped.
    """
    run, now = scope.run, scope.run.now()
    records = (run.ledger.calls[each] for each in calls)
    pause = Pause(
        id=run.ledger.id_of(key),
        execution_id=scope.execution_id,
        root_id=run.id,
        agent_name=scope.agent.name,
        kind=kind,
        tool_calls=[ToolCall(each.called.name, id=each.id) for each in records],
        created_at=moment(now),
        expires_at=moment(now + timeout) if timeout else None,
        **fields,
    )
    pause = run.ledger.pause_in(run.journal.add(e.Paused(f"{key}.pause", pause=pause)))
    deadline = pause.expires_at.timestamp() if pause.expires_at else None

    def answer_in_mail() -> Letter | None:
        return next((each for each in run.mail if each.key == pause.id), None)

    def is_over() -> bool | None:
        is_due = (deadline and run.now() >= deadline) or (on_stop and run.is_stopped)
        return bool(answer_in_mail() or is_due) or None

    await run.until(is_over, Wait(pause=pause, until=deadline))
    if not answer_in_mail():  # an answer that is on its way competes with this one for the key
        letter_id, ours = f"{_EXPIRY}{uuid.uuid4().hex}", msgspec.json.encode(on_stop)
        await run.services.store.post(
            run.id, Letter(id=letter_id, kind="answer", key=pause.id, body=ours)
        )
        await run.look()
    letter = await run.until(answer_in_mail, Wait(requeue_after=0))
    if pause.expires_at and is_late(letter, pause):
        return Answer(pause, {}, pause.expires_at, has_expired=True)
    body = _codec.parse_json(letter.body)
    body = body if isinstance(body, dict) else {"response": body}
    return Answer(pause, body, moment(letter.at), has_expired=False)


def close(scope: Scope, key: str, decisions: Iterable[Decision] = ()) -> None:
    scope.run.journal.add(e.Answered(key, decisions=list(decisions)))


def is_late(answer: Letter, pause: Pause) -> bool:
    """By the store's clock, so that a late approval never counts, whoever sends it."""
    if pause.expires_at is None:
        return False
    return answer.id.startswith(_EXPIRY) or answer.at > pause.expires_at.timestamp()


def form(required: str, **fields: str | dict[str, Any]) -> dict[str, Any]:
    """The JSON Schema of an answer, from the type or the schema of each field."""
    properties = {k: {"type": v} if isinstance(v, str) else v for k, v in fields.items()}
    return {"type": "object", "properties": properties, "required": [required]}


def is_yes(value: object) -> bool:
    """Forms send a tick as text."""
    return bool(re.fullmatch(r"(?i)true|yes|y", str(value).strip()))


def text_in(data: dict[str, Any], field: str) -> str | None:
    return None if data.get(field) in (None, "") else _codec.to_text(data[field])


def moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(round(seconds, 3), UTC)
