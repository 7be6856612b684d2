"""OpenAI's chat completions format, which most other providers and local servers speak."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from agentkit_client.models import _providers, _schemas
from agentkit_client.models._chat_reader import FORMAT, ChatReader
from agentkit_client.models._media import Attachment, parts_of
from agentkit_client.models._messages import (
    File,
    Json,
    Reply,
    Request,
    Settings,
    SystemMessage,
    ToolResult,
    UserMessage,
)
from agentkit_client.models._transcript import PARAGRAPH, as_sent_to, native_of, object_text
from agentkit_client.models._wire import WireModel


class OpenAIChat(WireModel):
    """A model in the chat completions format.

    With a `base_url` and no `provider` it is any compatible server, which is sent no key but
    its own `api_key`.
    """

    _route = "/chat/completions"
    _reader = ChatReader

    def _row(self, *, is_named: bool, has_address: bool) -> _providers.Provider:
        if has_address and not is_named:
            return _providers.COMPATIBLE
        return _providers.PROVIDERS[self._provider_name]

    def _body(self, request: Request) -> Json:
        provider = self._provider
        schema = (wanted := self._schema_for(request)) and _schemas.for_answer(wanted)
        answer = {"name": "answer", "schema": schema, "strict": True}
        functions = [
            {
                "name": tool.name,
                "description": tool.description,
                "parameters": _schemas.for_tool(tool.parameters, provider.unknown_keywords),
            }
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
            return {"reasoning_effort": settings.reasoning_effort or _providers.effort_of(budget)}
        nested: Any = budget
        for key in reversed(path):
            nested = {key: nested}
        return {"reasoning_effort": settings.reasoning_effort, **nested}

    def _messages(self, request: Request) -> Iterator[Json]:
        # Every compatible server goes by OpenAI's name, and they take different things.
        own = self.name if self._provider_name == "openai" else f"{self._provider_name}/"
        messages = as_sent_to(own, self._provider.call_id, request.messages, self._origin)
        opening = [SystemMessage(request.instructions)] if request.instructions else []
        everything: list[Any] = [*opening, *messages]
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
        native = native_of(reply, FORMAT) or {}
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
