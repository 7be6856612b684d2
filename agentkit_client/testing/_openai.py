"""OpenAI's two chat formats, as far as a scripted model needs them. No I/O."""

from collections.abc import Iterator

from agentkit_client.testing._formats import (
    Format,
    Json,
    Piece,
    new_id,
    parsed,
    read_signed,
    signature,
    text_of,
    words,
)
from agentkit_client.testing._model_request import ModelRequest, RequestBuilder
from agentkit_client.testing._script import Call, Reply

_FAILURE = {"code": "server_error", "message": "the scripted model failed"}
_OPENED: dict[str, Json] = {
    "reasoning": {"summary": []},
    "message": {"content": []},
    "function_call": {"arguments": ""},
}


def _read(body: Json, request: RequestBuilder) -> ModelRequest:
    items = body.get("input") or body.get("messages") or []
    if isinstance(items, str):
        items = [{"role": "user", "content": items}]
    request.message("system", body.get("instructions") or "")
    for item in items:
        role, text = item.get("role"), text_of(item.get("content"))
        if role == "tool" or item.get("type") == "function_call_output":
            call_id = item.get("call_id") or item.get("tool_call_id") or ""
            request.result(call_id, text or text_of(item.get("output")))
        elif item.get("type") == "function_call":
            _read_call(request, item["call_id"], item)
        elif item.get("type") == "reasoning":
            read_signed(request, text_of(item.get("summary")), item.get("encrypted_content"))
        elif role:
            request.thinking(item.get("reasoning_content") or "")
            request.message(role, text)
            for each in item.get("tool_calls") or ():
                _read_call(request, each["id"], each["function"])
    tools = [tool.get("function", tool) for tool in body.get("tools") or ()]
    by_name = {tool.get("name", tool.get("type")): tool for tool in tools}
    return request.build(body.get("model", ""), by_name, body)


def _read_call(request: RequestBuilder, call_id: str, function: Json) -> None:
    arguments = function.get("arguments") or ""
    request.call(call_id, function["name"], parsed(arguments, otherwise=arguments))


def _response(model: str, reply: Reply) -> Json:
    output: list[Json] = []
    if reply.thinking:
        summary = [{"type": "summary_text", "text": reply.thinking}]
        signed = signature(reply.thinking)
        output.append({"type": "reasoning", "summary": summary, "encrypted_content": signed})
    if reply.text or not (reply.calls or reply.finish == "failed"):
        part: Json = {"type": "output_text", "text": reply.text, "annotations": []}
        if reply.finish == "refusal":
            part = {"type": "refusal", "refusal": reply.text}
        output.append({"type": "message", "role": "assistant", "content": [part]})
    output += [{"type": "function_call", "call_id": c.id, **_function(c)} for c in reply.calls]
    statuses = {None: "completed", "refusal": "completed", "length": "incomplete"}
    status = statuses.get(reply.finish, reply.finish)
    read, written = reply.tokens
    return {
        "id": new_id("resp"),
        "object": "response",
        "created_at": 0,
        "model": model,
        "status": status,
        "error": _FAILURE if status == "failed" else None,
        "incomplete_details": {"reason": "max_output_tokens"} if status == "incomplete" else None,
        "output": [{"id": new_id("item"), "status": "completed", **item} for item in output],
        "usage": {
            "input_tokens": read,
            "input_tokens_details": {"cached_tokens": reply.cached_tokens},
            "output_tokens": written,
            "total_tokens": read + written,
        },
    }


def _response_frames(model: str, reply: Reply) -> Iterator[Json]:
    whole = _response(model, reply)
    begun: Json = whole | {"status": "in_progress", "output": [], "usage": None, "error": None}
    yield {"type": "response.created", "response": begun}
    for index, item in enumerate(whole["output"]):
        at = {"output_index": index, "item_id": item["id"]}
        empty = _OPENED[item["type"]]
        yield {"type": "response.output_item.added", "output_index": index, "item": item | empty}
        for word in words(text_of(item.get("summary"))):
            kind = "response.reasoning_summary_text.delta"
            yield Piece(at, type=kind, summary_index=0, delta=word)
        for part in item.get("content", ()):
            yield from _part_frames(part, at | {"content_index": 0})
        for word in words(item.get("arguments", "")):
            yield Piece(at, type="response.function_call_arguments.delta", delta=word)
        yield {"type": "response.output_item.done", "output_index": index, "item": item}
    ending = whole["status"] if whole["status"] in ("incomplete", "failed") else "completed"
    yield {"type": f"response.{ending}", "response": whole}


def _part_frames(part: Json, at: Json) -> Iterator[Json]:
    key = "refusal" if part["type"] == "refusal" else "text"
    yield at | {"type": "response.content_part.added", "part": part | {key: ""}}
    for word in words(part[key]):
        yield Piece(at, type=f"response.{part['type']}.delta", delta=word, logprobs=[])
    yield at | {"type": "response.content_part.done", "part": part}


def _completion(model: str, reply: Reply) -> Json:
    message: Json = {"role": "assistant", "content": None}
    if reply.text or not reply.calls:
        message[_text_key(reply)] = reply.text
    if reply.thinking:
        message["reasoning_content"] = reply.thinking
    if reply.calls:
        message["tool_calls"] = [_tool_call(each) for each in reply.calls]
    choice = {"index": 0, "message": message, "finish_reason": _finish_reason(reply)}
    return _heading("chat.completion", model) | {"choices": [choice], "usage": _usage(reply)}


def _completion_frames(model: str, reply: Reply) -> Iterator[Json]:
    heading = _heading("chat.completion.chunk", model)

    def chunk(delta: Json, finish_reason: str | None = None) -> Json:
        return heading | {"choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]}

    yield chunk({"role": "assistant"} | ({} if reply.calls else {_text_key(reply): ""}))
    for word in words(reply.thinking):
        yield Piece(chunk({"reasoning_content": word}))
    for word in words(reply.text):
        yield Piece(chunk({_text_key(reply): word}))
    for index, each in enumerate(reply.calls):
        named = {"index": index, "function": {"name": each.name, "arguments": ""}}
        yield chunk({"tool_calls": [_tool_call(each) | named]})
        for word in words(each.arguments):
            yield Piece(chunk({"tool_calls": [{"index": index, "function": {"arguments": word}}]}))
    yield chunk({}, _finish_reason(reply))
    yield heading | {"choices": [], "usage": _usage(reply)}


def _heading(kind: str, model: str) -> Json:
    return {"id": new_id("chatcmpl"), "object": kind, "created": 0, "model": model}


def _text_key(reply: Reply) -> str:
    return "refusal" if reply.finish == "refusal" else "content"


def _finish_reason(reply: Reply) -> str:
    if reply.finish in (None, "refusal"):
        return "tool_calls" if reply.calls else "stop"
    return "error" if reply.finish == "failed" else str(reply.finish)


def _usage(reply: Reply) -> Json:
    read, written = reply.tokens
    return {
        "prompt_tokens": read,
        "prompt_tokens_details": {"cached_tokens": reply.cached_tokens},
        "completion_tokens": written,
        "total_tokens": read + written,
    }


def _tool_call(call: Call) -> Json:
    return {"id": call.id, "type": "function", "function": _function(call)}


def _function(call: Call) -> Json:
    return {"name": call.name, "arguments": call.arguments}


RESPONSES = Format(_read, _response, _response_frames, b"data: [DONE]\n\n")
CHAT_COMPLETIONS = Format(_read, _completion, _completion_frames, b"data: [DONE]\n\n")
