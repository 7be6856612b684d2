"""Which pause an answer is for, and whether it fits that pause."""

from collections.abc import Mapping, Sequence
from typing import Any

from agentkit_client import _codec
from agentkit_client._run.json_objects import json_object
from agentkit_client.errors import DefinitionError, NotWaitingError, UnsupportedError
from agentkit_client.results import Pause

_TEXT_KEYS = {"question": "response", "selection": "selected"}


def pick(execution_id: str, open_pauses: Sequence[Pause], wanted: str | None) -> Pause:
    if wanted is not None:
        for pause in open_pauses:
            if pause.id == wanted:
                return pause
        raise NotWaitingError(f"pause {wanted!r} is not open in run {execution_id}")
    if not open_pauses:
        raise NotWaitingError(f"run {execution_id} is not waiting for an answer")
    if len(open_pauses) > 1:
        ids = ", ".join(pause.id for pause in open_pauses)
        raise DefinitionError(f"several pauses are open, so pass one as pause=: {ids}")
    return open_pauses[0]


def verdict(pause: Pause, *, approved: bool, reason: str | None) -> dict[str, Any]:
    if pause.kind in _TEXT_KEYS:
        raise UnsupportedError(f"pause {pause.id} is a {pause.kind}: answer it with respond()")
    return {"approved": approved, "reason": reason} if reason else {"approved": approved}


def response(pause: Pause, data: Mapping[str, Any] | str) -> dict[str, Any]:
    key = _TEXT_KEYS.get(pause.kind)
    if isinstance(data, str):
        data = {key: data} if key else {}
    elif pause.kind == "review" and isinstance(data, Mapping) and data.get("edited_output"):
        data = {**data, "approved": False}  # or the server would give out the original
    answer = json_object("an answer that is not text", data)
    # Given anything else, Conductor asks a model what the person may have meant.
    if key is None and not isinstance(answer.get("approved"), bool):
        raise DefinitionError(
            f"pause {pause.id} needs approve(), reject() or a mapping with a boolean 'approved'"
        )
    if pause.kind == "selection":
        return answer | {"selected": _option(pause, answer.get("selected"))}
    return _edit(pause, answer) if pause.kind == "review" else answer


def _option(pause: Pause, selected: object) -> str:
    """Anything else would fail the run."""
    options: list[str] = _fields(pause).get("selected", {}).get("enum", [])
    wanted = str(selected).strip()
    alike = (option for option in options if option.casefold() == wanted.casefold())
    if (option := wanted if wanted in options or not options else next(alike, None)) is None:
        raise DefinitionError(f"pause {pause.id} takes one of {', '.join(options)}, not {wanted!r}")
    return option


def _edit(pause: Pause, answer: dict[str, Any]) -> dict[str, Any]:
    if not answer.get("edited_output"):
        return answer
    if "edited_output" not in _fields(pause):
        raise UnsupportedError(f"pause {pause.id} takes no edit: answer with approve() or reject()")
    return answer | {"edited_output": _codec.to_text(answer["edited_output"])}


def _fields(pause: Pause) -> dict[str, Any]:
    return dict((pause.response_schema or {}).get("properties", {}))
