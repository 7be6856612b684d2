"""Reading chat completions, in all the ways that compatible servers write them."""

from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

from agentkit_client import _codec
from agentkit_client.models import _failures
from agentkit_client.models._messages import Call, Json, Reply
from agentkit_client.models._model import ModelContext
from agentkit_client.models._transcript import is_object
from agentkit_client.models._wire import Reader, token_detail
from agentkit_client.results import TokenUsage

FORMAT = "chat"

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


class ChatReader(Reader):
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
            native={FORMAT: native} if native else None,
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
