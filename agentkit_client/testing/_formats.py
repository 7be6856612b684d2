"""OpenAI's two formats and Anthropic's, as far as a scripted model needs them. No I/O."""

import hashlib
import re
import uuid
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import msgspec

from agentkit_client import _codec
from agentkit_client.testing._model_request import ModelRequest, RequestBuilder
from agentkit_client.testing._script import Call, Reply

Json = dict[str, Any]

_DONE = b"data: [DONE]\n\n"
_FAILURE = {"code": "server_error", "message": "the scripted model failed"}
_OPENED_ITEMS: dict[str, Json] = {
    "reasoning": {"summary": []},
    "message": {"content": []},
    "function_call": {"arguments": ""},
}
_STOP_REASONS = {"length": "max_tokens", "failed": "error"}
# For each kind of block: how it opens, and the type and field of its deltas.
_DELTAS: dict[str, tuple[Json, str, str]] = {
    "thinking": ({"thinking": "", "signature": ""}, "thinking_delta", "thinking"),
    "text": ({"text": ""}, "text_delta", "text"),
    "tool_use": ({"input": {}}, "input_json_delta", "partial_json"),
}


class Piece(Json):
    """A frame that carries one word of the reply, where other frames open or close a part."""


class Format(NamedTuple):
    read: Callable[[Json, RequestBuilder], ModelRequest]
    whole: Callable[[str, Reply], Json]
    frames: Callable[[str, Reply], Iterator[Json]]
    last_line: bytes = b""


def _read_openai(body: Json, request: RequestBuilder) -> ModelRequest:
    items = body.get("input") or body.get("messages") or []
    if isinstance(items, str):
        items = [{"role": "user", "content": items}]
    request.message("system", body.get("instructions") or "")
    for item in items:
        role, text = item.get("role"), _text_of(item.get("content"))
        if role == "tool" or item.get("type") == "function_call_output":
            call_id = item.get("call_id") or item.get("tool_call_id") or ""
            request.result(call_id, text or _text_of(item.get("output")))
        elif item.get("type") == "function_call":
            _read_call(request, item["call_id"], item)
        elif item.get("type") == "reasoning":
            _read_signed(request, _text_of(item.get("summary")), item.get("encrypted_content"))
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
    request.call(call_id, function["name"], _parsed(arguments, otherwise=arguments))


def _response(model: str, reply: Reply) -> Json:
    output: list[Json] = []
    if reply.thinking:
        summary = [{"type": "summary_text", "text": reply.thinking}]
        signed = _signature(reply.thinking)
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
        "id": _new_id("resp"),
        "object": "response",
        "created_at": 0,
        "model": model,
        "status": status,
        "error": _FAILURE if status == "failed" else None,
        "incomplete_details": {"reason": "max_output_tokens"} if status == "incomplete" else None,
        "output": [{"id": _new_id("item"), "status": "completed", **item} for item in output],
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
        empty = _OPENED_ITEMS[item["type"]]
        yield {"type": "response.output_item.added", "output_index": index, "item": item | empty}
        for word in _words(_text_of(item.get("summary"))):
            kind = "response.reasoning_summary_text.delta"
            yield Piece(at, type=kind, summary_index=0, delta=word)
        for part in item.get("content", ()):
            yield from _part_frames(part, at | {"content_index": 0})
        for word in _words(item.get("arguments", "")):
            yield Piece(at, type="response.function_call_arguments.delta", delta=word)
        yield {"type": "response.output_item.done", "output_index": index, "item": item}
    ending = whole["status"] if whole["status"] in ("incomplete", "failed") else "completed"
    yield {"type": f"response.{ending}", "response": whole}


def _part_frames(part: Json, at: Json) -> Iterator[Json]:
    key = "refusal" if part["type"] == "refusal" else "text"
    yield at | {"type": "response.content_part.added", "part": part | {key: ""}}
    for word in _words(part[key]):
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
    for word in _words(reply.thinking):
        yield Piece(chunk({"reasoning_content": word}))
    for word in _words(reply.text):
        yield Piece(chunk({_text_key(reply): word}))
    for index, each in enumerate(reply.calls):
        named = {"index": index, "function": {"name": each.name, "arguments": ""}}
        yield chunk({"tool_calls": [_tool_call(each) | named]})
        for word in _words(each.arguments):
            yield Piece(chunk({"tool_calls": [{"index": index, "function": {"arguments": word}}]}))
    yield chunk({}, _finish_reason(reply))
    yield heading | {"choices": [], "usage": _usage(reply)}


def _heading(kind: str, model: str) -> Json:
    return {"id": _new_id("chatcmpl"), "object": kind, "created": 0, "model": model}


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


def _read_anthropic(body: Json, request: RequestBuilder) -> ModelRequest:
    ids: set[str] = set()
    request.message("system", _text_of(body.get("system")))
    for message in body.get("messages") or ():
        content = message["content"]
        for block in [{"type": "text", "text": content}] if isinstance(content, str) else content:
            if block["type"] == "tool_use":
                if block["id"] in ids or not re.fullmatch(r"[\w-]+", block["id"], re.ASCII):
                    request.faults.append(f"the id {block['id']!r} is repeated or not valid")
                ids.add(block["id"])
                request.call(block["id"], block["name"], block.get("input"))
            elif block["type"] == "tool_result":
                request.result(block["tool_use_id"], _text_of(block.get("content")))
            elif block["type"] == "thinking":
                _read_signed(request, block["thinking"], block.get("signature"))
            elif block["type"] == "text":
                request.message(message["role"], block["text"])
    tools = {
        tool["name"]: tool | {"parameters": tool.get("input_schema")}
        for tool in body.get("tools") or ()
    }
    return request.build(body.get("model", ""), tools, body)


def _message(model: str, reply: Reply) -> Json:
    thought = {"thinking": reply.thinking, "signature": _signature(reply.thinking)}
    thinking = [{"type": "thinking", **thought}] if reply.thinking else []
    text = [{"type": "text", "text": reply.text}] if reply.text else []
    finish = reply.finish or ("tool_use" if reply.calls else "end_turn")
    return {
        "id": _new_id("msg"),
        "type": "message",
        "role": "assistant",
        "model": model,
        "content": [*thinking, *text, *map(_tool_use, reply.calls)],
        "stop_reason": _STOP_REASONS.get(finish, finish),
        "stop_sequence": None,
        "usage": {
            "input_tokens": reply.tokens[0] - reply.cached_tokens,
            "cache_read_input_tokens": reply.cached_tokens,
            "output_tokens": reply.tokens[1],
        },
    }


def _tool_use(call: Call) -> Json:
    """A whole reply has no place for arguments that are not JSON; a stream has."""
    arguments = _parsed(call.arguments, otherwise={})
    return {"type": "tool_use", "id": call.id, "name": call.name, "input": arguments}


def _message_frames(model: str, reply: Reply) -> Iterator[Json]:
    whole = _message(model, reply)
    usage = whole["usage"] | {"output_tokens": 1}
    begun: Json = whole | {"content": [], "stop_reason": None, "usage": usage}
    yield {"type": "message_start", "message": begun}
    written = [*filter(None, [reply.thinking, reply.text]), *(c.arguments for c in reply.calls)]
    for index, (block, text) in enumerate(zip(whole["content"], written, strict=True)):
        empty, kind, key = _DELTAS[block["type"]]
        yield {"type": "content_block_start", "index": index, "content_block": block | empty}
        for word in _words(text):
            yield Piece(type="content_block_delta", index=index, delta={"type": kind, key: word})
        if signed := block.get("signature"):
            delta = {"type": "signature_delta", "signature": signed}
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    if reply.finish == "failed":
        error = {"type": "api_error", "message": "the scripted model failed"}
        yield {"type": "error", "error": error}
        return
    ending = {"stop_reason": whole["stop_reason"], "stop_sequence": None}
    yield {"type": "message_delta", "delta": ending, "usage": {"output_tokens": reply.tokens[1]}}
    yield {"type": "message_stop"}


def _words(text: str) -> list[str]:
    return re.findall(r"\s*\S+|\s+", text)


def _text_of(content: Any) -> str:
    if isinstance(content, list):
        return "".join(part.get("text") or "" for part in content)
    return _codec.to_text(content or "")


def _parsed(text: str, otherwise: Any) -> Any:
    try:
        return msgspec.json.decode(text)
    except msgspec.DecodeError:
        return otherwise


def _signature(thinking: str) -> str:
    return hashlib.sha256(ascii(thinking).encode()).hexdigest()


def _read_signed(request: RequestBuilder, thinking: str, signed: str | None) -> None:
    request.thinking(thinking)
    if signed != _signature(thinking):
        request.faults.append("the signature of some thinking is missing, or does not fit it")


def _new_id(prefix: str) -> str:
    return f"{prefix}_{uuid.uuid4().hex}"


FORMATS = {
    "v1/responses": Format(_read_openai, _response, _response_frames, _DONE),
    "v1/chat/completions": Format(_read_openai, _completion, _completion_frames, _DONE),
    "v1/messages": Format(_read_anthropic, _message, _message_frames),
}
