"""What a model was sent, in one shape for every provider's format."""

import re
from dataclasses import dataclass, field, replace
from typing import Any

from agentkit_client._runtime.turns import NOTES_ON_TURNS

# What the server's loop says in the user's role: after tool results, and to send an answer back.
_NO_PROMPT = re.compile(
    r"^Please continue where you left off|^\[SIGNALS|\[Output validation failed"
    r"|^Call the tools? .+ now\. Answer after"
)


@dataclass(frozen=True)
class ShownCall:
    """An earlier call as the model is shown it. `result` is `None` if none stands beside it."""

    id: str
    name: str
    arguments: Any
    result: str | None = None
    thinking: str = ""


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
            `name`, its `arguments` (parsed, or the text if that is not JSON), its `result`, and the
            `thinking` that came back with it.
        body: The request as it arrived; empty for an `on_server` agent on the stub.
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
    """Takes a request's messages, calls and results in order, and finds where this run begins.

    Args:
        prompt: The run's prompt, if an earlier request showed it.
        is_first: Whether this is known to be the run's first request.

    Attributes:
        faults: What a real provider would refuse the request for.
    """

    def __init__(self, prompt: str | None = None, *, is_first: bool = False) -> None:
        self.faults: list[str] = []
        self._prompt = prompt
        self._is_first = is_first
        self._instructions: list[str] = []
        self._messages: list[tuple[str, str]] = []
        self._calls: list[ShownCall] = []
        self._unanswered: list[int] = []
        self._results: list[tuple[str, str]] = []
        self._thinking = ""
        self._earlier = 0
        self._amid_calls = False
        self._follows_user = False

    def message(self, role: str, text: str) -> None:
        if not text:
            return
        if role in ("system", "developer"):
            self._instructions.append(text)
            return
        if role == "user" and text in NOTES_ON_TURNS:  # a prompt follows it
            self._amid_calls = self._follows_user = False
            self._messages.append((role, text))
            return
        if role == "user":
            self._thinking = ""
            self._end_calls()
            if self._is_prompt(text):
                self._earlier = len(self._messages)
                self._results.clear()
        self._follows_user = role == "user"
        self._amid_calls &= role != "assistant"
        self._messages.append((role, text))

    def thinking(self, text: str) -> None:
        self._thinking += text

    def call(self, call_id: str, name: str, arguments: Any) -> None:
        self._amid_calls, self._follows_user = True, False  # text beside a call is no answer
        self._unanswered.append(len(self._calls))
        self._calls.append(ShownCall(call_id, name, arguments, thinking=self._thinking))

    def result(self, call_id: str, text: str) -> None:
        self._amid_calls, self._follows_user, self._thinking = True, False, ""
        self._results.append((call_id, text))
        for index in self._unanswered:
            if self._calls[index].id == call_id:
                self._calls[index] = replace(self._calls[index], result=text)
                self._unanswered.remove(index)
                return

    def build(
        self, model: str, tools: dict[str, dict[str, Any]], body: dict[str, Any]
    ) -> ModelRequest:
        self._end_calls()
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

    def _is_prompt(self, text: str) -> bool:
        if self._prompt is not None:
            return text == self._prompt
        is_note = self._amid_calls or _NO_PROMPT.search(text)
        return not self._follows_user and (self._is_first or not is_note)

    def _end_calls(self) -> None:
        while self._unanswered:
            call = self._calls[self._unanswered.pop()]
            self.faults.append(f"no result follows the call {call.id!r}")
