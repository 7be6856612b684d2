"""OpenAI chat completions, which Conductor speaks to `grok/...` models."""

from collections import defaultdict
from dataclasses import dataclass, field

from agentkit_client import _codec
from agentkit_client.relay._dialect import (
    FILLER,
    Dialect,
    Json,
    ProviderError,
    ends_with_closing_line,
    wrapped,
)


@dataclass
class _Call:
    id: str = ""
    name: str = ""
    arguments: list[str] = field(default_factory=list)

    def whole(self) -> Json:
        function = {"name": self.name, "arguments": "".join(self.arguments)}
        return {"id": self.id, "type": "function", "function": function}


class Completions(Dialect):
    path = "/v1/chat/completions"
    text_key = "content"

    def __init__(self) -> None:
        super().__init__()
        self._heading: Json = {}
        self._usage: Json | None = None
        self._texts: dict[str, list[str]] = {"content": [], "refusal": []}
        self._calls: defaultdict[object, _Call] = defaultdict(_Call)
        self._finish_reason: str | None = None

    def take_mark(self, request: Json, mark: str) -> bool:
        messages = request["messages"]
        if not messages or (messages[0]["role"], messages[0].get("content")) != ("system", mark):
            return False
        del messages[0]
        return True

    def prepare(self, request: Json) -> None:
        messages = request["messages"]
        if ends_with_closing_line(messages) and messages[-2]["role"] == "tool":
            messages.pop()
        for message in messages:
            if message.get("tool_calls") and message.get("content") == FILLER:
                message["content"] = None
        request |= {"stream": True, "stream_options": {"include_usage": True}}

    def add(self, frame: Json) -> str:
        if frame.get("error"):
            raise ProviderError(frame["error"])
        self._usage = frame.get("usage") or self._usage
        if not frame.get("choices"):
            return ""
        self._heading, choice = frame, frame["choices"][0]
        self._finish_reason = choice.get("finish_reason") or self._finish_reason
        delta = choice.get("delta") or {}
        for key, pieces in self._texts.items():
            if delta.get(key):
                pieces.append(delta[key])
        for part in delta.get("tool_calls") or ():
            call, function = (
                self._calls[part.get("index", part.get("id"))],
                part.get("function", {}),
            )
            call.id = part.get("id") or call.id
            call.name = function.get("name") or call.name
            call.arguments.append(function.get("arguments") or "")
        return delta.get("content") or ""

    def assembled(self) -> Json | None:
        if self._finish_reason is None:
            return None
        message: Json = {key: "".join(pieces) or None for key, pieces in self._texts.items()}
        message["role"] = "assistant"
        if self._calls:
            message["tool_calls"] = [call.whole() for call in self._calls.values()]
        choice = {"index": 0, "message": message, "finish_reason": self._finish_reason}
        whole = {"object": "chat.completion", "choices": [choice], "usage": self._usage}
        return self._heading | whole

    def adapt(self, reply: Json) -> None:
        choice = reply["choices"][0]
        message = choice["message"]
        if choice.get("finish_reason") == "error":
            raise ProviderError(choice.get("error"))
        if refusal := message.pop("refusal", None):
            message["content"], choice["finish_reason"] = refusal, "content_filter"
        if choice.get("finish_reason") in ("length", "content_filter"):
            message.pop("tool_calls", None)
        for call in message.get("tool_calls") or ():
            function = call["function"]
            function["arguments"] = _codec.to_text(wrapped(function.get("arguments") or ""))

    def _text_parts(self, reply: Json) -> list[Json]:
        message = reply["choices"][0]["message"]
        return [message] if message.get("content") else []
