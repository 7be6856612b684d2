"""OpenAI's two chat formats, as far as a scripted model needs them. No I/O."""

import re
import uuid
from collections.abc import Iterator, Sequence
from typing import Any

from agentkit_client import _codec
from agentkit_client.testing._script import Call, ModelRequest, Say

PROMPT_TOKENS = 10
COMPLETION_TOKENS = 5

Json = dict[str, Any]
Answer = Say | Sequence[Call]


def read_request(body: Json) -> ModelRequest:
    """A request to either `/responses` or `/chat/completions`."""
    items = body.get("input") or body.get("messages") or []
    if isinstance(items, str):
        items = [{"role": "user", "content": items}]
    instructions, messages, results, call_ids = [body.get("instructions")], [], [], []
    for item in items:
        role, text = item.get("role"), _text(item.get("content"))
        if role == "tool" or item.get("type") == "function_call_output":
            results.append(text or _text(item.get("output")))
            call_ids.append(item.get("call_id") or item.get("tool_call_id") or "")
        elif role in ("system", "developer"):
            instructions.append(text)
        elif role and text:
            messages.append((role, text))
    tools = [tool.get("function", tool) for tool in body.get("tools") or ()]
    return ModelRequest(
        model=body.get("model", ""),
        instructions="\n".join(filter(None, instructions)),
        messages=messages,
        tools={tool.get("name", tool.get("type")): tool for tool in tools},
        tool_results=results,
        call_ids=call_ids,
        body=body,
    )


def response(model: str, answer: Answer) -> Json:
    output: list[Json]
    if isinstance(answer, Say):
        content = [{"type": "output_text", "text": answer.text, "annotations": []}]
        output = [{"type": "message", "role": "assistant", "content": content}]
    else:
        output = [{"type": "function_call", "call_id": c.id, **_function(c)} for c in answer]
    cut_short = isinstance(answer, Say) and answer.cut_short
    return {
        "id": _new_id("resp"),
        "object": "response",
        "created_at": 0,
        "model": model,
        "status": "incomplete" if cut_short else "completed",
        "incomplete_details": {"reason": "max_output_tokens"} if cut_short else None,
        "output": [{"id": _new_id("item"), "status": "completed", **item} for item in output],
        "usage": {
            "input_tokens": PROMPT_TOKENS,
            "output_tokens": COMPLETION_TOKENS,
            "total_tokens": PROMPT_TOKENS + COMPLETION_TOKENS,
        },
    }


def response_events(model: str, answer: Answer) -> Iterator[Json]:
    if isinstance(answer, Say):
        for piece in _pieces(answer.text):
            yield {"type": "response.output_text.delta", "delta": piece}
    yield {"type": "response.completed", "response": response(model, answer)}


def completion(model: str, answer: Answer) -> Json:
    choice = {"index": 0, "message": _message(answer), "finish_reason": _finish_reason(answer)}
    return _completion("chat.completion", model) | {"choices": [choice], "usage": _USAGE}


def completion_chunks(model: str, answer: Answer) -> Iterator[Json]:
    chunk = _completion("chat.completion.chunk", model)
    parts: list[Answer] = [answer]
    if isinstance(answer, Say):
        parts = [Say(piece) for piece in _pieces(answer.text)]
    for part in parts:
        yield chunk | {"choices": [{"index": 0, "delta": _message(part), "finish_reason": None}]}
    yield chunk | {"choices": [{"index": 0, "delta": {}, "finish_reason": _finish_reason(answer)}]}
    yield chunk | {"choices": [], "usage": _USAGE}


_USAGE = {
    "prompt_tokens": PROMPT_TOKENS,
    "completion_tokens": COMPLETION_TOKENS,
    "total_tokens": PROMPT_TOKENS + COMPLETION_TOKENS,
}


def _completion(kind: str, model: str) -> Json:
    return {"id": _new_id("chatcmpl"), "object": kind, "created": 0, "model": model}


def _message(answer: Answer) -> Json:
    if isinstance(answer, Say):
        return {"role": "assistant", "content": answer.text}
    calls = [
        {"index": index, "id": each.id, "type": "function", "function": _function(each)}
        for index, each in enumerate(answer)
    ]
    return {"role": "assistant", "content": None, "tool_calls": calls}


def _finish_reason(answer: Answer) -> str:
    if isinstance(answer, Say):
        return "length" if answer.cut_short else "stop"
    return "tool_calls"


def _function(call: Call) -> Json:
    return {"name": call.name, "arguments": _codec.to_text(call.args)}


def _text(content: Any) -> str:
    if isinstance(content, list):
        return "".join(part.get("text") or "" for part in content)
    return _codec.to_text(content or "")


def _pieces(text: str) -> list[str]:
    return re.findall(r"\s*\S+|\s+", text)


def _new_id(prefix: str) -> str:
    return f"{prefix}_{uuid.uuid4().hex}"
