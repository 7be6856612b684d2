"""Anthropic's Messages format, as far as a scripted model needs it. No I/O."""

import re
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

_STOP_REASONS = {"length": "max_tokens", "failed": "error"}
# For each kind of block: how it opens, and the type and field of its deltas.
_DELTAS: dict[str, tuple[Json, str, str]] = {
    "thinking": ({"thinking": "", "signature": ""}, "thinking_delta", "thinking"),
    "text": ({"text": ""}, "text_delta", "text"),
    "tool_use": ({"input": {}}, "input_json_delta", "partial_json"),
}


def _read(body: Json, request: RequestBuilder) -> ModelRequest:
    ids: set[str] = set()
    request.message("system", text_of(body.get("system")))
    for message in body.get("messages") or ():
        content = message["content"]
        for block in [{"type": "text", "text": content}] if isinstance(content, str) else content:
            if block["type"] == "tool_use":
                if block["id"] in ids or not re.fullmatch(r"[\w-]+", block["id"], re.ASCII):
                    request.faults.append(f"the id {block['id']!r} is repeated or not valid")
                ids.add(block["id"])
                request.call(block["id"], block["name"], block.get("input"))
            elif block["type"] == "tool_result":
                request.result(block["tool_use_id"], text_of(block.get("content")))
            elif block["type"] == "thinking":
                read_signed(request, block["thinking"], block.get("signature"))
            elif block["type"] == "text":
                request.message(message["role"], block["text"])
    tools = {
        tool["name"]: tool | {"parameters": tool.get("input_schema")}
        for tool in body.get("tools") or ()
    }
    return request.build(body.get("model", ""), tools, body)


def _message(model: str, reply: Reply) -> Json:
    thought = {"thinking": reply.thinking, "signature": signature(reply.thinking)}
    thinking = [{"type": "thinking", **thought}] if reply.thinking else []
    text = [{"type": "text", "text": reply.text}] if reply.text else []
    finish = reply.finish or ("tool_use" if reply.calls else "end_turn")
    return {
        "id": new_id("msg"),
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
    arguments = parsed(call.arguments, otherwise={})
    return {"type": "tool_use", "id": call.id, "name": call.name, "input": arguments}


def _frames(model: str, reply: Reply) -> Iterator[Json]:
    whole = _message(model, reply)
    usage = whole["usage"] | {"output_tokens": 1}
    begun: Json = whole | {"content": [], "stop_reason": None, "usage": usage}
    yield {"type": "message_start", "message": begun}
    written = [*filter(None, [reply.thinking, reply.text]), *(c.arguments for c in reply.calls)]
    for index, (block, text) in enumerate(zip(whole["content"], written, strict=True)):
        empty, kind, key = _DELTAS[block["type"]]
        yield {"type": "content_block_start", "index": index, "content_block": block | empty}
        for word in words(text):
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


MESSAGES = Format(_read, _message, _frames)
