"""Anthropic's Messages format."""

import copy
from collections import defaultdict
from collections.abc import Iterator, Sequence

import msgspec

from agentkit_client import _codec
from agentkit_client.errors import ModelError
from agentkit_client.models import _failures, _providers, _schemas
from agentkit_client.models._media import Attachment, parts_of
from agentkit_client.models._messages import (
    Call,
    File,
    Json,
    Reply,
    Request,
    Settings,
    SystemMessage,
    ToolResult,
    UserMessage,
)
from agentkit_client.models._model import ModelContext
from agentkit_client.models._transcript import PARAGRAPH, Parts, native_of, object_text
from agentkit_client.models._wire import Reader, WireModel
from agentkit_client.results import TokenUsage

_FORMAT = "messages"
_REASONS = {
    "end_turn": "STOP",
    "stop_sequence": "STOP",
    "tool_use": "TOOL_CALLS",
    "refusal": "CONTENT_FILTER",
    "model_context_window_exceeded": "MAX_TOKENS",
}
_PLAIN = ({"type", "text"}, {"type"}, {"type", "caller"})
_MAX_TOKENS = 16_384  # the format demands a limit
_MOST_UNIONS = 16  # in a schema that Anthropic enforces
_THINKING = ("thinking", "redacted_thinking")
_BINDING_BETA = "thinking-binding-controls-2026-08-01"
_UNBOUND = {"type": "adaptive", "block_binding": {"prefix_mismatch_behavior": "drop_block"}}


class _Reader(Reader):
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
            native=None if all(set(each) in _PLAIN for each in native) else {_FORMAT: native},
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


class Anthropic(WireModel):
    """A model in Anthropic's Messages format.

    The prompt is cached. `extra={"cache_control": None}` turns that off, and
    `extra={"cache_control": {"ttl": "1h"}}` keeps it for longer.
    """

    _usual_provider = "anthropic"
    _route = "/messages"
    _reader = _Reader

    async def reply(self, request: Request, context: ModelContext) -> Reply:
        """Make one attempt.

        Newer models refuse thinking once anything before it has changed, as when the messages
        were shortened. The request is then made again, with leave to drop that thinking.
        """
        try:
            return await super().reply(request, context)
        except ModelError as error:
            if "bound to a different conversation" not in str(error):
                raise
        lenient = copy.copy(self)
        betas = ",".join(filter(None, [self._headers.get("anthropic-beta"), _BINDING_BETA]))
        lenient._headers = {**self._headers, "anthropic-beta": betas}
        lenient._extra = self._extra | {"thinking": self._extra.get("thinking", {}) | _UNBOUND}
        return await WireModel.reply(lenient, request, context)

    def _key_headers(self, key: str) -> dict[str, str]:
        return {"anthropic-version": "2023-06-01"} | ({"x-api-key": key} if key else {})

    def _body(self, request: Request) -> Json:
        settings, messages = request.settings, self._messages(request)
        said = (each.text for each in request.messages if isinstance(each, SystemMessage))
        system = PARAGRAPH.join(filter(str.strip, [request.instructions, *said]))
        thinking, effort = self._thinking(settings)
        budget = thinking.get("budget_tokens", 0)
        if budget and _began_without_thinking(messages):
            thinking = {}  # as after another provider's calls; it cannot begin in mid-turn
        output = {"effort": effort, "format": self._answer_format(request)}
        return {
            "model": self._id,
            "system": [_part(system) | self._breakpoint()] if system else None,
            "messages": messages,
            "tools": [_schemas.declared(tool, "input_schema") for tool in request.tools] or None,
            "max_tokens": settings.max_tokens or self._usual_limit() + budget,
            "temperature": settings.temperature,
            "thinking": thinking or None,
            "output_config": {key: value for key, value in output.items() if value} or None,
            "cache_control": {"type": "ephemeral"},
            "stream": True,
        }

    def _breakpoint(self) -> Json:
        """Caches the tools and instructions apart, so that runs with other prompts share them."""
        wanted = self._extra.get("cache_control", {})
        return {} if wanted is None else {"cache_control": {"type": "ephemeral", **wanted}}

    def _usual_limit(self) -> int:
        limits = _providers.CLAUDE_SHORT_REPLIES.items()
        return next((limit for family, limit in limits if self._id.startswith(family)), _MAX_TOKENS)

    def _thinking(self, settings: Settings) -> tuple[Json, str | None]:
        """The `thinking` and the effort. A model that takes only one gets the other's like."""
        budget, effort = settings.thinking_budget_tokens, settings.reasoning_effort
        if effort == "none":
            return {"type": "disabled"}, None
        adaptive = {"type": "adaptive"}
        if _providers.CLAUDE_WITHOUT_ADAPTIVE_THINKING.match(self._id):
            if effort and not budget:
                budget = _providers.BUDGET_OF_EFFORT.get(effort, _MAX_TOKENS)
                budget = min(budget, max((settings.max_tokens or 2 * budget) // 2, 1024))
            effort = None
        elif _providers.CLAUDE_WITHOUT_BUDGETS.match(self._id):
            budget, effort = None, _providers.effort_of(settings)
            adaptive["display"] = "summarized"  # these models would send the signature alone
        effort = "low" if effort == "minimal" else effort
        if budget:
            return {"type": "enabled", "budget_tokens": budget}, effort
        return adaptive if effort else {}, effort

    def _answer_format(self, request: Request) -> Json | None:
        schema = self._schema_for(request)
        if not schema or _providers.CLAUDE_WITHOUT_SCHEMAS.match(self._id):
            return None
        is_simple = _codec.to_text(schema).count('"anyOf"') <= _MOST_UNIONS
        return {"type": "json_schema", "schema": schema} if is_simple else None

    def _messages(self, request: Request) -> list[Json]:
        """Neighbours with one role are one message, as the results of parallel calls must be."""
        messages: list[Json] = []
        for message in self._history(request, own=f"{self._provider_name}/"):
            match message:
                case UserMessage(text, media):
                    role, blocks = "user", self._content(text, media) or [_part("(empty)")]
                case ToolResult(call, text, files, is_error):
                    content = self._content(text, files) if files else text
                    result = {"tool_use_id": call.id, "content": content, "is_error": is_error}
                    role, blocks = "user", [{"type": "tool_result", **result}]
                case Reply() if message.calls or message.text.strip():
                    role, blocks = "assistant", [b for b in _blocks(message) if not _is_blank(b)]
                case _:
                    continue
            if messages and messages[-1]["role"] == role:
                messages[-1]["content"] += blocks
            else:
                messages.append({"role": role, "content": blocks})
        return messages

    def _content(self, text: str, media: Sequence[File | str]) -> list[Json]:
        blocks = map(_part, parts_of(text, media, self._media_types))
        return [block for block in blocks if not _is_blank(block)]


def _blocks(reply: Reply) -> Iterator[Json]:
    parts = {"text": Parts(reply.text), "thinking": Parts(reply.thinking, PARAGRAPH)}
    calls = iter(reply.calls)
    for block in native_of(reply, _FORMAT) or ():
        if (kind := block["type"]) in parts:
            yield block | {kind: parts[kind].take(block[kind])}
        elif kind == "tool_use":
            if call := next(calls, None):
                yield block | _tool_use(call)
        elif "partial_json" in block:
            rest = {key: value for key, value in block.items() if key != "partial_json"}
            yield rest | {"input": msgspec.Raw(object_text(Call("", "", block["partial_json"])))}
        else:
            yield block
    yield _part(parts["text"].rest())
    yield from map(_tool_use, calls)


def _tool_use(call: Call) -> Json:
    arguments = msgspec.Raw(object_text(call))
    return {"type": "tool_use", "id": call.id, "name": call.name, "input": arguments}


def _is_blank(block: Json) -> bool:
    return block["type"] == "text" and not block["text"].strip()


def _began_without_thinking(messages: Sequence[Json]) -> bool:
    """Whether the request continues a turn of calls whose first reply has no thinking."""
    first = None
    for message in reversed(messages):
        if message["role"] == "assistant":
            first = message["content"][0]
        elif message["content"][0]["type"] != "tool_result":
            break
    return first is not None and first["type"] not in _THINKING


def _part(part: str | Attachment) -> Json:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    inline = {"type": "base64", "media_type": part.media_type, "data": part.base64}
    source = {"type": "url", "url": part.link} if part.link else inline
    return {"type": "image" if part.is_image else "document", "source": source}
