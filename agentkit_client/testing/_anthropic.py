"""Anthropic's Messages format, as far as a scripted model needs it. No I/O."""

from collections.abc import Iterator

from agentkit_client.testing._formats import Format, Json, Piece, new_id, parsed, text_of, words
from agentkit_client.testing._model_request import ModelRequest, RequestBuilder
from agentkit_client.testing._script import Call, Reply

_STOP_REASONS = {"length": "max_tokens", "failed": "error"}


def _read(body: Json) -> ModelRequest:
    request = RequestBuilder()
    request.message("system", text_of(body.get("system")))
    for message in body.get("messages") or ():
        content = message["content"]
        for block in [{"type": "text", "text": content}] if isinstance(content, str) else content:
            if block["type"] == "tool_use":
                request.call(block["id"], block["name"], block.get("input"))
            elif block["type"] == "tool_result":
                request.result(block["tool_use_id"], text_of(block.get("content")))
            elif block["type"] == "text":
                request.message(message["role"], block["text"])
    tools = {
        tool["name"]: tool | {"parameters": tool.get("input_schema")}
        for tool in body.get("tools") or ()
    }
    return request.build(body.get("model", ""), tools, body)


def _message(model: str, reply: Reply) -> Json:
    text = [{"type": "text", "text": reply.text}] if reply.text else []
    finish = reply.finish or ("tool_use" if reply.calls else "end_turn")
    return {
        "id": new_id("msg"),
        "type": "message",
        "role": "assistant",
        "model": model,
        "content": [*text, *map(_tool_use, reply.calls)],
        "stop_reason": _STOP_REASONS.get(finish, finish),
        "stop_sequence": None,
        "usage": {"input_tokens": reply.tokens[0], "output_tokens": reply.tokens[1]},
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
    written = ([reply.text] if reply.text else []) + [each.arguments for each in reply.calls]
    for index, (block, text) in enumerate(zip(whole["content"], written, strict=True)):
        is_text = block["type"] == "text"
        empty: Json = {"text": ""} if is_text else {"input": {}}
        kind, key = ("text_delta", "text") if is_text else ("input_json_delta", "partial_json")
        yield {"type": "content_block_start", "index": index, "content_block": block | empty}
        for word in words(text):
            yield Piece(type="content_block_delta", index=index, delta={"type": kind, key: word})
        yield {"type": "content_block_stop", "index": index}
    if reply.finish == "failed":
        error = {"type": "api_error", "message": "the scripted model failed"}
        yield {"type": "error", "error": error}
        return
    ending = {"stop_reason": whole["stop_reason"], "stop_sequence": None}
    yield {"type": "message_delta", "delta": ending, "usage": {"output_tokens": reply.tokens[1]}}
    yield {"type": "message_stop"}


MESSAGES = Format(_read, _message, _frames)
