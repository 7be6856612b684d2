"""The server's model call: from a task's input to the provider's format, and back."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import msgspec

from agentkit_client import _codec
from agentkit_client.testing._openai import RESPONSES
from agentkit_client.testing._script import Delegate, Fail, as_reply
from agentkit_client.testing._scripted_model import ScriptedModel
from agentkit_client.testing._stub.state import Json, Task


async def answer(model: ScriptedModel, task: Task) -> None:
    """End an LLM_CHAT_COMPLETE task with what the script says."""
    request = RESPONSES.read(_request_body(task.input))
    script = task.run.script
    turn = await (script.play(request) if script else model._play(request))
    if isinstance(turn, Fail):
        task.end("FAILED", {}, turn.message)
        return
    reply = as_reply(turn)
    if reply.hang_up_after is not None:
        task.end("FAILED", {}, "The model's connection dropped")
        return
    task.delegates = [each for each in reply.calls if isinstance(each, Delegate)]
    calls = [each for each in reply.calls if not isinstance(each, Delegate)]
    output = _output(RESPONSES.whole(request.model, replace(reply, calls=calls)))
    if task.input.get("jsonOutput") and output["result"] and isinstance(output["result"], str):
        task.end("FAILED", {}, f"The answer is not JSON: {output['result']}")
    else:
        task.end("COMPLETED", output)


def delegates(model: ScriptedModel, name: str) -> bool:
    script = model._scripts.get(name.removeprefix("openai/"), model._default)
    turns = (step if isinstance(step, list | tuple) else [step] for step in script._steps)
    return any(isinstance(each, Delegate) for turn in turns for each in turn)


def message(role: str, text: str) -> Json:
    return {"role": role, "message": text}


def _request_body(asked: Json) -> Json:
    tools = [
        {
            "type": "function",
            "name": tool["name"],
            "description": tool.get("description"),
            "parameters": tool.get("inputSchema"),
        }
        for tool in asked.get("tools") or ()
    ]
    items = [item for each in asked["messages"] for item in _items(each)]
    return {"model": asked["model"], "input": items, "tools": tools}


def _items(said: Json) -> Iterator[Json]:
    for call in said.get("toolCalls") or ():
        if said["role"] == "tool":
            fields = {"type": "function_call_output", "output": _codec.to_text(call["output"])}
        else:
            arguments = _codec.to_text(call["inputParameters"])
            fields = {"type": "function_call", "name": call["name"], "arguments": arguments}
        yield fields | {"call_id": call["taskReferenceName"]}
    if "toolCalls" not in said:
        yield {"role": said["role"], "content": said["message"]}


def _output(reply: Json) -> Json:
    items, usage = reply["output"], reply["usage"]
    parts = [part for item in items if item["type"] == "message" for part in item["content"]]
    text = "".join(part.get("text", "") for part in parts)
    calls = [_call(item) for item in items if item["type"] == "function_call"]
    unfenced = text.strip().removeprefix("```json").removesuffix("```")
    reasons = {"incomplete": "MAX_TOKENS", "failed": "ERROR"}
    output = {
        "result": _decoded(unfenced, dict, text) if parts else [],
        "finishReason": reasons.get(reply["status"], "TOOL_CALLS" if calls else "STOP"),
        "tokenUsed": usage["total_tokens"],
        "promptTokens": usage["input_tokens"],
        "completionTokens": usage["output_tokens"],
        "media": [],
    }
    return output | {"toolCalls": calls} if calls else output


def _call(item: Json) -> Json:
    """Arguments that are no JSON object become none at all."""
    arguments = {k: _parsed(v) for k, v in _decoded(item["arguments"], dict, {}).items()}
    return {
        "taskReferenceName": item["call_id"],
        "name": item["name"],
        "inputParameters": arguments | {"method": item["name"]},
    }


def _parsed(value: Any) -> Any:
    """The server parses any argument whose text holds a JSON object or array."""
    if isinstance(value, str) and value.lstrip()[:1] in ("{", "["):
        return _decoded(value, object, value)
    return value


def _decoded(text: str, kind: type, otherwise: Any) -> Any:
    with contextlib.suppress(msgspec.MsgspecError):
        return msgspec.json.decode(text, type=kind)
    return otherwise
