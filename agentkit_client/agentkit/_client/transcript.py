"""Turns a run's ADK events into this package's events and result. No I/O."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import msgspec

from agentkit_client import _codec
from agentkit_client.agentkit._client.confirmations import OpenConfirmation
from agentkit_client.agentkit._protocol import (
    CONFIRMATION,
    TRANSFER,
    Actions,
    AdkEvent,
    Draft,
    FunctionCall,
    FunctionResponse,
    Usage,
)
from agentkit_client.events import (
    DeltaEvent,
    ErrorEvent,
    Event,
    HandoffEvent,
    TextEvent,
    ThinkingEvent,
    ToolCallEvent,
    ToolResultEvent,
)
from agentkit_client.results import AgentResult, Message, Status, TokenUsage, ToolCall

_FILTERED = frozenset({"SAFETY", "RECITATION", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII"})


class _MessageText:
    """One author's text or thoughts: pieces, and then an event that repeats them all."""

    def __init__(self) -> None:
        self._pieces: list[str] = []
        self._whole = ""

    @property
    def latest(self) -> str:
        return "".join(self._pieces) or self._whole

    def add(self, text: str, *, is_piece: bool) -> str:
        """The part of `text` that is new."""
        if is_piece:
            self._pieces.append(text)
            return text
        so_far = "".join(self._pieces)
        self._pieces, self._whole = [], text
        return text.removeprefix(so_far) if text.startswith(so_far) else ""

    def end_message(self) -> None:
        self._pieces, self._whole = [], self.latest


class Calls:
    """A run's tool calls, each matched with its response, and the confirmations asked for."""

    def __init__(self) -> None:
        self.all: list[ToolCall] = []
        self.asked: list[OpenConfirmation] = []
        self._open: list[int] = []

    @property
    def any_open(self) -> bool:
        return bool(self._open)

    @property
    def finished(self) -> list[ToolCall]:
        return [call for index, call in enumerate(self.all) if index not in self._open]

    def on_call(self, call: FunctionCall) -> ToolCall:
        self._open.append(len(self.all))
        self.all.append(ToolCall(call.name, call.args or {}, id=call.id or ""))
        return self.all[-1]

    def on_edit(self, call_id: str, args: dict[str, Any]) -> None:
        for index in self._open:
            if self.all[index].id == call_id:
                self.all[index] = msgspec.structs.replace(self.all[index], args=args)

    def on_response(self, response: FunctionResponse) -> ToolCall | None:
        """The finished call, or `None` for the placeholder of one that awaits confirmation."""
        if any(asked.call.id == response.id for asked in self.asked):
            return None
        result, error = _outcome(response.response or {})
        bare = ToolCall(response.name, result=result, error=error, id=response.id or "")
        for index in self._open:
            call = self.all[index]
            if (call.id, call.name) == (bare.id, bare.name):
                self._open.remove(index)
                self.all[index] = msgspec.structs.replace(bare, args=call.args)
                return self.all[index]
        self.all.append(bare)
        return bare


class Transcript:
    """All that one run has said and done, over however many replies."""

    def __init__(self, execution_id: str) -> None:
        self.calls = Calls()
        self.last_event = AdkEvent()
        self.finish_reason: str | None = None
        self._execution_id = execution_id
        self._texts: defaultdict[str, _MessageText] = defaultdict(_MessageText)
        self._thoughts: defaultdict[str, _MessageText] = defaultdict(_MessageText)
        self._last_speaker = ""
        self._mid_message: set[str] = set()
        self._errors: dict[str, str] = {}
        self._usage = TokenUsage()

    @property
    def text(self) -> str:
        """The latest message, whole or not."""
        return self._texts[self._last_speaker].latest

    @property
    def failure(self) -> str | None:
        """Why the run has failed, if its events end here."""
        if self._errors:
            return next(iter(self._errors.values()))
        return "the reply ended in the middle of a message" if self._mid_message else None

    def add(self, event: AdkEvent) -> list[Event]:
        previous, self.last_event = self.last_event, event
        if _is_artifact_copy(event, previous):
            return []
        if event.draft:
            return [self._delta(event, event.draft)] if event.partial else []
        author = event.author or ""
        where: dict[str, Any] = {"execution_id": self._execution_id, "agent_name": author}
        news = list(self._text_events(event, author, where))
        if event.finish_reason or (event.parts and not event.partial):
            self._mid_message.discard(author)
            self.finish_reason = event.finish_reason
        if not event.partial:
            self._usage += _tokens(event.usage_metadata or Usage())
            news += self._action_events(event, author, where)
        if event.error_code == "MAX_TOKENS":  # an answer that was cut short is still an answer
            self.finish_reason = event.error_code
        elif event.error_code:
            message = ": ".join(filter(None, [event.error_code, event.error_message]))
            self._errors[author] = message
            news.append(ErrorEvent(message=message, **where))
        elif event.parts:
            self._errors.pop(author, None)  # it was tried again
        return news

    def result(self, prompt: str, status: Status, reason: str | None) -> AgentResult[Any]:
        text, finish_reason = self.text, self.finish_reason
        if self.calls.any_open or self.calls.asked:
            finish_reason = "TOOL_CALLS"
        answers = {name: each.latest for name, each in self._texts.items() if each.latest}
        asked = Message("user", prompt)
        calls = [Message("assistant", "", self.calls.finished)] if self.calls.finished else []
        answer = [Message("assistant", text)] if status is Status.COMPLETED and text else []
        return AgentResult(
            execution_id=self._execution_id,
            status=status,
            text=text,
            raw_output=text or None,
            finish_reason="CONTENT_FILTER" if finish_reason in _FILTERED else finish_reason,
            reason=reason,
            sub_results=answers if len(answers) > 1 else {},
            token_usage=self._usage,
            tool_calls=list(self.calls.all),
            history=[asked, *answer],
            messages=[asked, *calls, *answer],
        )

    def _delta(self, event: AdkEvent, draft: Draft) -> DeltaEvent:
        is_own = draft.execution_id == event.invocation_id
        return DeltaEvent(
            execution_id=self._execution_id if is_own else draft.execution_id,
            agent_name=event.author or "",
            text="".join(part.text or "" for part in event.parts),
            turn=draft.turn,
            attempt=draft.attempt,
        )

    def _text_events(self, event: AdkEvent, author: str, where: dict[str, Any]) -> Iterator[Event]:
        thought = "".join(part.text or "" for part in event.parts if part.thought)
        text = "".join(part.text or "" for part in event.parts if not part.thought)
        # What has no author is a handler's own chunk, unless it repeats the partial ones.
        is_piece = bool(event.partial) or not (author or author in self._mid_message)
        if thought and (new := self._thoughts[author].add(thought, is_piece=is_piece)):
            yield ThinkingEvent(text=new, **where)
        if text:
            self._last_speaker = author
            if new := self._texts[author].add(text, is_piece=is_piece):
                yield TextEvent(text=new, **where)
        if event.partial and (text or thought):
            self._mid_message.add(author)
        elif text and not is_piece:
            self._thoughts[author].end_message()

    def _action_events(
        self, event: AdkEvent, author: str, where: dict[str, Any]
    ) -> Iterator[Event]:
        actions = event.actions or Actions()
        for part in event.parts:
            if (call := part.function_call) and call.name == CONFIRMATION:
                self.calls.asked.append(OpenConfirmation.read(event, call))
            elif call and call.name != TRANSFER:
                made = self.calls.on_call(call)
                yield ToolCallEvent(name=made.name, args=made.args, call_id=made.id, **where)
            elif response := part.function_response:
                self._texts[author].end_message()
                self._thoughts[author].end_message()
                if not actions.skip_summarization:
                    self.finish_reason = "TOOL_CALLS"  # until the model has had its say
                withheld = response.id in (actions.requested_tool_confirmations or {})
                if withheld or response.name in (CONFIRMATION, TRANSFER):
                    continue
                if done := self.calls.on_response(response):
                    outcome = {"result": done.result, "error": done.error, "call_id": done.id}
                    yield ToolResultEvent(name=done.name, **outcome, **where)
        if actions.transfer_to_agent:
            yield HandoffEvent(target=actions.transfer_to_agent, **where)


def _is_artifact_copy(event: AdkEvent, previous: AdkEvent) -> bool:
    """ADK's servers send an event that has an artifact twice: with its content, then without."""
    if event.content or not (event.actions and event.actions.artifact_delta):
        return False
    return bool(previous.parts) and (event.id, event.partial) == (previous.id, previous.partial)


def _tokens(usage: Usage) -> TokenUsage:
    prompt, completion = usage.prompt_token_count or 0, usage.candidates_token_count or 0
    return TokenUsage(prompt, completion, usage.total_token_count or prompt + completion)


def _outcome(response: dict[str, Any]) -> tuple[Any, str | None]:
    """ADK wraps whatever is not an object as `result`."""
    if response.keys() == {"error"} and response["error"]:
        return None, _codec.to_text(response["error"])
    return response["result"] if response.keys() == {"result"} else response, None
