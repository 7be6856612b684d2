"""The workers that apply guardrails, and tell the server what follows."""

from typing import Any

import msgspec

from agentkit_client import _codec
from agentkit_client._definition.guardrails import Guardrail, OnFail
from agentkit_client._definition.helpers.base import NO_PREVIOUS_OUTPUT, Helper
from agentkit_client._definition.helpers.observers import Observer
from agentkit_client._definition.helpers.screening import GuardrailError, Screening
from agentkit_client._definition.record import RULINGS, Record, Ruling
from agentkit_client._definition.worker import Job


class AnswerGuard(Helper, frozen=True):
    """Rules on each reply of an agent's model.

    The server lets one guardrail task take one kind of action, its `stage`. This worker is the
    first stage, and a `LaterStage` follows for each other kind that the ruling may call for.
    """

    role = "answer"
    stage: OnFail
    guardrails: tuple[Guardrail, ...] = ()
    max_turns: int = 100
    as_text: bool = False

    async def handle(self, job: Job, record: Record) -> dict[str, Any]:
        if job.input.get("toolCalls"):
            # If the run ends here, what came with the calls is no answer, and was not checked.
            return _routed(Ruling(subject="answer", fixed="" if self.as_text else None), self.stage)
        return await self._rule(job, record, job.input.get("content") or "", can_retry=True)

    async def _rule(
        self, job: Job, record: Record, content: Any, *, can_retry: bool
    ) -> dict[str, Any]:
        turn = job.input.get("iteration") or 1
        earlier = await record.rulings() if self.guardrails and turn > 1 else []
        # Once out of turns, the server would give out the answer that was to be retried.
        attempts = earlier if can_retry and turn < self.max_turns else None
        screening = Screening(Ruling(subject="answer"), job, record)
        ruling = await screening.run(self.guardrails, content, attempts)
        # The server keeps the last fix, even if it was to an earlier turn.
        is_stale = any(each.subject == "answer" and each.fixed is not None for each in earlier)
        if ruling.fixed is None and (is_stale or self.as_text):
            ruling.fixed = content
        return _routed(ruling, self.stage)


class TurnGuard(AnswerGuard, frozen=True):
    """In a swarm, the note that goes with a transfer is the member's answer."""

    role = "turn"

    async def handle(self, job: Job, record: Record) -> dict[str, Any]:
        if job.input.get("toolCalls") and (turn := await record.model_turn()).transfer_to:
            return await self._rule(job, record, turn.text, can_retry=False)
        return await super().handle(job, record)


class LaterStage(Helper, frozen=True):
    """Takes one kind of action, if the latest ruling calls for it."""

    role = "stage"
    stage: OnFail

    async def handle(self, job: Job, record: Record) -> dict[str, Any]:
        *_, ruling = await record.rulings()
        return _action(ruling, self.stage)


class CallGuard(Helper, frozen=True):
    """Rules on each call of a turn before any runs. A function's worker then obeys its ruling.

    Attributes:
        by_tool: Every declared tool's name, with its guardrails.
        discovered: The guardrails of the tools that the server discovers.
    """

    role = "calls"
    by_tool: tuple[tuple[str, tuple[Guardrail, ...]], ...]
    discovered: tuple[Guardrail, ...] = ()

    async def handle(self, job: Job, record: Record) -> dict[str, Any]:
        earlier, rulings = await record.rulings(), []
        for call in (await record.model_turn()).tool_calls:
            guardrails = dict(self.by_tool).get(call.name, self.discovered)
            screening = Screening(Ruling(subject="call", tool=call.name), job, record)
            rulings.append(await screening.run(guardrails, call.args, earlier))
        gravest = (r for action in ("raise", "human") for r in rulings if r.action == action)
        return _action(next(gravest, Ruling(subject="call")), "human") | stored(*rulings)


class PromptGuard(Helper, frozen=True):
    """An agent's first task. It has the place of the `before_agent` callback, so calls that too."""

    role = "prompt"
    guardrails: tuple[Guardrail, ...]
    observer: Observer | None = None

    async def handle(self, job: Job, record: Record) -> dict[str, Any]:
        screening = Screening(Ruling(subject="prompt"), job, record)
        ruling = enforced(await screening.run(self.guardrails, await record.prompt()))
        if self.observer:
            await self.observer.handle(job, record)
        return {"result": NO_PREVIOUS_OUTPUT} | stored(ruling)


class TeamGuard(Helper, frozen=True):
    """A step after a team. Its result is the team's answer, as text and as fixed."""

    role = "relay"
    guardrails: tuple[Guardrail, ...] = ()

    async def handle(self, job: Job, record: Record) -> dict[str, Any]:
        turn = await record.previous_turn()
        text = turn.text if turn else ""
        screening = Screening(Ruling(subject="team_answer"), job, record)
        ruling = enforced(await screening.run(self.guardrails if text else (), text))
        return {"result": text if ruling.fixed is None else ruling.fixed} | stored(ruling)


def enforced(ruling: Ruling) -> Ruling:
    if ruling.action == "raise":
        raise GuardrailError(ruling.message)
    return ruling


def stored(*rulings: Ruling) -> dict[str, Any]:
    return {RULINGS: msgspec.to_builtins(list(rulings))}


def _routed(ruling: Ruling, stage: OnFail) -> dict[str, Any]:
    return _action(ruling, stage) | stored(ruling)


def _action(ruling: Ruling, stage: OnFail) -> dict[str, Any]:
    if ruling.action in ("raise", stage):
        retry = ruling.action == "retry"
        return {"on_fail": ruling.action, "message": ruling.message, "should_continue": retry}
    if stage == "fix" and ruling.fixed is not None and ruling.action != "retry":
        text = _codec.to_text(ruling.fixed)
        # The server takes these two for no fix at all, and would give out the original.
        return {"on_fail": "fix", "fixed_output": f"{text} " if text in ("", "null") else text}
    return {"on_fail": "pass"}
