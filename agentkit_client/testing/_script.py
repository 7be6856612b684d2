"""Scripts: what a stand-in model does at each turn, and where each conversation stands."""

import inspect
import uuid
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

from agentkit_client import _codec
from agentkit_client.errors import DefinitionError


@dataclass(frozen=True, kw_only=True)
class ModelRequest:
    """What a model was sent for one turn.

    Attributes:
        model: The name after `openai/`.
        instructions: The system prompt.
        messages: The role and text of each other message.
        tools: Each tool on offer by name, with its `description` and `parameters`.
        tool_results: What the earlier calls of this conversation gave, as text.
        call_ids: The ids of those calls.
        body: The request as it arrived; empty on the stub.
    """

    model: str
    instructions: str = ""
    messages: list[tuple[str, str]] = field(default_factory=list)
    tools: dict[str, dict[str, Any]] = field(default_factory=dict)
    tool_results: list[str] = field(default_factory=list)
    call_ids: list[str] = field(default_factory=list)
    body: dict[str, Any] = field(default_factory=dict, repr=False)

    @property
    def prompt(self) -> str:
        """The first user message."""
        return next((text for role, text in self.messages if role == "user"), "")

    @property
    def text(self) -> str:
        """The instructions, messages and tool results together, to search in."""
        texts = (text for _, text in self.messages)
        return "\n".join([self.instructions, *texts, *self.tool_results])


@dataclass(frozen=True)
class Say:
    text: str
    cut_short: bool = False


@dataclass(frozen=True)
class Call:
    name: str
    args: dict[str, Any]
    id: str = ""


@dataclass(frozen=True)
class Delegate(Call):
    script: "Sequence[Step]" = ()


@dataclass(frozen=True)
class Fail:
    message: str
    status: int


Turn: TypeAlias = Say | Fail | Sequence[Call]
Step: TypeAlias = "Turn | Call | Callable[[ModelRequest], Step | Awaitable[Step]]"


def say(answer: object, *, cut_short: bool = False) -> Say:
    """Answer with text, or with any other value as JSON. `cut_short` hits the token limit."""
    return Say(_codec.to_text(answer), cut_short)


def call(tool: str, /, **args: Any) -> Call:
    """Call a tool. A list of calls is one turn."""
    return Call(tool, _codec.to_json(args))


def delegate(member: str, script: Iterable[Step]) -> Delegate:
    """On `StubServer`, run a member of the team with its own script. A list runs in parallel."""
    return Delegate(member, {}, script=tuple(script))


def fail(message: str = "the scripted model failed", *, status: int = 400) -> Fail:
    """Answer with an HTTP error. Conductor then asks again, three times in 14 s."""
    return Fail(message, status)


class Script:
    """Plays steps to any number of conversations at once.

    A conversation is known by the ids of its calls, so each goes on from its own last step. Any
    other request gets the next step that follows an answer, and after the last the first again.
    """

    def __init__(self, steps: Iterable[Step]) -> None:
        self._steps = list(steps)
        for step in self._steps:
            if not callable(step):
                _as_turn(step)
        answers = (i for i, step in enumerate(self._steps) if isinstance(step, Say | Fail))
        self._openings = {index + 1 for index in answers}
        self._last = -1
        self._next_step: dict[str, int] = {}

    def __bool__(self) -> bool:
        return bool(self._steps)

    async def play(self, request: ModelRequest) -> Turn:
        conversation, index = self._position(request)
        self._last = index
        step: Any = self._steps[index]
        while callable(step):
            step = step(request)
            if inspect.isawaitable(step):
                step = await step
        turn = _as_turn(step)
        if conversation in self._next_step or not isinstance(turn, Say | Fail):
            self._next_step[conversation] = min(index + 1, len(self._steps) - 1)
        if isinstance(turn, Say | Fail):
            self._openings.add(index + 1)
            return turn
        return [_dispatched(each, conversation, request) for each in turn]

    def _position(self, request: ModelRequest) -> tuple[str, int]:
        for call_id in reversed(request.call_ids):
            conversation = call_id.removeprefix("call_").partition("x")[0]
            if conversation in self._next_step:
                return conversation, self._next_step[conversation]
        ahead = (index for index in self._openings if self._last < index < len(self._steps))
        return uuid.uuid4().hex[:12], 0 if self._last < 0 else min(ahead, default=0)


def _as_turn(step: object) -> Turn:
    if isinstance(step, Say | Fail):
        return step
    calls: Sequence[Any] = step if isinstance(step, list | tuple) else [step]
    if not calls or not all(isinstance(each, Call) for each in calls):
        raise DefinitionError(
            f"a step is say(), call(), a list of calls, fail() or a function, not {step!r}"
        )
    return calls


def _dispatched(scripted: Call, conversation: str, request: ModelRequest) -> Call:
    """A model uses the names in the schema, where a parameter `method` is `method_`."""
    offered = request.tools.get(scripted.name, {}).get("parameters") or {}
    names = offered.get("properties", {})
    args = {
        f"{name}_" if name.rstrip("_") == "method" and f"{name}_" in names else name: value
        for name, value in scripted.args.items()
    }
    return replace(scripted, args=args, id=f"call_{conversation}x{uuid.uuid4().hex[:8]}")
