"""The UI message stream of the Vercel AI SDK, version 7."""

from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

from msgspec import Struct, convert

from agentkit_client.models import File
from agentkit_client.results import Approve, Deny
from agentkit_client.ui._dialect import Dialect, Json, Prompt, Wish, file_of, not_inline
from agentkit_client.ui._front_end import FrontEnd
from agentkit_client.ui._parts import TOOL_FAILED, Call, Note, Part, Text, TurnView

_FINISH_REASONS = {"STOP": "stop", "MAX_TOKENS": "length", None: "tool-calls"}
_STATES = {"returned": "output-available", "failed": "output-error", "denied": "output-denied"}


class _Approval(Struct):
    id: str
    approved: bool | None = None
    reason: str | None = None


class _Part(Struct, rename="camel"):
    type: str
    text: str = ""
    url: str = ""
    media_type: str = ""
    filename: str | None = None
    state: str = ""
    approval: _Approval | None = None


class _Message(Struct):
    id: str
    role: str
    parts: list[_Part]


class _Request(Struct):
    messages: list[Any]
    trigger: str = ""
    answers: dict[str, Any] = {}


class _Vercel(Dialect):
    """A turn is one assistant's message of one step, so `reset-step` takes all of it back."""

    headers: ClassVar[dict[str, str]] = {"X-Vercel-AI-UI-Message-Stream": "v1"}
    last_line = b"data: [DONE]\n\n"

    def read(self, body: object) -> Wish:
        request = convert(body, _Request)
        last = convert(request.messages[-1], _Message) if request.messages else None
        if last and last.role == "user" and not request.answers:
            text = "\n\n".join(each.text for each in last.parts if each.type == "text")
            files = [_file(each) for each in last.parts if each.type == "file"]
            retries = request.trigger == "regenerate-message"
            return Wish(Prompt(last.id, text, files), retries=retries)
        verdicts = {
            each.approval.id: (Approve if each.approval.approved else Deny)(each.approval.reason)
            for each in (last.parts if last else ())
            if each.approval and each.state == "approval-responded"
        }
        return Wish(verdicts=verdicts, answers=request.answers)

    def messages(self, run_id: str, prompt: Prompt, parts: Sequence[Part]) -> list[Json]:
        asked = {"id": prompt.id, "role": "user", "parts": [{"type": "text", "text": prompt.text}]}
        answer = {"id": run_id, "role": "assistant", "parts": list(map(_stored, parts))}
        return [asked, answer] if parts else [asked]

    def begin(self, run_id: str | None) -> Iterator[Json]:
        yield {"type": "start", "messageId": run_id}

    def restate(self, history: list[Json], shown: Sequence[Part]) -> Iterator[Json]:
        yield {"type": "reset-step"}

    def change(self, before: Part | None, now: Part) -> Iterator[Json]:
        match now:
            case Text():
                yield from _text_chunks(before if isinstance(before, Text) else None, now)
            case Call():
                yield from _call_chunks(before if isinstance(before, Call) else None, now)
            case Note():
                yield _stored(now)

    def finish(self, view: TurnView | None) -> Iterator[Json]:
        reason = _FINISH_REASONS.get(view.ending if view else "STOP", "other")
        yield {"type": "finish", "finishReason": reason}

    def fail(self, message: str) -> Iterator[Json]:
        yield {"type": "error", "errorText": message}


class VercelUi(FrontEnd):
    """Serves `useChat` and the other clients of the Vercel AI SDK, from its version 7."""

    _dialect = _Vercel


def _file(part: _Part) -> File:
    header, _, encoded = part.url.partition(";base64,")
    if not header.startswith("data:"):
        raise not_inline()
    return file_of(encoded, part.media_type, part.filename)


def _text_chunks(before: Text | None, now: Text) -> Iterator[Json]:
    kind = "reasoning" if now.is_thought else "text"
    if before is None:
        yield {"type": f"{kind}-start", "id": now.id}
    if delta := now.text[len(before.text) if before else 0 :]:
        yield {"type": f"{kind}-delta", "id": now.id, "delta": delta}
    if now.is_done:
        yield {"type": f"{kind}-end", "id": now.id}


def _call_chunks(before: Call | None, now: Call) -> Iterator[Json]:
    call = {"toolCallId": now.id}
    if before is None:
        # Without `providerExecuted`, the client would offer the call to the page's own tools.
        asked = {"toolName": now.name, "input": now.args, "providerExecuted": True}
        yield {"type": "tool-input-available"} | call | asked
    if now.verdict and not (before and before.verdict):
        yield {"type": "tool-approval-request", "approvalId": now.id} | call
        if now.verdict != "asked":
            approved = now.verdict == "approved"
            yield {"type": "tool-approval-response", "approvalId": now.id, "approved": approved}
    if now.outcome:
        yield {"type": f"tool-{_STATES[now.outcome]}"} | call | _outcome(now)


def _outcome(call: Call) -> Json:
    if call.outcome == "returned":
        return {"output": call.result}
    return {"errorText": TOOL_FAILED} if call.outcome == "failed" else {}


def _stored(part: Part) -> Json:
    """A part of a turn that has ended, or a note."""
    if isinstance(part, Note):
        return {"type": f"data-{part.kind}", "id": part.id, "data": part.data}
    if isinstance(part, Text):
        kind = "reasoning" if part.is_thought else "text"
        return {"type": kind, "text": part.text, "state": "done"}
    call: Json = {"type": f"tool-{part.name}", "toolCallId": part.id, "input": part.args}
    call |= {"state": _STATES[part.outcome or "failed"], "providerExecuted": True}
    if part.verdict:
        call["approval"] = {"id": part.id, "approved": part.verdict == "approved"}
    return call | _outcome(part)
