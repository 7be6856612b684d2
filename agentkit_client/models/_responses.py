"""OpenAI's Responses format."""

from collections.abc import Iterator, Sequence

from agentkit_client.models import _failures, _providers, _schemas
from agentkit_client.models._media import Attachment, parts_of
from agentkit_client.models._messages import (
    Call,
    File,
    Json,
    Reply,
    Request,
    SystemMessage,
    ToolResult,
    UserMessage,
)
from agentkit_client.models._model import ModelContext
from agentkit_client.models._transcript import PARAGRAPH, Parts, native_of
from agentkit_client.models._wire import Reader, WireModel, token_detail
from agentkit_client.results import TokenUsage

_FORMAT = "responses"
_ENDINGS = ("response.completed", "response.incomplete", "response.failed")
# Items with no more than these fields are as good in their neutral form.
_PLAIN = {"message": {"type", "id", "status", "role", "content"}, "function_call": {"type", "id"}}
_REASONS = {"completed": "STOP", "complete": "STOP", "max_output_tokens": "MAX_TOKENS"}


class _Reader(Reader):
    """Pieces are only passed on, since the stream repeats each item whole."""

    def __init__(self, context: ModelContext) -> None:
        super().__init__(context)
        self._response: Json = {}
        self._items: list[Json] = []
        self._thought: object = None

    def on_event(self, event: Json) -> None:
        match event.get("type"):
            case "response.output_text.delta" | "response.refusal.delta":
                self.context.on_text(event["delta"])
            case "response.reasoning_summary_text.delta" | "response.reasoning_text.delta":
                thought = event.get("item_id"), event.get("summary_index")
                gap = "" if self._thought in (None, thought) else PARAGRAPH
                self._thought = thought
                self.context.on_thinking(gap + event["delta"])
            case "response.output_item.done":
                self._items.append(event["item"])
            case kind if kind in _ENDINGS:
                self._end({"status": kind.removeprefix("response.")} | event["response"])
            case kind if kind == "error" or event.get("error"):
                raise _failures.reported(event.get("error") or event)

    def on_whole(self, body: Json) -> None:
        self._end(body)
        reply = self.reply()
        self.context.on_thinking(reply.thinking)
        self.context.on_text(reply.text)

    def _end(self, response: Json) -> None:
        if response.get("error") or response.get("status") == "failed":
            raise _failures.reported(response.get("error"))
        self._response, self.has_ended = response, True

    def reply(self) -> Reply:
        if not self.has_ended:
            raise _failures.cut_short()
        status = self._response.get("status") or "completed"
        reason = (self._response.get("incomplete_details") or {}).get("reason") or status
        texts: list[str] = []
        thoughts: list[str] = []
        calls, native = [], []
        listed = self._response.get("output") or []
        for whole in listed if len(listed) > len(self._items) else self._items:
            item = {key: value for key, value in whole.items() if value is not None}
            if item["type"] in ("function_call", "reasoning"):
                item.pop("status", None)  # which only a reply has
            if item["type"] == "function_call":
                call_id, arguments = item.pop("call_id", None), item.pop("arguments", None)
                calls.append(Call(call_id or "", item.pop("name"), arguments or ""))
            elif item["type"] == "message":
                parts = item.get("content") or []
                if any(part.get("refusal") for part in parts):
                    reason = "content_filter"
                item["content"] = [_measured(part, texts) for part in parts]
            elif item["type"] == "reasoning":
                for key in ("summary", "content"):
                    if item.get(key):
                        item[key] = [_measured(part, thoughts) for part in item[key]]
            native.append(item)
        is_plain = all(item.keys() <= _PLAIN.get(item["type"], set()) for item in native)
        return Reply(
            text="".join(texts),
            thinking=PARAGRAPH.join(filter(None, thoughts)),
            calls=calls,
            finish_reason=_REASONS.get(reason, reason.upper()),
            usage=_usage(self._response.get("usage") or {}),
            cache_write_tokens=token_detail(self._response.get("usage"), "input", "cache_write"),
            native=None if is_plain else {_FORMAT: native},
        )


class OpenAI(WireModel):
    """A model in OpenAI's Responses format. The provider is asked to store nothing."""

    _route = "/responses"
    _reader = _Reader

    def _body(self, request: Request) -> Json:
        settings, schema = request.settings, self._schema_for(request)
        effort = _providers.effort_of(settings)
        reasons = effort or _providers.REASONING_GPT.match(self._id)
        answer = {"type": "json_schema", "name": "answer", "schema": schema, "strict": True}
        tools = [  # not strict, or the model must fill in every optional parameter
            {"type": "function", **_schemas.declared(tool, "parameters"), "strict": False}
            for tool in request.tools
        ]
        return {
            "model": self._id,
            "instructions": request.instructions or None,
            "input": list(self._input(request, reasons=bool(reasons))),
            "tools": tools or None,
            "text": {"format": answer} if schema else None,
            "max_output_tokens": settings.max_tokens,
            "temperature": settings.temperature,
            "reasoning": {"effort": effort} if effort else None,
            "include": ["reasoning.encrypted_content"] if reasons else None,
            "store": False,
            "stream": True,
        }

    def _input(self, request: Request, *, reasons: bool) -> Iterator[Json]:
        """A model that does not reason refuses another's reasoning."""
        own = f"{self._provider_name}/" if reasons else self.name
        for message in self._history(request, own=own):
            match message:
                case UserMessage(text, media):
                    yield {"role": "user", "content": self._content(text, media)}
                case SystemMessage(text):
                    yield {"role": "system", "content": text}
                case ToolResult(call, text, files):
                    output = self._content(text, files)
                    yield {"type": "function_call_output", "call_id": call.id, "output": output}
                case Reply():
                    yield from _items(message, is_stored=bool(self._extra.get("store")))

    def _content(self, text: str, media: Sequence[File | str]) -> str | list[Json]:
        return [_part(each) for each in parts_of(text, media, self._media_types)] if media else text


def _items(reply: Reply, *, is_stored: bool) -> Iterator[Json]:
    native = native_of(reply, _FORMAT) or []
    if not is_stored and any(map(_is_only_a_reference, native)):
        native = []  # the other items' ids would be refused without it
    text, thinking, calls = Parts(reply.text), Parts(reply.thinking, PARAGRAPH), iter(reply.calls)
    items = []
    for item in native:
        if item["type"] == "function_call":
            if call := next(calls, None):
                items.append(item | _call(call))
        elif item["type"] in ("message", "reasoning"):
            parts = text if item["type"] == "message" else thinking
            keys = (key for key in ("summary", "content") if item.get(key))
            items.append(item | {key: [_filled(each, parts) for each in item[key]] for key in keys})
        else:
            items.append(item)
    while items and items[-1]["type"] == "reasoning":
        items.pop()  # it is refused without the item that it led to
    yield from items
    if rest := text.rest():
        yield {"type": "message", "role": "assistant", "content": rest}
    yield from map(_call, calls)


def _is_only_a_reference(item: Json) -> bool:
    return item["type"] == "reasoning" and not (
        item.get("encrypted_content") or item.get("content")
    )


def _measured(part: Json, texts: list[str]) -> Json:
    key = "refusal" if part.get("type") == "refusal" else "text"
    texts.append(part.get(key) or "")
    return part | {key: len(texts[-1])}


def _filled(part: Json, parts: Parts) -> Json:
    key = "refusal" if part.get("type") == "refusal" else "text"
    return part | {key: parts.take(part[key])}


def _call(call: Call) -> Json:
    named = {"call_id": call.id, "name": call.name, "arguments": call.arguments}
    return {"type": "function_call", **named}


def _part(part: str | Attachment) -> Json:
    if isinstance(part, str):
        return {"type": "input_text", "text": part}
    if part.is_image:
        return {"type": "input_image", "image_url": part.url, "detail": "auto"}
    if part.link:
        return {"type": "input_file", "file_url": part.link}
    return {"type": "input_file", "filename": part.name, "file_data": part.url}


def _usage(usage: Json) -> TokenUsage:
    read, written = usage.get("input_tokens") or 0, usage.get("output_tokens") or 0
    cached = token_detail(usage, "input", "cached")
    reasoning = token_detail(usage, "output", "reasoning")
    return TokenUsage(read, written, read + written, cached, reasoning)
