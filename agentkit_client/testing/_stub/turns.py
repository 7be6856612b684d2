"""A model's turns as the server's own loop takes them, and what any way of taking them offers."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from agentkit_client import _codec
from agentkit_client.testing._script import Delegate
from agentkit_client.testing._stub.model import message
from agentkit_client.testing._stub.sharing import Context
from agentkit_client.testing._stub.state import Json, Task
from agentkit_client.testing._stub.steps import Steps

CUT_SHORT = ("MAX_TOKENS", "LENGTH")


@dataclass(frozen=True, kw_only=True)
class Chat:
    """What a model is to be asked. `reference` is that of its task, without a turn."""

    reference: str
    model: str
    instructions: str
    prompt: str
    tools: list[Json] = field(default_factory=list)
    max_tokens: int | None = None
    wants_json: bool = False


@dataclass(frozen=True)
class Answer:
    """A model's reply. One of its `calls` that has an `error` is answered with that."""

    result: Any
    finish_reason: str
    calls: list[Json] = field(default_factory=list)
    delegates: Sequence[Delegate] = ()
    is_unfinished: bool = False


class Turns(Protocol):
    """Keeps one conversation with a model."""

    async def ask(self) -> Answer: ...

    def note(self, text: str) -> None:
        """Tell the model this in the next request."""

    def take_results(self, calls: list[Json], tasks: list[Task]) -> None: ...


class StockTurns:
    """The conversation of a definition that came through the server's own routes."""

    def __init__(self, steps: Steps, chat: Chat, context: Context) -> None:
        self._steps = steps
        self._chat = chat
        self._context = context
        self._history: list[Json] = []

    async def ask(self) -> Answer:
        chat, signal = self._chat, self._steps.run.variables.get("_signal_injection")
        notes = [signal, self._context.state] if chat.tools else []
        prompt = "\n\n".join(map(_codec.to_text, [*filter(None, notes), chat.prompt]))
        messages = [message("system", chat.instructions), message("user", prompt), *self._history]
        options: Json = {"tools": chat.tools, "jsonOutput": chat.wants_json and not chat.tools}
        reference = self._steps.in_turn(chat.reference)
        task = await self._steps.model(reference, chat.model, messages, options)
        result, reason = task.output["result"], task.output["finishReason"]
        calls = task.output.get("toolCalls", [])
        if result:
            self._history.append(message("assistant", _codec.to_text(result)))
        if reason in CUT_SHORT:
            self.note("Please continue where you left off.")
        return Answer(result, reason, calls, task.delegates, is_unfinished=reason in CUT_SHORT)

    def note(self, text: str) -> None:
        self._history.append(message("user", text))

    def take_results(self, calls: list[Json], tasks: list[Task]) -> None:
        made = [
            call | {"taskReferenceName": f"{call['taskReferenceName']}_{index}"}
            for index, call in enumerate(calls)
        ]
        self._history.append({"role": "tool_call", "toolCalls": made})
        for call, task in zip(made, tasks, strict=True):
            output = {"result": task.output.get("result")} if task.child else task.output
            self._context.state = self._context.state | task.output.get("_state_updates", {})
            self._history.append({"role": "tool", "toolCalls": [call | {"output": output}]})
