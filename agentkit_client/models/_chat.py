"""OpenAI's chat completions format, which most other providers and local servers speak."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

from agentkit_client import _codec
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
from agentkit_client.models._transcript import PARAGRAPH, is_object, native_of, object_text
from agentkit_client.models._wire import Reader, WireModel, token_detail
from agentkit_client.results import TokenUsage

_FORMAT = "chat"
_THINKING_FIELDS = ("reasoning_content", "reasoning")
_SIGNATURES = ("extra_content", "thought_signature")
_REASONS = {"length": "MAX_TOKENS", "model_length": "MAX_TOKENS"}
_FINISHED = ("", "complete", "end_turn", "eos", "eos_token", "function_call", "stop_sequence")


@dataclass
class _OpenCall:
    index: int | None
    id: str
    name: str = ""
    arguments: list[str] = field(default_factory=list)
    signature: Json = field(default_factory=dict)

    def ends_before(self, call_id: str, name: str, arguments: str) -> bool:
        """Whether a piece with this call's index, or with none, begins another call."""
        if not (name and self.name):
            return False
        if call_id and self.id and call_id != self.id:
            return True
        may_begin = name != self.name or arguments.lstrip().startswith("{")
        return may_begin and is_object("".join(self.arguments))


class _Reader(Reader):
    """Takes a reply in all the ways that compatible servers write one."""

    def __init__(self, context: ModelContext) -> None:
        super().__init__(context)
        self._text: list[str] = []
        self._thinking: list[str] = []
        self._calls: list[_OpenCall] = []
        self._native: Json = {}
        self._usage: Json = {}
        self._reason = ""
        self._is_refusal = False

    def on_event(self, event: Json) -> None:
        if event.get("error") or event.get("object") == "error":
            raise _failures.reported(event.get("error") or event)
        self._usage = event.get("usage") or self._usage
        for choice in event.get("choices") or ():
            if choice.get("index"):
                continue
            if delta := choice.get("delta"):
                self._on_delta(delta)
            if reason := choice.get("finish_reason"):
                if reason == "error":
                    raise _failures.reported(choice.get("error"))
                self._reason = reason

    def on_whole(self, body: Json) -> None:
        choices = [
            each | {"delta": _numbered(each["message"])} for each in body.get("choices") or ()
        ]
        self.on_event(body | {"choices": choices})
        self.has_ended, self._reason = True, self._reason or "stop"

    def on_done(self) -> None:
        self.has_ended = True

    def reply(self) -> Reply:
        # With no arguments, a call that was cut off would run with its defaults.
        has_arguments = all(any(call.arguments) for call in self._calls)
        if not (self._reason or (self.has_ended and has_arguments)):
            raise _failures.cut_short()
        reason = "content_filter" if self._is_refusal else self._reason.lower()
        thinking, native = "".join(self._thinking), dict(self._native)
        if any(call.signature for call in self._calls):
            native["calls"] = [call.signature for call in self._calls]
        if details := native.get("details"):  # the one that repeats the thinking holds a mark
            native["details"] = [
                {key: True if thinking and value == thinking else value for key, value in d.items()}
                for d in details
            ]
        cost = self._usage.get("cost")
        return Reply(
            text="".join(self._text),
            thinking=thinking,
            calls=[Call(call.id, call.name, "".join(call.arguments)) for call in self._calls],
            finish_reason="STOP" if reason in _FINISHED else _REASONS.get(reason, reason.upper()),
            usage=_usage(self._usage),
            cache_write_tokens=token_detail(self._usage, "prompt", "cache_write"),
            cost=Decimal(str(cost)) if cost and isinstance(cost, int | float) else None,
            native={_FORMAT: native} if native else None,
        )

    def _on_delta(self, delta: Json) -> None:
        for name in _THINKING_FIELDS:
            if (thought := delta.get(name)) and isinstance(thought, str):
                self._on_thinking(thought, name)
                break
        if content := delta.get("content"):
            self._on_content(content)
        if refusal := delta.get("refusal"):
            self._is_refusal = True
            self._on_content(refusal)
        for piece in delta.get("tool_calls") or ():
            self._on_call(piece)
        for detail in delta.get("reasoning_details") or ():
            self._on_detail(detail)
        if signature := delta.get("extra_content"):
            self._native["message"] = {"extra_content": signature}

    def _on_content(self, content: str | list[Any]) -> None:
        if isinstance(content, str):
            self._text.append(content)
            self.context.on_text(content)
            return
        for part in content:
            if isinstance(part, dict) and part.get("type") == "thinking":
                self._on_thinking(_text_of_parts(part.get("thinking")), "content")
            else:
                self._on_content(_text_of_parts([part]))

    def _on_thinking(self, thought: str, field_name: str) -> None:
        self._native["thinking"] = field_name
        self._thinking.append(thought)
        self.context.on_thinking(thought)

    def _on_call(self, piece: Json) -> None:
        function = piece.get("function") or {}
        index, call_id, name = piece.get("index"), piece.get("id") or "", function.get("name") or ""
        arguments = (
            "" if function.get("arguments") is None else _codec.to_text(function["arguments"])
        )
        candidates = [each for each in self._calls if index is None or each.index == index]
        call = next((each for each in reversed(candidates) if call_id and each.id == call_id), None)
        if (
            call
            and name == call.name
            and arguments == "".join(call.arguments)
            and is_object(arguments)
        ):
            return  # the whole call once more, which must not run twice
        if not (candidates or call_id or name):  # it can begin no call, whatever its index
            candidates = self._calls
        call = call or (candidates[-1] if candidates else None)
        if call is None or call.ends_before(call_id, name, arguments):
            self._calls.append(call := _OpenCall(index, call_id))
        call.id = call.id or call_id
        call.name += "" if name == call.name else name
        call.arguments.append(arguments)
        call.signature |= {key: piece[key] for key in _SIGNATURES if piece.get(key)}

    def _on_detail(self, piece: Json) -> None:
        """OpenRouter's form of another provider's thinking, which it wants back joined up."""
        details = self._native.setdefault("details", [])
        last = details[-1] if details else {}
        is_same = all(last.get(key) == piece.get(key) for key in ("type", "index"))
        if not is_same or "data" in piece or last.get("signature"):
            details.append(dict(piece))
            return
        for key, value in piece.items():
            if value:
                last[key] = (last.get(key) or "") + value if key in ("text", "summary") else value


def _numbered(message: Json) -> Json:
    calls = enumerate(message.get("tool_calls") or ())
    return message | {"tool_calls": [call | {"index": index} for index, call in calls]}


def _text_of_parts(parts: Any) -> str:
    return "".join(p if isinstance(p, str) else p.get("text") or "" for p in parts or ())


def _usage(usage: Json) -> TokenUsage:
    """Some providers leave reasoning out of `completion_tokens`, and count it in the total."""
    read, shown = usage.get("prompt_tokens") or 0, usage.get("completion_tokens") or 0
    written = max(shown, (usage.get("total_tokens") or 0) - read)
    cached = token_detail(usage, "prompt", "cached") or usage.get("prompt_cache_hit_tokens") or 0
    reasoning = token_detail(usage, "completion", "reasoning") or written - shown
    return TokenUsage(read, written, read + written, cached, reasoning)


class OpenAIChat(WireModel):
    """A model in the chat completions format.

    With a `base_url` and no `provider` it is any compatible server, which is sent no key but
    its own `api_key`.
    """

    _route = "/chat/completions"
    _reader = _Reader
    _unnamed_server = _providers.COMPATIBLE

    def _body(self, request: Request) -> Json:
        provider, schema = self._provider, self._schema_for(request)
        answer = {"name": "answer", "schema": schema, "strict": True}
        functions = [
            _schemas.declared(tool, "parameters", provider.unknown_keywords)
            for tool in request.tools
        ]
        return {
            "model": self._id,
            "messages": list(self._with_bridges(self._messages(request))),
            "tools": [{"type": "function", "function": each} for each in functions] or None,
            "response_format": {"type": "json_schema", "json_schema": answer} if schema else None,
            provider.max_tokens: request.settings.max_tokens,
            "temperature": request.settings.temperature,
            **self._thinking(request.settings),
            "stream": True,
            **(provider.streaming if self._extra.get("stream", True) else {}),
        }

    def _thinking(self, settings: Settings) -> Json:
        budget, path = settings.thinking_budget_tokens, self._provider.budget
        if budget is None or not path:
            return {"reasoning_effort": _providers.effort_of(settings)}
        nested: Any = budget
        for key in reversed(path):
            nested = {key: nested}
        return {"reasoning_effort": settings.reasoning_effort, **nested}

    def _messages(self, request: Request) -> Iterator[Json]:
        # Every compatible server goes by OpenAI's name, and they take different things.
        own = self.name if self._provider_name == "openai" else f"{self._provider_name}/"
        opening = [SystemMessage(request.instructions)] if request.instructions else []
        everything: list[Any] = [*opening, *self._history(request, own=own)]
        for kind, group in itertools.groupby(everything, type):
            if kind is SystemMessage:  # many chat templates take only one
                yield {"role": "system", "content": PARAGRAPH.join(each.text for each in group)}
            elif kind is ToolResult:
                yield from self._results(group)
            elif kind is UserMessage:
                yield from (self._user(each.text, each.media) for each in group)
            else:
                yield from (self._assistant(each) for each in group if each.text or each.calls)

    def _with_bridges(self, messages: Iterable[Json]) -> Iterator[Json]:
        last_role, bridge = "", self._provider.after_results
        for message in messages:
            if bridge and (last_role, message["role"]) == ("tool", "user"):
                yield {"role": "assistant", "content": bridge}
            yield message
            last_role = message["role"]

    def _results(self, results: Iterable[ToolResult]) -> Iterator[Json]:
        """A result holds only text, so the files follow the last result as the user's."""
        shown: list[Json] = []
        for result in results:
            parts = list(parts_of(result.text, result.files, self._media_types))
            texts = [part for part in parts if isinstance(part, str)]
            if files := [part for part in parts if not isinstance(part, str)]:
                texts.append("[The files follow in the next message.]")
                shown += [_part(f"[The files of the call {result.call.id}:]"), *map(_part, files)]
            yield {"role": "tool", "tool_call_id": result.call.id, "content": "\n".join(texts)}
        if shown:
            yield {"role": "user", "content": shown}

    def _user(self, text: str, media: Sequence[File | str]) -> Json:
        parts = list(parts_of(text, media, self._media_types, pdf_links=self._provider.pdf_links))
        texts = [part for part in parts if isinstance(part, str)]
        content = "\n".join(texts) if texts == parts else [_part(part) for part in parts]
        return {"role": "user", "content": content}

    def _assistant(self, reply: Reply) -> Json:
        native = native_of(reply, _FORMAT) or {}
        message: Json = {"role": "assistant", "content": reply.text or None}
        if reply.calls:
            signatures: list[Json] = native.get("calls") or [self._provider.foreign_call]
            signatures = [*signatures, *[{}] * len(reply.calls)]
            message |= self._provider.foreign_reply
            message["tool_calls"] = [
                {
                    "id": call.id,
                    "type": "function",
                    "function": {"name": call.name, "arguments": object_text(call)},
                    **signature,
                }
                for call, signature in zip(reply.calls, signatures, strict=False)
            ]
        if details := native.get("details"):
            message["reasoning_details"] = [
                {key: reply.thinking if value is True else value for key, value in each.items()}
                for each in details
            ]
        elif native.get("thinking") == "content":
            thought = {"type": "thinking", "thinking": [_part(reply.thinking)]}
            message["content"] = [thought, _part(reply.text)] if reply.text else [thought]
        elif "thinking" in native:
            message[native["thinking"]] = reply.thinking
        return {**message, **native.get("message", {})}


def _part(part: str | Attachment) -> Json:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    if part.is_image:
        return {"type": "image_url", "image_url": {"url": part.url}}
    return {"type": "file", "file": {"filename": part.name, "file_data": part.url}}
