"""Each of pydantic-ai's durable units as an entry of the run's journal."""

import dataclasses
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any

import msgspec
from pydantic_ai.messages import ModelMessagesTypeAdapter

from agentkit_client import _codec
from agentkit_client._definition import names
from agentkit_client._engine.asking import ModelCall
from agentkit_client._engine.branches import Branch
from agentkit_client._engine.calls import step_outcomes
from agentkit_client._engine.calls.making import as_entry
from agentkit_client._engine.journal import entries as e
from agentkit_client._engine.scope import Scope
from agentkit_client._engine.store import MAX_ENTRY_BYTES
from agentkit_client._run.supervisor import describe
from agentkit_client.errors import ModelError
from agentkit_client.models import Reply
from agentkit_client.models._calling import cost_of
from agentkit_client.models._pydantic_ai import reply_of, without_keys

Body = Callable[[], Awaitable[Any]]


@dataclasses.dataclass(frozen=True)
class Position:
    """Where a task is in a run. Units that may run at once have different prefixes.

    Attributes:
        is_in_unit: Whatever happens within a unit is part of that one step.
        is_beside_the_loop: Its model calls are no turns of the agent.
    """

    units: "Units"
    prefix: str
    is_in_unit: bool = False
    is_beside_the_loop: bool = False
    model_call: ModelCall | None = None


position: ContextVar[Position | None] = ContextVar("agentkit_client.pydantic_ai", default=None)


@contextmanager
def moved_to(there: Position) -> Iterator[None]:
    token = position.set(there)
    try:
        yield
    finally:
        position.reset(token)


class Units:
    """One shift's units.

    Attributes:
        call_keys: The journal's key for each tool call, by the model's id for it.
    """

    def __init__(self, scope: Scope, model: Any) -> None:
        self.scope = scope
        self.last_reply: Reply | None = None
        self.hide = partial(without_keys, model)
        self._model = model
        self.call_keys: dict[str, str] = {}
        self._journal = scope.run.journal
        self._seen: Counter[tuple[str, str]] = Counter()
        self._failures: list[e.Noted] = []

    def next_key(self, here: Position, name: str) -> str:
        self._seen[here.prefix, name] += 1
        return f"{here.prefix}.u{names.digest(name)}-{self._seen[here.prefix, name]}"

    async def take(self, here: Position, name: str, body: Body) -> Any:
        key = self.next_key(here, name)
        if not (noted := self._journal.find(key, e.Noted)):
            await self._begin(key)
            await self._journal.flush(fence=True)
            with self.scope.run.calling_user(), self._within(here, key):
                value = _storable(await body())
            noted = self._journal.add(e.Noted(key, value=value))
        return msgspec.json.decode(noted.value)[0]

    async def ask_model(self, here: Position, body: Body) -> Any:
        self.scope.turns += 1
        turn = self.scope.key(f"t{self.scope.turns}")
        if not (replied := self._journal.find(key := f"{turn}.model", e.Replied)):
            await self._begin(key)
            call = ModelCall(self.scope, key, self.scope.turns, is_shown=True)
            try:
                await call.begin_attempt()
                with self._within(dataclasses.replace(here, model_call=call), key):
                    reply = await _as_reply(await body(), self._model)
            except Exception as error:
                call.note(ModelError(self.hide(describe(error))))
                raise
            finally:
                call.drop_drafts()
            replied = self._journal.add(e.Replied(key, reply=reply))
        self.call_keys |= {each.id: f"{turn}.c{n}" for n, each in enumerate(replied.reply.calls)}
        self.last_reply = replied.reply
        return replied.reply.native

    def keep_failures(self) -> None:
        """The agent went on after them. One that ends the run is left for a retry to mend."""
        while self._failures:
            self._journal.add(self._failures.pop(0))

    async def _begin(self, key: str) -> None:
        if failed := self._journal.find(f"{key}.failure", e.Noted):
            raise step_outcomes.failure_in(failed)
        self.keep_failures()
        await self.scope.run.before_step()

    @contextmanager
    def _within(self, here: Position, key: str) -> Iterator[None]:
        try:
            with Branch.current().busy(), moved_to(dataclasses.replace(here, is_in_unit=True)):
                yield
        except Exception as error:
            self._failures.append(step_outcomes.failure_entry(f"{key}.failure", error, self.hide))
            raise


def _storable(payload: Any) -> msgspec.Raw:
    """A tool has acted, so a result that is too large is cut, as ours are."""
    stored = _codec.to_text([payload]).encode()
    if len(stored) > MAX_ENTRY_BYTES - 10_000 and isinstance(payload, dict) and "result" in payload:
        kept = _codec.parse_json(bytes(as_entry("", payload["result"]).result))
        if b'"kind":"binary"' in stored:
            kept = _codec.unsent(f"its files have more than {MAX_ENTRY_BYTES:,} bytes")
        stored = _codec.to_text([payload | {"result": kept}]).encode()
    return msgspec.Raw(stored)


async def _as_reply(payload: Any, asked: Any) -> Reply:
    (response,) = ModelMessagesTypeAdapter.validate_python([payload.get("response", payload)])
    model = f"{response.provider_name or 'unknown'}/{response.model_name}"
    reply = msgspec.structs.replace(reply_of(response, asked), model=model, native=payload)
    return msgspec.structs.replace(reply, cost=reply.cost or await cost_of(reply))
