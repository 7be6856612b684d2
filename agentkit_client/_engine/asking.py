"""One model call as a step: which model, its attempts, and its text as it is written."""

from collections.abc import Callable
from functools import partial
from typing import Any

from agentkit_client import _tracing
from agentkit_client._engine.endings import RunFailedError
from agentkit_client._engine.journal import entries as e
from agentkit_client._engine.journal.events import attempt_key, last_attempt
from agentkit_client._engine.scope import Scope
from agentkit_client._engine.spec import ModelSpec
from agentkit_client._run import user_code
from agentkit_client._run.drafts import Piece
from agentkit_client._run.supervisor import describe
from agentkit_client.errors import ModelError
from agentkit_client.models import Reply, Request
from agentkit_client.models._calling import ask, is_model


async def ask_model(
    scope: Scope, key: str, model: ModelSpec, request: Request, *, turn: int, is_shown: bool = False
) -> Reply:
    """Raises `ModelError`. That is no outcome, so the call is made again if the run is retried."""
    run = scope.run
    if replied := run.journal.find(key, e.Replied):
        return replied.reply
    # A start's model is for the agent and its members, and not for tools or guardrails.
    replaced = run.start.model if turn and not scope.is_called else None
    chosen = replaced or await _model_of(scope, key, model)
    base_url = await run.code(model.base_url, key) if model.base_url else None
    call = ModelCall(scope, key, turn, is_shown)
    try:
        await call.begin_attempt()
        with _tracing.within_run(run.id):
            reply = await ask(
                chosen,
                request,
                connections=run.services.connections,
                secrets=run.lease.secrets,
                listener=call,
                base_url=base_url,
            )
    except ModelError as error:
        call.note(error)
        raise
    finally:
        call.drop_drafts()
    return run.journal.add(e.Replied(key, reply=reply)).reply


def failure(error: ModelError, what: str) -> RunFailedError:
    attempts = f" after {error.attempts} attempt{'s' * (error.attempts > 1)}" * bool(error.attempts)
    return RunFailedError(f"{what} failed{attempts}: {error}")


async def _model_of(scope: Scope, key: str, model: ModelSpec) -> Any:
    """A function's choice is no step, because it may hold a key."""
    if model.code is None:
        return model.name
    given = await scope.run.code(model.code, key)
    if is_model(given):
        return given
    try:
        chosen = await user_code.call(scope.run, partial(given, scope.context()))
    except Exception as error:
        user_code.log_failure("a model function", scope.execution_id, error)
        raise RunFailedError(f"its model function raised {describe(error)}") from error
    if not (isinstance(chosen, str) or is_model(chosen)):
        kind = type(chosen).__name__
        raise RunFailedError(f"its model function must return a model or its name, not {kind}")
    return chosen


class ModelCall:
    """Listens to a model. Attempts go on counting after a crash, so that no text shows twice."""

    def __init__(self, scope: Scope, key: str, turn: int, is_shown: bool) -> None:
        earlier = last_attempt(scope.run.ledger, key)
        self._scope = scope
        self._key = key
        self._turn = turn
        self._is_shown = is_shown
        self._attempt = earlier.attempt if earlier else 0
        self._drafts: dict[bool, _Draft] = {}

    async def begin_attempt(self) -> None:
        self.drop_drafts()
        self._attempt += 1
        key, journal = attempt_key(self._key, self._attempt), self._scope.run.journal
        journal.add(e.Asked(key, turn=self._turn, attempt=self._attempt, is_shown=self._is_shown))
        await journal.flush()

    def on_text(self, text: str) -> None:
        self._write(text, is_thought=False)

    def on_thinking(self, text: str) -> None:
        self._write(text, is_thought=True)

    async def on_retry(self, error: ModelError) -> None:
        self.note(error)
        await self.begin_attempt()

    def note(self, error: ModelError) -> None:
        key = f"{attempt_key(self._key, self._attempt)}.fault"
        self._scope.run.journal.add(e.Faulted(key, message=str(error)[:10_000]))

    def drop_drafts(self) -> None:
        while self._drafts:
            self._scope.run.drafts.remove(self._drafts.popitem()[1].so_far)

    def _write(self, text: str, *, is_thought: bool) -> None:
        if not self._is_shown:
            return
        scope, run = self._scope, self._scope.run
        if (draft := self._drafts.get(is_thought)) is None:
            whose = scope.execution_id, scope.agent.name, self._turn, self._attempt, is_thought
            draft = self._drafts[is_thought] = _Draft(partial(Piece, *whose))
            run.drafts.append(draft.so_far)
        run.services.audience.on_piece(run.id, draft.add(text), draft.so_far)
        run.lease.preview(run.preview)


class _Draft:
    def __init__(self, piece: Callable[[str, int], Piece]) -> None:
        self._piece = piece
        self._texts: list[str] = []
        self._length = 0

    def add(self, text: str) -> Piece:
        self._texts.append(text)
        self._length += len(text)
        return self._piece(text, self._length - len(text))

    def so_far(self) -> Piece:
        return self._piece("".join(self._texts), 0)
