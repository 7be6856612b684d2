"""The server's model call: what a task's input shows the model, and what is kept of the reply."""

import contextlib
import json
from typing import Any

import msgspec

from agentkit_client import _codec
from agentkit_client.testing._model_request import ModelRequest, RequestBuilder
from agentkit_client.testing._script import Call, Delegate, Fail, Reply, Turn, as_reply
from agentkit_client.testing._scripted_model import ScriptedModel, play
from agentkit_client.testing._stub.relaying import RelayedModel
from agentkit_client.testing._stub.state import Json, Task

# By provider, the server's names for the ways in which a scripted reply can end badly.
_FINISH_REASONS = {
    "openai": {"length": "MAX_TOKENS", "failed": "ERROR", "refusal": "STOP"},
    "grok": {"length": "LENGTH", "failed": "ERROR", "refusal": "STOP"},
    "anthropic": {"length": "MAX_TOKENS", "failed": "ERROR", "refusal": "CONTENT_FILTER"},
}


async def answer(model: ScriptedModel, relay: RelayedModel | None, task: Task) -> None:
    """End an LLM_CHAT_COMPLETE task with what the script says."""
    turn: Turn
    if relay and relay.serves(task.input) and not task.run.root.is_scripted:
        turn = await relay.play(task.input)
    else:
        request, script = _request(task.input), task.run.script
        turn = await (script.play(request) if script else play(model, request))
    if isinstance(turn, Fail):
        task.end("FAILED", {}, f"{turn.message} (status {turn.status})")
        return
    reply = as_reply(turn)
    task.delegates = [each for each in reply.calls if isinstance(each, Delegate)]
    output = _output(reply, task.input["llmProvider"])
    if reply.hang_up_after is not None:
        task.end("FAILED", {}, "The connection to the model dropped")
    elif task.input.get("jsonOutput") and output["result"] and isinstance(output["result"], str):
        task.end("FAILED", {}, f"The answer is not JSON: {output['result']}")
    else:
        task.end("COMPLETED", output)


def message(role: str, text: str) -> Json:
    return {"role": role, "message": text}


def _request(asked: Json) -> ModelRequest:
    request = RequestBuilder()
    for said in asked["messages"]:
        if "toolCalls" not in said:
            request.message(said["role"], said["message"])
        for call in said.get("toolCalls", ()):
            if said["role"] == "tool":
                request.result(call["taskReferenceName"], _codec.to_text(call["output"]))
            else:
                request.call(call["taskReferenceName"], call["name"], call["inputParameters"])
    tools = {
        tool["name"]: {
            "description": tool.get("description"),
            "parameters": tool.get("inputSchema"),
        }
        for tool in asked.get("tools", ())
    }
    return request.build(asked["model"], tools, {})


def _output(reply: Reply, provider: str) -> Json:
    """The text of a refusal is lost, and so is any that stands beside a call."""
    calls = [_call(each) for each in reply.calls if not isinstance(each, Delegate)]
    reasons = _FINISH_REASONS.get(provider, _FINISH_REASONS["openai"])
    reason = reasons.get(reply.finish or "", reply.finish or "STOP").upper()
    if calls and (provider == "openai" or not reply.finish):  # for OpenAI, even if cut short
        reason = "TOOL_CALLS"
    text = "" if reply.finish == "refusal" and provider != "anthropic" else reply.text
    unfenced = text.strip().removeprefix("```json").removesuffix("```")
    read, written = reply.tokens
    output = {
        "result": [] if reply.calls else _decoded(unfenced, dict, text),
        "finishReason": reason,
        "tokenUsed": read + written,
        "promptTokens": read,
        "completionTokens": written,
        "media": [],
    }
    return output | {"toolCalls": calls} if calls else output


def _call(call: Call) -> Json:
    return {
        "taskReferenceName": call.id,
        "name": call.name,
        "inputParameters": _parsed(call.args) | {"method": call.name},
    }


def _parsed(value: Any) -> Any:
    """The server parses text that looks like JSON, at any depth, and drops what follows it."""
    if isinstance(value, dict):
        return {key: _parsed(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_parsed(item) for item in value]
    if isinstance(value, str) and (text := value.strip())[:1] + text[-1:] in ("{}", "[]"):
        with contextlib.suppress(ValueError):
            return _parsed(json.JSONDecoder().raw_decode(text)[0])
    return value


def _decoded(text: str, kind: type, otherwise: Any) -> Any:
    with contextlib.suppress(msgspec.MsgspecError):
        return msgspec.json.decode(text, type=kind)
    return otherwise
