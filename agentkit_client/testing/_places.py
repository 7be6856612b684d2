"""Where each conversation stands in a script."""

import inspect
import uuid
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from agentkit_client.errors import DefinitionError
from agentkit_client.testing._model_request import ModelRequest
from agentkit_client.testing._script import Call, Fail, Reply, Say, Step, Turn, as_reply


class Script:
    """Plays steps to any number of conversations at once.

    A conversation is known by its thread, or else by the ids of its calls, so each goes on from
    its own last step. Where the script chose the ids, it is known by how many calls it has made.
    Any other request gets the next step that follows an answer, and after the last the first
    again. A thread that repeats a request, as after a crash, gets the step that it got before.
    """

    def __init__(self, steps: Iterable[Step]) -> None:
        self._steps = list(steps)
        written = {i: _as_turn(step) for i, step in enumerate(self._steps) if not callable(step)}
        self._openings = {index + 1 for index, turn in written.items() if not _calls_to_run(turn)}
        self._last = -1
        self._conversations: dict[str, str] = {}  # by thread
        self._played: dict[tuple[str, int], int] = {}
        self._next_step: dict[str, int] = {}
        self._step_after_calls: dict[int, int] = {}
        self._step_on_retry: dict[tuple[str, int], int] = {}

    def __bool__(self) -> bool:
        return bool(self._steps)

    async def play(self, request: ModelRequest, thread: str = "") -> Turn:
        asked = (
            thread,
            hash((request.instructions, *request.messages, *(each.id for each in request.calls))),
        )
        if conversation := self._conversations.get(thread):
            index = self._played.get(asked, self._next_step[conversation])
        else:
            conversation, index = self._position(request)
        index = min(index, len(self._steps) - 1)
        if asked not in self._played:
            self._last = index
        if thread:
            self._conversations[thread], self._played[asked] = conversation, index
            self._next_step.setdefault(conversation, index)
        turn = await _turn_of(self._steps[index], request)
        self._advance(conversation, index + 1, request, turn)
        if isinstance(turn, Fail) or as_reply(turn).is_broken or as_reply(turn).is_empty:
            self._played.pop(asked, None)
        if isinstance(turn, Say | Fail):
            return turn
        calls = [_dispatched(each, conversation, request) for each in as_reply(turn).calls]
        return replace(turn, calls=calls) if isinstance(turn, Reply) else calls

    def _advance(self, conversation: str, index: int, request: ModelRequest, turn: Turn) -> None:
        calls, made = _calls_to_run(turn), len(request.call_ids)
        if calls or conversation in self._next_step:
            self._next_step[conversation] = max(index, self._next_step.get(conversation, 0))
        if not calls:
            self._openings.add(index)
        elif all(each.id for each in calls):
            self._step_after_calls[made + len(calls)] = index
        if conversation not in self._next_step and made and _is_broken(turn):
            self._step_on_retry[request.prompt, made] = index

    def _position(self, request: ModelRequest) -> tuple[str, int]:
        if conversation := self._known(request.call_ids):
            return conversation, self._next_step[conversation]
        new, made = uuid.uuid4().hex[:12], len(request.call_ids)
        if made in self._step_after_calls:
            return new, self._step_on_retry.pop(
                (request.prompt, made), self._step_after_calls[made]
            )
        conversation = self._known([each.id for each in request.calls])  # by its earlier turns
        if conversation and self._next_step[conversation] < len(self._steps):
            return conversation, self._next_step[conversation]
        ahead = (index for index in self._openings if self._last < index < len(self._steps))
        return new, 0 if self._last < 0 else min(ahead, default=0)

    def _known(self, call_ids: Sequence[str]) -> str | None:
        named = (each.removeprefix("call_").partition("x")[0] for each in reversed(call_ids))
        return next((each for each in named if each in self._next_step), None)


async def _turn_of(step: Any, request: ModelRequest) -> Turn:
    while callable(step):
        step = step(request)
        if inspect.isawaitable(step):
            step = await step
    return _as_turn(step)


def _as_turn(step: object) -> Turn:
    if isinstance(step, Say | Fail | Reply):
        return step
    calls: Sequence[Any] = step if isinstance(step, list | tuple) else [step]
    if not calls or not all(isinstance(each, Call) for each in calls):
        raise DefinitionError(
            f"a step is say(), call(), a list of calls, reply(), fail() or a function, not {step!r}"
        )
    return calls


def _is_broken(turn: Turn) -> bool:
    return isinstance(turn, Fail) or as_reply(turn).is_broken


def _calls_to_run(turn: Turn) -> Sequence[Call]:
    return () if isinstance(turn, Fail) or _is_broken(turn) else as_reply(turn).calls


def _dispatched(scripted: Call, conversation: str, request: ModelRequest) -> Call:
    """A model uses the names in the schema, where a parameter `method` is `method_`."""
    offered = request.tools.get(scripted.name, {}).get("parameters") or {}
    names = offered.get("properties", {})
    args = {
        f"{name}_" if name.rstrip("_") == "method" and f"{name}_" in names else name: value
        for name, value in scripted.args.items()
    }
    call_id = scripted.id or f"call_{conversation}x{uuid.uuid4().hex[:8]}"
    return replace(scripted, args=args, id=call_id)
