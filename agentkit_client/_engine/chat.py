"""An agent's talk with its model: each request is the one before it, with what is new."""

import dataclasses
from collections.abc import Iterator, Sequence
from itertools import count
from typing import Any

import msgspec

from agentkit_client import _codec
from agentkit_client._engine import budgets, window
from agentkit_client._engine.asking import ask_model, failure
from agentkit_client._engine.endings import STOPPED, HaltedError
from agentkit_client._engine.journal import entries as e
from agentkit_client._engine.journal.ledger import arguments_in
from agentkit_client._engine.scope import Scope
from agentkit_client.errors import ModelError
from agentkit_client.models import (
    Call,
    ModelMessage,
    Reply,
    Request,
    SystemMessage,
    ToolResult,
    ToolSchema,
    UserMessage,
)
from agentkit_client.results import Message, ToolCall

_LONGEST_VALUE = 4096
_LONGEST_CONTEXT = 32768


class Chat:
    """It is built anew at each resume, from the same steps, and so comes out the same."""

    def __init__(
        self,
        scope: Scope,
        instructions: str,
        prompt: str,
        *,
        tools: Sequence[ToolSchema] = (),
        output_schema: dict[str, Any] | None = None,
    ) -> None:
        self.model = scope.agent.model
        self._scope = scope
        self._request = Request(
            instructions=instructions,
            messages=(),
            tools=tools,
            output_schema=output_schema,
            thread=scope.execution_id,
        )
        self._messages = list(as_model_messages(scope.task.history, with_calls=bool(tools)))
        self._prompt = UserMessage(prompt, scope.task.media)
        self._has_begun = False
        self._notes: list[str] = []
        self._heard: set[int] = set()
        self._context: dict[str, Any] = {}
        self._sees_context = bool(tools) or not scope.agent.sees_only_the_prompt

    def note(self, text: str) -> None:
        """Tell the model something, as the user, before its next reply."""
        self._notes.append(text)

    def add_results(self, results: Sequence[ToolResult]) -> None:
        self._messages += results

    def next_key(self) -> str:
        """That of a new turn."""
        self._scope.turns += 1
        return self._scope.key(f"t{self._scope.turns}")

    async def reply(self, key: str, *, is_shown: bool = False) -> Reply:
        """Raises `HaltedError` if the run was told to stop, or a budget is used up."""
        scope = self._scope
        self._take_in(await self._briefing(f"{key}.brief"))
        await scope.notify(key, "before_model")
        reply = await self._ask(key, is_shown and not scope.holds_text)
        self._messages.append(reply)
        await scope.notify(key, "after_model", reply.text, lambda: shown_calls(reply))
        return reply

    async def has_unheard_signals(self, key: str) -> bool:
        """As the step at `key`. Signals count only while the model may be asked again."""

        async def look() -> bool:
            await self._scope.run.look()
            return bool(self._unheard_signals()) and not self._halt()

        return await self._scope.run.step(key, bool, look)

    def _halt(self) -> e.Halt | None:
        return STOPPED if self._scope.run.is_stopped else budgets.halt_before_call(self._scope)

    async def _briefing(self, key: str) -> e.Briefed:
        run = self._scope.run
        if briefed := run.journal.find(key, e.Briefed):
            return briefed
        await run.before_step()
        if halt := self._halt():
            return run.journal.add(e.Briefed(key, halt=halt))
        known, shown = self._context, _shown(run.stored_state) if self._sees_context else {}
        briefed = e.Briefed(
            key,
            signals=self._unheard_signals(),
            context={k: v for k, v in shown.items() if k not in known or known[k] != v},
            removed=[each for each in known if each not in shown],
        )
        return run.journal.add(briefed)

    def _unheard_signals(self) -> dict[int, str]:
        mail = () if self._scope.is_called else self._scope.run.mail
        return {
            place: _codec.to_text(msgspec.json.decode(letter.body))
            for place, letter in enumerate(mail)
            if letter.kind == "signal" and place not in self._heard
        }

    def _take_in(self, news: e.Briefed) -> None:
        if news.halt:
            raise HaltedError(news.halt)
        self._heard.update(news.signals)
        self._context = {k: v for k, v in self._context.items() if k not in news.removed}
        self._context |= news.context
        context = _codec.to_text(news.context) if news.context else ""
        if not self._has_begun:
            opening = f"Context:\n{context}\n\n" * bool(context) + self._prompt.text
            self._prompt, self._has_begun = UserMessage(opening, self._prompt.media), True
            self._messages.append(self._prompt)
        elif context:
            self.note(f"Context, updated:\n{context}")
        if news.removed:
            self.note(f"No longer in the context: {', '.join(news.removed)}")
        if notes := [*self._notes, *news.signals.values()]:
            self._messages.append(UserMessage("\n\n".join(notes)))
            self._notes.clear()

    async def _ask(self, key: str, is_shown: bool) -> Reply:
        """While the model's context is full, shorten the messages and ask again."""
        scope, turn = self._scope, self._scope.turns
        for times in count():
            full_key = f"{key}.full{times}"
            if not (shortened := scope.run.journal.find(full_key, e.Shortened)):
                request = dataclasses.replace(
                    self._request, messages=self._messages, settings=self.model.settings
                )
                try:
                    return await ask_model(
                        scope, f"{key}.model", self.model, request, turn=turn, is_shown=is_shown
                    )
                except ModelError as error:
                    if error.is_context_full and times < window.MOST_SHORTENINGS:
                        shortened = await window.make_room(
                            scope, full_key, self._messages, self._prompt
                        )
                    if not shortened:
                        raise failure(error, f"model call {turn}") from error
            self._messages = window.after(shortened, self._messages, self._prompt)
        raise AssertionError


def shown_calls(reply: Reply) -> list[ToolCall]:
    return [ToolCall(call.name, arguments_in(call.arguments), id=call.id) for call in reply.calls]


def as_model_messages(history: Sequence[Message], *, with_calls: bool) -> Iterator[ModelMessage]:
    """Providers refuse calls in a request that offers no tools."""
    for message in history:
        made = message.tool_calls if with_calls else []
        calls = [Call(each.id, each.name, _codec.to_text(each.args)) for each in made]
        if message.role == "assistant" and (message.content or calls):
            yield Reply(text=message.content, calls=calls)
        elif message.content:
            yield (UserMessage if message.role == "user" else SystemMessage)(message.content)
        for call, each in zip(calls, made, strict=True):
            text = _codec.to_text(each.result) if each.error is None else each.error
            yield ToolResult(call, text, is_error=each.error is not None)


def _shown(state: dict[str, Any]) -> dict[str, Any]:
    shown, room = {}, _LONGEST_CONTEXT
    for key, value in state.items():
        text = _codec.to_text(value)
        room -= len(key) + min(len(text), _LONGEST_VALUE)
        if room < 0:
            break
        shown[key] = f"{text[:_LONGEST_VALUE]}[truncated]" if len(text) > _LONGEST_VALUE else value
    return shown
