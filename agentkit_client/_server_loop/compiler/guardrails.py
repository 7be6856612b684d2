"""Guardrails on prompts and answers: where they go in a definition, and their workers."""

from typing import Any

from agentkit_client import _codec
from agentkit_client._definition import names
from agentkit_client._definition.agent import Agent
from agentkit_client._definition.guardrails import Guardrail, OnFail, Position
from agentkit_client._definition.placement import DEFAULT_MAX_TURNS
from agentkit_client._definition.structure import guardrails_of, is_team
from agentkit_client._server_loop.compiler.builder import Builder, pipeline
from agentkit_client._server_loop.compiler.callbacks import Observer
from agentkit_client._server_loop.compiler.screening import (
    OutputCheck,
    Screening,
    early_answer,
    output_check,
)
from agentkit_client._server_loop.compiler.steering import turn_limit
from agentkit_client._server_loop.compiler.worker import (
    NO_PREVIOUS_OUTPUT,
    SHARED,
    Job,
    Record,
    RuleWorker,
)
from agentkit_client._server_loop.record.rulings import Ruling, enforced, stored
from agentkit_client.wire import AgentConfig, GuardrailConfig

_STAGES: tuple[OnFail, ...] = ("retry", "fix", "human")


class AnswerGuard(RuleWorker, frozen=True):
    """Rules on each reply of an agent's model.

    The server lets one guardrail task take one kind of action, its `stage`. This worker is the
    first stage, and a `LaterStage` follows for each other kind that the ruling may call for.
    """

    role = "answer"
    tag = "AnswerGuard"
    stage: OnFail
    guardrails: tuple[Guardrail, ...] = ()
    max_turns: int = 100
    as_text: bool = False
    output: OutputCheck | None = None
    required_tools: tuple[str, ...] = ()

    async def handle(self, job: Job, record: Record) -> dict[str, Any]:
        if job.input.get("toolCalls"):
            # If the run ends here, what came with the calls is no answer, and was not checked.
            return _routed(Ruling(subject="answer", fixed="" if self.as_text else None), self.stage)
        return await self._rule(job, record, job.input.get("content") or "", can_retry=True)

    async def _rule(
        self, job: Job, record: Record, content: Any, *, can_retry: bool
    ) -> dict[str, Any]:
        turn = job.input.get("iteration") or 1
        has_rules = self.guardrails or self.output or self.required_tools
        earlier = await record.rulings() if has_rules and turn > 1 else []
        # Once out of turns, the server would give out the answer that was to be retried.
        attempts = earlier if can_retry and turn < self.max_turns else None
        if self.required_tools and not job.input.get("toolCalls"):
            calls = (await record.own_turn({})).tool_calls
            if early := early_answer(self.required_tools, calls, attempts):
                return _routed(early, self.stage)
        if self.output and (misfit := self.output.refusal(content, attempts)):
            return _routed(misfit, self.stage)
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
    tag = "TurnGuard"

    async def handle(self, job: Job, record: Record) -> dict[str, Any]:
        if job.input.get("toolCalls") and (turn := await record.model_turn()).transfer_to:
            return await self._rule(job, record, turn.text, can_retry=False)
        return await super().handle(job, record)


class LaterStage(RuleWorker, frozen=True):
    """Takes one kind of action, if the latest ruling calls for it."""

    role = "stage"
    tag = "LaterStage"
    stage: OnFail

    async def handle(self, job: Job, record: Record) -> dict[str, Any]:
        *_, ruling = await record.rulings()
        return _action(ruling, self.stage)


class CallGuard(RuleWorker, frozen=True):
    """Rules on each call of a turn before any runs. A function's worker then obeys its ruling.

    Attributes:
        by_tool: Every declared tool's name, with its guardrails.
        discovered: The guardrails of the tools that the server discovers.
    """

    role = "calls"
    tag = "CallGuard"
    by_tool: tuple[tuple[str, tuple[Guardrail, ...]], ...]
    discovered: tuple[Guardrail, ...] = ()

    async def handle(self, job: Job, record: Record) -> dict[str, Any]:
        earlier, rulings = await record.rulings(), []
        for call in (await record.model_turn()).tool_calls:
            guardrails = () if call.error else dict(self.by_tool).get(call.name, self.discovered)
            screening = Screening(Ruling(subject="call", tool=call.name), job, record)
            rulings.append(await screening.run(guardrails, call.args, earlier))
        gravest = (r for action in ("raise", "human") for r in rulings if r.action == action)
        return _action(next(gravest, Ruling(subject="call")), "human") | stored(*rulings)


class PromptGuard(RuleWorker, frozen=True):
    """An agent's first task. It has the place of the `before_agent` callback, so calls that too."""

    role = "prompt"
    tag = "PromptGuard"
    guardrails: tuple[Guardrail, ...]
    observer: Observer | None = None

    async def handle(self, job: Job, record: Record) -> dict[str, Any]:
        screening = Screening(Ruling(subject="prompt"), job, record)
        ruling = enforced(await screening.run(self.guardrails, await record.prompt()))
        if self.observer:
            await self.observer.handle(job, record)
        return {"result": NO_PREVIOUS_OUTPUT} | stored(ruling)


class TeamGuard(RuleWorker, frozen=True):
    """A step after a team. Its result is the team's answer, as text and as fixed."""

    role = "relay"
    tag = "TeamGuard"
    guardrails: tuple[Guardrail, ...] = ()

    async def handle(self, job: Job, record: Record) -> dict[str, Any]:
        turn = await record.previous_turn()
        text = turn.text if turn else ""
        screening = Screening(Ruling(subject="team_answer"), job, record)
        ruling = enforced(await screening.run(self.guardrails if text else (), text))
        return {"result": text if ruling.fixed is None else ruling.fixed} | stored(ruling)


def guardrails_at(agent: Agent[Any], position: Position) -> tuple[Guardrail, ...]:
    return tuple(each for each in guardrails_of(agent) if each.position == position)


def checks_prompt_itself(agent: Agent[Any]) -> bool:
    """A team has no callback to check it in, and a callback cannot pause."""
    actions = {each.on_fail for each in guardrails_at(agent, "input")}
    return not is_team(agent) and actions == {"raise"}


def between_guards(
    builder: Builder, agent: Agent[Any], config: AgentConfig, *, as_text: bool
) -> AgentConfig:
    """The server would check no prompt, and drop a fix to a team's answer.

    With `as_text`, the last step is there even without guardrails. It replaces the transcript or
    the data that the server has for a team's result with the team's answer, as text.
    """
    steps = [config]
    before = guardrails_at(agent, "input")
    if before and not builder.profile.ignores_input_guardrails:
        config.guardrails = [*_prompt_stages(builder, agent, before), *config.guardrails]
    elif before and not checks_prompt_itself(agent):
        steps.insert(0, _guard_step(builder, agent, PromptGuard(agent.name, before)))
    after = guardrails_at(agent, "output")
    if is_team(agent) and (after or as_text):
        steps.append(_guard_step(builder, agent, TeamGuard(agent.name if after else SHARED, after)))
    return pipeline(agent.name, *steps) if len(steps) > 1 else config


def _prompt_stages(
    builder: Builder, agent: Agent[Any], guardrails: tuple[Guardrail, ...]
) -> list[GuardrailConfig]:
    stages = [stage(builder, PromptGuard(agent.name, guardrails), "raise", "input")]
    if any(each.on_fail == "human" for each in guardrails):
        stages.append(stage(builder, LaterStage(SHARED, "human"), "human", "input"))
    return stages


def _guard_step(builder: Builder, agent: Agent[Any], guard: PromptGuard | TeamGuard) -> AgentConfig:
    """A step cannot pause, but a team around it can, in a guardrail of its own."""
    step = builder.step(agent.name, guard)
    if all(each.on_fail != "human" for each in guard.guardrails):
        return step
    reviewed = pipeline(names.added(agent.name, f"{guard.role}_review"), step)
    reviewed.guardrails = [stage(builder, LaterStage(SHARED, "human"), "human")]
    return reviewed


def answer_stages(
    builder: Builder, agent: Agent[Any], *, as_text: bool, in_swarm: bool
) -> list[GuardrailConfig]:
    """One worker applies all output guardrails: the server's would undo each other's fixes.

    `as_text` is one more fix. It turns a JSON answer into text, which the server passes on whole.
    """
    guardrails, output = guardrails_at(agent, "output"), output_check(agent)
    required = tuple(agent.required_tools)
    has_rules = bool(guardrails or output or required)
    if not (has_rules or as_text):
        return []
    actions: set[str] = {each.on_fail for each in guardrails}
    actions |= ({"fix"} if as_text else set()) | ({"retry"} if output or required else set())
    first, *later = [action for action in _STAGES if action in actions] or ["raise"]
    max_turns = (has_rules and turn_limit(agent)[0]) or DEFAULT_MAX_TURNS
    kind = TurnGuard if in_swarm else AnswerGuard
    owner = agent.name if has_rules else SHARED
    guard = kind(owner, first, guardrails, max_turns, as_text, output, required)
    stages = [stage(builder, LaterStage(SHARED, action), action) for action in later]
    return [stage(builder, guard, first), *stages]


def stage(
    builder: Builder, guard: RuleWorker, on_fail: OnFail, position: Position = "output"
) -> GuardrailConfig:
    """A guardrail whose worker decides all. Only this type tells it about a turn's tool calls."""
    name = builder.serve(guard)
    return GuardrailConfig(name=name, guardrail_type="external", position=position, on_fail=on_fail)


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
