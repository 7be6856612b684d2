"""The workers that steer a loop or a pipeline: whether it goes on, and who speaks next."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

from agentkit_client import _codec
from agentkit_client._definition.agent import Agent
from agentkit_client._definition.choices import DONE, members_named
from agentkit_client._definition.handoffs import Handoff, OnCondition, OnTextMention, Turn
from agentkit_client._definition.termination import MaxMessageTermination, Termination
from agentkit_client._server_loop.compiler.worker import (
    Job,
    Record,
    Rule,
    RuleWorker,
    call_with_text,
    own_prompt,
)


class StopWhen(Rule, frozen=True):
    """An agent's `stop_when`, and its `termination` if it has both."""

    tag = "StopWhen"
    predicate: Callable[..., Any]
    termination: Termination | None = None


StopRule: TypeAlias = Termination | StopWhen | None


def turn_limit(agent: Agent[Any]) -> tuple[int | None, StopRule]:
    """The server's `maxTurns`, and what is left for a worker: a plain count needs none."""
    max_turns, termination = agent.max_turns, agent.termination
    if isinstance(termination, MaxMessageTermination):
        count = termination.max_messages
        max_turns, termination = min(count, max_turns or count), None
    return max_turns, StopWhen(agent.stop_when, termination) if agent.stop_when else termination


async def _should_stop(rule: StopRule, turn: Turn, job: Job, record: Record) -> bool:
    """Whether the loop ends with `turn`."""
    if isinstance(rule, StopWhen):
        if await job.call(partial(rule.predicate, turn)):
            return True
        rule = rule.termination
    return rule is not None and rule.is_met(await record.progress())


class AgentStopper(RuleWorker, frozen=True):
    """Runs after each model turn of one agent. A transfer ends a swarm member's turns too."""

    role = "stop"
    tag = "AgentStopper"
    termination: StopRule = None

    async def handle(self, job: Job, record: Record) -> dict[str, Any]:
        answers = [ruling for ruling in await record.rulings() if ruling.subject == "answer"]
        if answers and answers[-1].action == "retry":  # or the refused answer would be final
            return {"should_continue": True}
        turn = await record.model_turn()
        is_over = turn.transfer_to or await _should_stop(self.termination, turn, job, record)
        return {"should_continue": not is_over}


class TeamStopper(RuleWorker, frozen=True):
    """Runs after each round of a discussion. A round without a speaker means a person said done."""

    role = "stop"
    tag = "TeamStopper"
    termination: StopRule = None

    async def handle(self, job: Job, record: Record) -> dict[str, Any]:
        turns = (await record.progress()).turns
        is_done = len(turns) < job.input["iteration"]
        is_over = is_done or await _should_stop(self.termination, turns[-1], job, record)
        return {"should_continue": not is_over}


class PipelineGate(RuleWorker, frozen=True):
    """Follows a step of a pipeline, and says whether the later steps run."""

    role = "gate"
    tag = "Gate"
    function: Callable[..., Any]

    async def handle(self, job: Job, record: Record) -> dict[str, Any]:
        turn = await record.last_turn()
        is_open = await call_with_text(self.function, turn.text if turn else "", job, record)
        if not isinstance(is_open, bool):
            raise TypeError(f"the gate of {self.owner!r} must return a bool, not {is_open!r}")
        return {"result": {"decision": "continue" if is_open else "stop"}}


class Selector(RuleWorker, frozen=True):
    """Turns a person's selection into a member's index. The server dictates its name."""

    tag = "Selector"

    @property
    def name(self) -> str:
        return f"{self.owner}_process_selection"

    async def handle(self, job: Job, record: Record) -> dict[str, Any]:
        selected = str((job.input.get("human_output") or {}).get("selected"))
        options = [*await record.choices(), DONE]
        if len(named := members_named(selected, options)) != 1:
            raise LookupError(f"{selected!r} was selected, but is none of {', '.join(options)}")
        return {"selected": str(options.index(named[0]))}


class Router(RuleWorker, frozen=True):
    """Picks the member that `function` names, or else the agent that ran just before."""

    role = "route"
    tag = "Router"
    members: tuple[str, ...]
    function: Callable[..., Any] | None = None

    async def handle(self, job: Job, record: Record) -> dict[str, Any]:
        if self.function:
            prompt = own_prompt(job.input.get("prompt"))
            choice = await call_with_text(self.function, prompt, job, record)
            answer = str(getattr(choice, "name", choice))
        else:
            answer = turn.text if (turn := await record.previous_turn()) else ""
        named = members_named(answer, self.members)
        if len(named) != 1:
            raise LookupError(
                f"the router of {self.owner!r} answered {answer!r}, which does not pick out "
                f"exactly one of {', '.join(self.members)}"
            )
        return {"result": named[0]}


class HandoffDirector(RuleWorker, frozen=True):
    """Alternates between a coordinator, which has the team's name, and the member that it picks."""

    role = "handoff"
    tag = "HandoffDirector"
    members: tuple[str, ...]
    termination: StopRule

    async def handle(self, job: Job, record: Record) -> dict[str, Any]:
        turn = await record.last_turn()
        if turn and turn.agent_name == self.owner:
            named = members_named(turn.text, [*self.members, DONE])
            return {"result": named[0] if len(named) == 1 else DONE}
        is_over = turn and await _should_stop(self.termination, turn, job, record)
        return {"result": DONE if is_over else self.owner}


def transfer(message: str = "") -> str:
    """The function of every transfer tool. The director reads the call from the record."""
    return "Transferred."


class SwarmDirector(RuleWorker, frozen=True):
    """A model's own transfer comes first, then the speaker's rules, then the team's.

    Attributes:
        rules: Each with the member whose turns it applies to, or `None` for all.
    """

    role = "swarm"
    tag = "SwarmDirector"
    members: tuple[str, ...]
    rules: tuple[tuple[str | None, Handoff], ...] = ()
    termination: StopRule = None

    async def handle(self, job: Job, record: Record) -> dict[str, Any]:
        progress = await record.progress()
        if not progress.turns:
            return {"result": self.members[0]}
        if await _should_stop(self.termination, progress.turns[-1], job, record):
            return {"result": DONE}
        return {"result": await self._after(progress.turns[-1], job)}

    async def _after(self, turn: Turn, job: Job) -> str:
        if turn.transfer_to in self.members:
            return turn.transfer_to
        for speaker, rule in self.rules:
            if speaker not in (None, turn.agent_name) or rule.target == turn.agent_name:
                continue
            if await _fires(rule, turn, job):
                return rule.target
        return DONE


async def _fires(rule: Handoff, turn: Turn, job: Job) -> bool:
    if isinstance(rule, OnCondition):
        return bool(await job.call(partial(rule.predicate, turn)))
    if isinstance(rule, OnTextMention):
        return rule.text.casefold() in turn.text.casefold()
    wanted = (rule.contains or "").casefold()
    return any(
        call.name == rule.tool_name
        and call.error is None
        and wanted in _codec.to_text(call.result).casefold()
        for call in turn.tool_calls
    )
