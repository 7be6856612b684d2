"""Which pause an answer is for, and whether it fits that pause."""

from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any

from agentkit_client import _codec
from agentkit_client._run.json_objects import json_object
from agentkit_client._run.schema_check import mismatches
from agentkit_client.errors import DefinitionError, NotWaitingError, UnsupportedError
from agentkit_client.results import Approve, Deny, Pause, ToolCall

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


def verdict(
    pause: Pause, *, approved: bool, reason: str | None, by: str | None = None
) -> dict[str, Any]:
    """One verdict for the whole pause."""
    if pause.kind in _TEXT_KEYS:
        raise UnsupportedError(f"pause {pause.id} is a {pause.kind}: answer it with respond()")
    return {"approved": approved} | _texts(reason=reason, by=by)


def verdicts(
    pause: Pause, *, given: Mapping[str, Approve | Deny], by: str | None = None
) -> dict[str, Any]:
    """One verdict for each call, in the form that `Run.answer` describes."""
    if pause.kind != "approval":
        how = "respond()" if pause.kind in _TEXT_KEYS else "approve(), reject() or respond()"
        raise UnsupportedError(f"pause {pause.id} is a {pause.kind}: answer it with {how}")
    if not isinstance(given, Mapping):
        raise DefinitionError("decide() takes a mapping from each call's id to Approve or Deny")
    given = {str(key).strip(): each for key, each in given.items()}
    calls = {call.id: call for call in pause.tool_calls}
    if unknown := given.keys() - calls.keys():
        raise DefinitionError(
            f"pause {pause.id} has no call {min(unknown)!r}: its calls are {', '.join(calls)}"
        )
    if missed := [f"{call.id} ({call.name})" for call in calls.values() if call.id not in given]:
        raise DefinitionError(f"every call needs a verdict, and there is none for {missed[0]}")
    each_call = {key: _call_verdict(pause, call, given[key]) for key, call in calls.items()}
    return {"approved": True, "verdicts": each_call} | _texts(by=by)


def as_one_verdict(answer: dict[str, Any]) -> dict[str, Any] | None:
    """The same answer without `verdicts`, or `None` if it denies or edits a call."""
    each_call = answer.get("verdicts", {}).values()
    if not all(each["approved"] and "args" not in each for each in each_call):
        return None
    comments = dict.fromkeys(each["reason"] for each in each_call if "reason" in each)
    whole = {key: value for key, value in answer.items() if key != "verdicts"}
    return whole | _texts(reason=" ".join(comments))


def unfit_edit(call: ToolCall, problem: object) -> DefinitionError:
    return DefinitionError(f"the edited arguments do not fit {call.name}: {problem}")


def response(pause: Pause, data: Mapping[str, Any] | str) -> dict[str, Any]:
    key = _TEXT_KEYS.get(pause.kind)
    if isinstance(data, str):
        data = {key: data} if key else {}
    elif pause.kind == "review" and isinstance(data, Mapping) and data.get("edited_output"):
        data = {"approved": True, **data}
    answer = json_object("an answer that is not text", data)
    # Given anything else, Conductor asks a model what the person may have meant.
    if key is None and not isinstance(answer.get("approved"), bool):
        raise DefinitionError(
            f"pause {pause.id} needs approve(), reject() or a mapping with a boolean 'approved'"
        )
    if pause.kind == "approval" and "verdicts" in answer:
        raise DefinitionError("respond() would not check 'verdicts': pass them to decide()")
    if pause.kind == "selection":
        return answer | {"selected": _option(pause, answer.get("selected"))}
    return _edit(pause, answer) if pause.kind == "review" else answer


def _call_verdict(pause: Pause, call: ToolCall, given: object) -> dict[str, Any]:
    if isinstance(given, Deny):
        return {"approved": False} | _texts(reason=given.reason)
    if not isinstance(given, Approve):
        raise DefinitionError(
            f"the verdict on {call.id} must be Approve() or Deny(), not {given!r}"
        )
    approval = {"approved": True} | _texts(reason=given.comment)
    if given.args is None:
        return approval
    if (edited := _with_numbers_of(call.args, json_object("args", given.args))) == call.args:
        return approval
    if problems := mismatches(edited, pause.argument_schemas.get(call.name, {})):
        raise unfit_edit(call, "; ".join(problems))
    return approval | {"args": edited}


def _with_numbers_of(asked: Any, edited: Any) -> Any:
    """A pause that was stored as JSON has a very long number as text, and an edit copies that."""
    match asked, edited:
        case Decimal(), str() if str(asked) == edited:
            return asked
        case dict(), dict():
            return {key: _with_numbers_of(asked.get(key), item) for key, item in edited.items()}
        case list(), list() if len(asked) == len(edited):
            return list(map(_with_numbers_of, asked, edited))
    return edited


def _texts(**given: object) -> dict[str, Any]:
    """Those that are not blank."""
    for name, text in given.items():
        if isinstance(text, Mapping):
            raise DefinitionError(f"the {name} must be text; an edit goes in Approve(args=...)")
    return {name: text for name, each in given.items() if (text := str(each or "").strip())}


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
