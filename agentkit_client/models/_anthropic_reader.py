"""Reading Anthropic's messages."""

from collections import defaultdict

from agentkit_client import _codec
from agentkit_client.models import _failures
from agentkit_client.models._messages import Call, Json, Reply
from agentkit_client.models._model import ModelContext
from agentkit_client.models._transcript import PARAGRAPH
from agentkit_client.models._wire import Reader
from agentkit_client.results import TokenUsage

FORMAT = "messages"

_REASONS = {
    "end_turn": "STOP",
    "stop_sequence": "STOP",
    "tool_use": "TOOL_CALLS",
    "refusal": "CONTENT_FILTER",
    "model_context_window_exceeded": "MAX_TOKENS",
}
_PLAIN = ({"type", "text"}, {"type"}, {"type", "caller"})


class MessageReader(Reader):
    def __init__(self, context: ModelContext) -> None:
        super().__init__(context)
        self._blocks: dict[int, Json] = {}
        self._pieces: defaultdict[int, defaultdict[str, list[str]]]
        self._pieces = defaultdict(lambda: defaultdict(list))
        self._usage: Json = {}
        self._reason: str | None = None
        self._last_thought: int | None = None

    def on_event(self, event: Json) -> None:
        match event.get("type"):
            case "content_block_delta":
                self._on_delta(event["index"], event["delta"])
            case "content_block_start":
                self._on_block(event["index"], event["content_block"])
            case "message_start":
                self._on_message(event["message"])
            case "message_delta":
                self._on_message(event["delta"] | {"usage": event.get("usage")})
            case "message_stop":
                self.has_ended = True
            case "error":
                raise _failures.reported(event.get("error"))

    def on_whole(self, body: Json) -> None:
        if body.get("error"):
            raise _failures.reported(body["error"])
        self._on_message(body)
        self.has_ended = True

    def reply(self) -> Reply:
        if not (self.has_ended or self._reason):
            raise _failures.cut_short()
        texts: dict[str, list[str]] = {"text": [], "thinking": []}
        calls, native = [], []
        for index, opened in self._blocks.items():
            streamed = {key: "".join(each) for key, each in self._pieces[index].items()}
            arguments = streamed.pop("partial_json", "")
            block, kind = opened | streamed, opened["type"]
            if kind in texts:
                texts[kind].append(block.get(kind) or "")
                block[kind] = len(texts[kind][-1])
            elif kind == "tool_use":
                whole = _codec.to_text(block.pop("input", None) or {})
                calls.append(
                    Call(block.pop("id", None) or "", block.pop("name"), arguments or whole)
                )
            elif arguments:  # of a tool that the provider runs itself
                block["partial_json"] = arguments
            native.append(block)
        reason, by_lifetime = self._reason or "end_turn", self._usage.get("cache_creation", {})
        return Reply(
            text="".join(texts["text"]),
            thinking=PARAGRAPH.join(filter(None, texts["thinking"])),
            calls=calls,
            finish_reason=_REASONS.get(reason, reason.upper()),
            usage=self._tokens(),
            cache_write_tokens=self._usage.get("cache_creation_input_tokens", 0),
            hour_cache_tokens=by_lifetime.get("ephemeral_1h_input_tokens") or 0,
            native=None if all(set(each) in _PLAIN for each in native) else {FORMAT: native},
        )

    def _on_message(self, message: Json) -> None:
        self._reason = message.get("stop_reason") or self._reason
        self._usage |= {key: count for key, count in (message.get("usage") or {}).items() if count}
        for index, block in enumerate(message.get("content") or ()):
            self._on_block(index, block)

    def _on_block(self, index: int, block: Json) -> None:
        self._blocks[index] = dict(block)
        if (kind := block["type"]) in ("text", "thinking"):
            self._on_delta(index, {kind: block.get(kind)})

    def _on_delta(self, index: int, delta: Json) -> None:
        """A delta's fields go on the block's fields of the same name."""
        for key, piece in delta.items():
            if key == "citation":
                block = self._blocks[index]
                block["citations"] = [*(block.get("citations") or ()), piece]
            elif key != "type" and piece and isinstance(piece, str):
                self._pieces[index][key].append(piece)
                if key == "text":
                    self.context.on_text(piece)
                elif key == "thinking":
                    gap = "" if self._last_thought in (None, index) else PARAGRAPH
                    self._last_thought = index
                    self.context.on_thinking(gap + piece)

    def _tokens(self) -> TokenUsage:
        """Anthropic's `input_tokens` leaves out what was read from the cache or written to it."""
        count = self._usage.get
        cached, written = count("cache_read_input_tokens", 0), count("output_tokens", 0)
        read = count("input_tokens", 0) + cached + count("cache_creation_input_tokens", 0)
        reasoning = count("output_tokens_details", {}).get("thinking_tokens") or 0
        return TokenUsage(read, written, read + written, cached, reasoning)
