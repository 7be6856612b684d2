"""What a model was sent, in one shape for every provider's format."""

import re
from dataclasses import dataclass, field, replace
from typing import Any

from agentkit_client._server_loop.compiler.required_tools import REMINDER

# What the server itself says in the user's role: after tool results, and to send an answer back.
_NO_PROMPT = re.compile(
    rf"^Please continue where you left off|^\[SIGNALS|\[Output validation failed|^{REMINDER}"
)


@dataclass(frozen=True)
class ShownCall:
    """An earlier call as the model is shown it. `result` is `None` if none stands beside it."""

    id: str
    name: str
    arguments: Any
    result: str | None = None


@dataclass(frozen=True, kw_only=True)
class ModelRequest:
    """What a model was sent for one turn.

    Attributes:
        model: The name after the provider's, such as after `openai/`.
        instructions: The system prompt.
        messages: The role and text of each other message.
        earlier: How many of those messages belong to a conversation's earlier turns.
        tools: Each tool on offer by name, with its `description` and `parameters`.
        tool_results: What the calls since this run's prompt gave, as text.
        call_ids: The ids of those calls.
        calls: Every call in the request, those of earlier turns too. Each has an `id`, a
            `name`, its `arguments` (parsed, or the text if that is not JSON) and its `result`.
        body: The request as it arrived; empty on the stub.
    """

    model: str
    instructions: str = ""
    messages: list[tuple[str, str]] = field(default_factory=list)
    earlier: int = 0
    tools: dict[str, dict[str, Any]] = field(default_factory=dict)
    tool_results: list[str] = field(default_factory=list)
    call_ids: list[str] = field(default_factory=list)
    calls: list[ShownCall] = field(default_factory=list)
    body: dict[str, Any] = field(default_factory=dict, repr=False)

    @property
    def prompt(self) -> str:
        """This run's prompt, and not that of an earlier turn."""
        return next((text for role, text in self.messages[self.earlier :] if role == "user"), "")

    @property
    def text(self) -> str:
        """The instructions, messages and tool results together, to search in."""
        texts = (text for _, text in self.messages)
        old_results = (each.result or "" for each in self.calls if each.id not in self.call_ids)
        return "\n".join([self.instructions, *texts, *old_results, *self.tool_results])


class RequestBuilder:
    """Takes a request's messages, calls and results in order, and finds where this run begins."""

    def __init__(self) -> None:
        self._instructions: list[str] = []
        self._messages: list[tuple[str, str]] = []
        self._calls: list[ShownCall] = []
        self._results: list[tuple[str, str]] = []
        self._earlier = 0
        self._amid_calls = False

    def message(self, role: str, text: str) -> None:
        if not text:
            return
        if role in ("system", "developer"):
            self._instructions.append(text)
            return
        if role == "user" and not self._amid_calls and not _NO_PROMPT.search(text):
            self._earlier = len(self._messages)
            self._results.clear()
        self._amid_calls &= role != "assistant"
        self._messages.append((role, text))

    def call(self, call_id: str, name: str, arguments: Any) -> None:
        self._amid_calls = True  # text beside a call is no answer
        self._calls.append(ShownCall(call_id, name, arguments))

    def result(self, call_id: str, text: str) -> None:
        self._amid_calls = True
        self._results.append((call_id, text))
        for index, each in enumerate(self._calls):
            if each.id == call_id and each.result is None:
                self._calls[index] = replace(each, result=text)
                return

    def build(
        self, model: str, tools: dict[str, dict[str, Any]], body: dict[str, Any]
    ) -> ModelRequest:
        return ModelRequest(
            model=model,
            instructions="\n".join(self._instructions),
            messages=self._messages,
            earlier=self._earlier,
            tools=tools,
            tool_results=[text for _, text in self._results],
            call_ids=[call_id for call_id, _ in self._results],
            calls=self._calls,
            body=body,
        )
