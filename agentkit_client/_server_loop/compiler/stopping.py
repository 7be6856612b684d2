"""What ends a loop of turns or a pipeline early: `termination`, `stop_when` and `gate`."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

from agentkit_client._definition.agent import Agent
from agentkit_client._definition.handoffs import Turn
from agentkit_client._definition.termination import MaxMessageTermination, Termination
from agentkit_client._server_loop.compiler.rule_worker import Rule, RuleWorker
from agentkit_client._server_loop.compiler.worker import Job, Record, call_with_text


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


async def should_stop(rule: StopRule, turn: Turn, job: Job, record: Record) -> bool:
    """Whether the loop ends with `turn`."""
    if isinstance(rule, StopWhen):
        if await job.call(partial(rule.predicate, turn)):
            return True
        rule = rule.termination
    return rule is not None and rule.is_met(await record.progress())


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
