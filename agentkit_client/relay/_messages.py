"""Anthropic Messages, which Conductor speaks to `anthropic/...` models."""

from collections import defaultdict

import msgspec

from agentkit_client import _codec
from agentkit_client.relay._dialect import (
    FILLER,
    Dialect,
    Json,
    ProviderError,
    ends_with_closing_line,
    take_mark_from,
    wrapped,
)

_CACHE_UP_TO_HERE = {"cache_control": {"type": "ephemeral"}}
_CACHED_TOKENS = ("cache_creation_input_tokens", "cache_read_input_tokens")
_GROWING_FIELDS = {"text_delta": "text", "thinking_delta": "thinking"}


class Messages(Dialect):
    path = "/v1/messages"

    def __init__(self) -> None:
        super().__init__()
        self._message: Json = {}
        self._blocks: dict[int, Json] = {}
        self._pieces: defaultdict[tuple[int, str], list[str]] = defaultdict(list)
        self._arguments: defaultdict[int, list[str]] = defaultdict(list)

    def take_mark(self, request: Json, mark: str) -> bool:
        return take_mark_from(request, "system", mark)

    def prepare(self, request: Json) -> None:
        messages = request["messages"]
        if ends_with_closing_line(messages) and _has_block(messages[-2], "tool_result"):
            messages.pop()
        for message in messages:
            blocks = _as_blocks(message["content"])
            if _has_block(message, "tool_use"):
                blocks = [block for block in blocks if block.get("text") != FILLER]
            message["content"] = blocks
        if request.get("system"):
            request["system"] = _as_blocks(request["system"])
        # The first mark serves every run of this agent, and the second this run's next turn.
        for prefix in (request.get("system") or request.get("tools"), messages[-1]["content"]):
            if prefix:
                prefix[-1] |= _CACHE_UP_TO_HERE
        request["stream"] = True

    def add(self, frame: Json) -> str:
        match frame["type"]:
            case "content_block_delta":
                return self._grow(frame["index"], frame["delta"])
            case "content_block_start":
                block = self._blocks[frame["index"]] = frame["content_block"]
                return self._text_in(frame["index"], block.get("text", ""))
            case "message_start":
                self._message = frame["message"]
            case "message_delta":
                counts = {key: n for key, n in frame.get("usage", {}).items() if n is not None}
                self._message |= frame["delta"] | {"usage": self._message["usage"] | counts}
            case "message_stop":
                self.has_ended = True
            case "error":
                raise ProviderError(frame["error"])
        return ""

    def _grow(self, index: int, delta: Json) -> str:
        block = self._blocks[index]
        if key := _GROWING_FIELDS.get(delta["type"]):
            self._pieces[index, key].append(delta[key])
        elif delta["type"] == "input_json_delta":
            self._arguments[index].append(delta["partial_json"])
        elif delta["type"] == "signature_delta":
            block["signature"] = delta["signature"]
        elif delta["type"] == "citations_delta":
            block["citations"] = [*(block.get("citations") or ()), delta["citation"]]
        return self._text_in(index, delta.get("text", ""))

    def assembled(self) -> Json | None:
        if not self.has_ended:
            return None
        for (index, key), pieces in self._pieces.items():
            self._blocks[index][key] += "".join(pieces)
        for index, pieces in self._arguments.items():
            self._blocks[index]["input"] = _parsed("".join(pieces))
        return self._message | {"content": list(self._blocks.values())}

    def adapt(self, reply: Json) -> None:
        written = {id(self._blocks[i]): "".join(pieces) for i, pieces in self._arguments.items()}
        calls = [block for block in reply["content"] if block["type"] == "tool_use"]
        if reply.get("stop_reason") not in ("tool_use", "end_turn", None):
            reply["content"] = [block for block in reply["content"] if block not in calls]
        else:
            for call in calls:
                call["input"] = wrapped(written.get(id(call)) or _codec.to_text(call["input"]))
        if reply.get("stop_reason") == "refusal":
            reply["stop_reason"] = "content_filter"
        # Anthropic counts cached tokens apart, and Conductor would leave them out of the usage.
        usage = reply["usage"]
        usage["input_tokens"] += sum(usage.pop(key, 0) or 0 for key in _CACHED_TOKENS)

    def _text_parts(self, reply: Json) -> list[Json]:
        return [block for block in reply["content"] if block["type"] == "text"]


def _as_blocks(content: str | list[Json]) -> list[Json]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _has_block(message: Json, kind: str) -> bool:
    return any(block["type"] == kind for block in _as_blocks(message["content"]))


def _parsed(arguments: str) -> object:
    try:
        return msgspec.json.decode(arguments)
    except msgspec.DecodeError:
        return {}
