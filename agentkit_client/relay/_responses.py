"""OpenAI Responses, which Conductor speaks to `openai/...` models."""

from agentkit_client import _codec
from agentkit_client.relay._dialect import (
    Dialect,
    Json,
    ProviderError,
    ends_with_closing_line,
    take_mark_from,
    wrapped,
)


class Responses(Dialect):
    path = "/v1/responses"

    def __init__(self) -> None:
        super().__init__()
        self._items: list[Json] = []
        self._reply: Json | None = None

    def take_mark(self, request: Json, mark: str) -> bool:
        return take_mark_from(request, "instructions", mark)

    def prepare(self, request: Json) -> None:
        items = request["input"]
        if ends_with_closing_line(items) and items[-2].get("type") == "function_call_output":
            items.pop()
        request["stream"] = True

    def add(self, frame: Json) -> str:
        match frame.get("type"):
            case "response.output_text.delta":
                part = frame.get("item_id"), frame.get("content_index")
                return self._text_in(part, frame["delta"])
            case "response.output_item.done":
                self._items.append(frame["item"])
            case "response.completed" | "response.incomplete" | "response.failed":
                self._reply, self.has_ended = frame["response"], True
            case "error" | None:
                raise ProviderError(frame.get("error") or frame)
        return ""

    def assembled(self) -> Json | None:
        if self._reply is None:
            return None
        return self._reply | {"output": self._reply.get("output") or self._items}

    def adapt(self, reply: Json) -> None:
        if reply.get("status") == "failed" or reply.get("error"):
            raise ProviderError(reply.get("error"))
        if (reply.get("incomplete_details") or {}).get("reason") == "content_filter":
            reply["status"] = "content_filter"
        for item in reply["output"]:
            if item["type"] == "function_call":
                item["arguments"] = _codec.to_text(wrapped(item.get("arguments") or ""))
            for part in item.get("content") or ():
                if part["type"] == "refusal":
                    part |= {"type": "output_text", "text": part.pop("refusal")}
                    reply["status"] = "content_filter"
        if reply.get("status") not in ("completed", None):
            reply["output"] = [item for item in reply["output"] if item["type"] != "function_call"]

    def _text_parts(self, reply: Json) -> list[Json]:
        parts = (part for item in reply["output"] for part in item.get("content") or ())
        return [part for part in parts if part["type"] == "output_text"]
