"""Guardrails that need a step of their own, before or after the agent."""

from typing import TYPE_CHECKING, Any

from agentkit_client._definition import names
from agentkit_client._definition.agent import Agent
from agentkit_client._definition.guardrails import Guardrail, Position
from agentkit_client._definition.helpers.base import SHARED
from agentkit_client._definition.helpers.guards import LaterStage, PromptGuard, TeamGuard
from agentkit_client._definition.rewrites.shapes import pipeline, stage
from agentkit_client.wire import AgentConfig

if TYPE_CHECKING:
    from agentkit_client._definition.compiler import Compiler


def guardrails_at(agent: Agent[Any], position: Position) -> tuple[Guardrail, ...]:
    return tuple(each for each in agent._guardrails if each.position == position)


def checks_prompt_itself(agent: Agent[Any]) -> bool:
    """A team has no callback to check it in, and a callback cannot pause."""
    actions = {each.on_fail for each in guardrails_at(agent, "input")}
    return not agent._is_team and actions == {"raise"}


def between_guards(
    compiler: "Compiler", agent: Agent[Any], config: AgentConfig, *, as_text: bool
) -> AgentConfig:
    """The server would check no prompt, and drop a fix to a team's answer.

    With `as_text`, the last step is there even without guardrails. It replaces the transcript or
    the data that the server has for a team's result with the team's answer, as text.
    """
    steps = [config]
    if (before := guardrails_at(agent, "input")) and not checks_prompt_itself(agent):
        steps.insert(0, _guard_step(compiler, agent, PromptGuard(agent.name, before)))
    after = guardrails_at(agent, "output")
    if agent._is_team and (after or as_text):
        steps.append(
            _guard_step(compiler, agent, TeamGuard(agent.name if after else SHARED, after))
        )
    return pipeline(agent.name, *steps) if len(steps) > 1 else config


def _guard_step(
    compiler: "Compiler", agent: Agent[Any], guard: PromptGuard | TeamGuard
) -> AgentConfig:
    """A step cannot pause, but a team around it can, in a guardrail of its own."""
    step = compiler.step(agent.name, guard)
    if all(each.on_fail != "human" for each in guard.guardrails):
        return step
    reviewed = pipeline(names.helper(agent.name, f"{guard.role}_review"), step)
    reviewed.guardrails = [stage(compiler.serve(LaterStage(SHARED, "human")), "human")]
    return reviewed
