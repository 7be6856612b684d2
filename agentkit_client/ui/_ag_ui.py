"""The AG-UI protocol, version 1."""

import uuid
from collections.abc import Iterator, Sequence
from typing import Any, Literal, get_args

from msgspec import Struct, convert

from agentkit_client import _codec
from agentkit_client.models import File
from agentkit_client.results import Approve, Deny, Pause
from agentkit_client.ui._dialect import Dialect, Json, Prompt, Wish, file_of, not_inline
from agentkit_client.ui._front_end import FrontEnd
from agentkit_client.ui._parts import TOOL_FAILED, Call, Note, NoteKind, Part, Text, TurnView

_DENIED = "The call was not approved."
_VERDICT = {
    "type": "object",
    "properties": {
        "approved": {"type": "boolean"},
        "reason": {"type": "string"},
        "editedArgs": {"type": "object"},
    },
    "required": ["approved"],
}
# Otherwise the client keeps an activity that a snapshot no longer has.
_OUR_ACTIVITIES = {"@ag-ui/client": {"authoritativeActivityTypes": get_args(NoteKind)}}


class _Source(Struct, rename="camel"):
    type: str
    value: str
    mime_type: str = ""


class _Content(Struct):
    text: str | None = None
    source: _Source | None = None


class _UserMessage(Struct):
    id: str
    content: str | list[_Content]


class _Verdict(Struct, rename="camel"):
    approved: bool
    reason: str | None = None
    edited_args: Json | None = None


class _Resume(Struct, rename="camel"):
    interrupt_id: str
    status: Literal["resolved", "cancelled"]
    payload: Any = None


class _Request(Struct, rename="camel"):
    thread_id: str
    run_id: str
    messages: list[Json]
    resume: list[_Resume] | None = None
    forwarded_props: Any = None


class _AgUi(Dialect):
    restates_history = True

    def __init__(self) -> None:
        self._ids = {"threadId": "", "runId": uuid.uuid4().hex}

    def read(self, body: object) -> Wish:
        request = convert(body, _Request)
        self._ids = {"threadId": request.thread_id, "runId": request.run_id}
        if request.resume:
            return _answers(request.resume)
        retries = isinstance(props := request.forwarded_props, dict) and props.get("retry") is True
        if not request.messages or request.messages[-1].get("role") != "user":
            return Wish(retries=retries)
        last = convert(request.messages[-1], _UserMessage)
        content = [_Content(last.content)] if isinstance(last.content, str) else last.content
        text = "\n\n".join(each.text for each in content if each.text)
        files = [_file(each) for each in content if each.text is None]
        return Wish(Prompt(last.id, text, files), retries=retries)

    def messages(self, run_id: str, prompt: Prompt, parts: Sequence[Part]) -> list[Json]:
        said = (message for part in parts for message in _stored(part))
        return [{"id": prompt.id, "role": "user", "content": prompt.text}, *said]

    def begin(self, run_id: str | None) -> Iterator[Json]:
        yield {"type": "RUN_STARTED"} | self._ids

    def restate(self, history: list[Json], shown: Sequence[Part]) -> Iterator[Json]:
        for part in shown:
            if isinstance(part, Text) and not part.is_done:
                yield from _text_end(part)
        yield {"type": "MESSAGES_SNAPSHOT", "messages": history, "metadata": _OUR_ACTIVITIES}

    def change(self, before: Part | None, now: Part) -> Iterator[Json]:
        match now:
            case Text():
                yield from _text_events(before if isinstance(before, Text) else None, now)
            case Call():
                yield from _call_events(now, is_new=before is None)
            case Note():
                activity = {"messageId": now.id, "activityType": now.kind, "content": now.data}
                yield {"type": "ACTIVITY_SNAPSHOT"} | activity

    def finish(self, view: TurnView | None) -> Iterator[Json]:
        outcome: Json = {"type": "success"}
        if view and view.asking:
            outcome = {"type": "interrupt", "interrupts": _interrupts(view.asking)}
        yield {"type": "RUN_FINISHED", "outcome": outcome} | self._ids

    def fail(self, message: str) -> Iterator[Json]:
        yield {"type": "RUN_ERROR", "message": message}


class AgUi(FrontEnd):
    """Serves `HttpAgent` of `@ag-ui/client`, and the front ends that are built on it."""

    _dialect = _AgUi


def _answers(resume: list[_Resume]) -> Wish:
    wish = Wish()
    for each in resume:
        is_given = each.status == "resolved"
        if not each.interrupt_id.endswith("/approval"):
            wish.answers[each.interrupt_id] = (each.payload or {}) if is_given else None
            continue
        given = convert(each.payload, _Verdict) if is_given else _Verdict(approved=False)
        verdict = Approve(given.reason, given.edited_args) if given.approved else Deny(given.reason)
        wish.verdicts[each.interrupt_id.removesuffix("/approval")] = verdict
    return wish


def _file(content: _Content) -> File:
    if not content.source or content.source.type != "data":
        raise not_inline()
    return file_of(content.source.value, content.source.mime_type)


def _interrupts(pause: Pause) -> list[Json]:
    if pause.kind != "approval":
        asked = {"message": str(pause), "responseSchema": pause.response_schema or {}}
        return [{"id": pause.id, "reason": "input_required"} | asked]
    common: Json = {"reason": "tool_call", "responseSchema": _VERDICT}
    if pause.expires_at:
        common["expiresAt"] = pause.expires_at.isoformat()
    return [
        {"id": f"{call.id}/approval", "toolCallId": call.id, "message": f"Approve {call}?"} | common
        for call in pause.tool_calls
    ]


def _text_events(before: Text | None, now: Text) -> Iterator[Json]:
    kind, message = "REASONING" if now.is_thought else "TEXT", {"messageId": now.id}
    if before is None:
        if now.is_thought:
            yield {"type": "REASONING_START"} | message
        yield {"type": f"{kind}_MESSAGE_START"} | message | _author(now)
    if delta := now.text[len(before.text) if before else 0 :]:
        yield {"type": f"{kind}_MESSAGE_CONTENT", "delta": delta} | message
    if now.is_done:
        yield from _text_end(now)


def _text_end(text: Text) -> Iterator[Json]:
    ends = ("REASONING_MESSAGE_END", "REASONING_END") if text.is_thought else ("TEXT_MESSAGE_END",)
    return ({"type": each, "messageId": text.id} for each in ends)


def _author(text: Text) -> Json:
    return {"role": "reasoning" if text.is_thought else "assistant"}


def _call_events(now: Call, *, is_new: bool) -> Iterator[Json]:
    call = {"toolCallId": now.id}
    if is_new:
        start = {"toolCallName": now.name, "parentMessageId": now.id}
        yield {"type": "TOOL_CALL_START"} | start | call
        yield {"type": "TOOL_CALL_ARGS", "delta": _codec.to_text(now.args)} | call
        yield {"type": "TOOL_CALL_END"} | call
    if now.outcome:
        result = {"messageId": f"{now.id}/result", "content": _result(now)}
        yield {"type": "TOOL_CALL_RESULT"} | call | result


def _result(call: Call) -> str:
    if call.outcome == "returned":
        return _codec.to_text(call.result)
    return _DENIED if call.outcome == "denied" else TOOL_FAILED


def _stored(part: Part) -> Iterator[Json]:
    if isinstance(part, Text):
        yield {"id": part.id, "content": part.text} | _author(part)
    elif isinstance(part, Note):
        yield {"id": part.id, "role": "activity", "activityType": part.kind, "content": part.data}
    else:
        function = {"name": part.name, "arguments": _codec.to_text(part.args)}
        call = {"id": part.id, "type": "function", "function": function}
        yield {"id": part.id, "role": "assistant", "toolCalls": [call]}
        if part.outcome:
            result = {"toolCallId": part.id, "content": _result(part)}
            yield {"id": f"{part.id}/result", "role": "tool"} | result
