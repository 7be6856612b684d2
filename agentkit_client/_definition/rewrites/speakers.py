"""An agent whose own model takes the turns."""

from typing import TYPE_CHECKING, Any

from agentkit_client import _codec
from agentkit_client._definition import names
from agentkit_client._definition.agent import Agent
from agentkit_client._definition.escaping import literal
from agentkit_client._definition.guardrails import OnFail
from agentkit_client._definition.helpers.base import SHARED
from agentkit_client._definition.helpers.directors import AgentStopper
from agentkit_client._definition.helpers.guards import (
    AnswerGuard,
    LaterStage,
    PromptGuard,
    TurnGuard,
)
from agentkit_client._definition.helpers.observers import Instructor, Observer
from agentkit_client._definition.rewrites.guarding import checks_prompt_itself, guardrails_at
from agentkit_client._definition.rewrites.shapes import stage
from agentkit_client._definition.rewrites.tools import guarded_tool_configs
from agentkit_client._definition.termination import MaxMessageTermination, Termination
from agentkit_client.wire import AgentConfig, GuardrailConfig

if TYPE_CHECKING:
    from agentkit_client._definition.compiler import Compiler

DEFAULT_MAX_TURNS = 100
_STAGES: tuple[OnFail, ...] = ("retry", "fix", "human")


def lone_agent(
    compiler: "Compiler", agent: Agent[Any], *, as_text: bool = False, in_swarm: bool = False
) -> AgentConfig:
    config = model_settings(compiler, agent)
    config.max_turns, termination = turn_limit(agent)
    config.tools = guarded_tool_configs(compiler, agent)
    config.callbacks = _callbacks(compiler, agent)
    config.guardrails = _answer_stages(compiler, agent, as_text=as_text, in_swarm=in_swarm)
    if config.tools and (in_swarm or termination is not None):
        stopper = AgentStopper(SHARED if termination is None else agent.name, termination)
        config.stop_when = {"taskName": compiler.serve(stopper)}
    return _answer_once(_enforce_timeout(config, agent))


def model_settings(compiler: "Compiler", agent: Agent[Any]) -> AgentConfig:
    instructions = agent.instructions
    return AgentConfig(
        name=agent.name,
        model=agent.model,
        base_url=literal(agent.base_url),
        instructions={"_worker_ref": compiler.serve(Instructor(agent.name, instructions))}
        if callable(instructions)
        else literal(instructions),
        output_type=_output_type(agent),
        max_tokens=agent.max_tokens,
        temperature=agent.temperature,
        reasoning_effort=literal(agent.reasoning_effort),
    )


def turn_limit(agent: Agent[Any]) -> tuple[int | None, Termination | None]:
    """The server's `maxTurns`, and what is left for a worker: a plain count needs none."""
    if isinstance(agent.termination, MaxMessageTermination):
        count = agent.termination.max_messages
        return min(count, agent.max_turns or count), None
    return agent.max_turns, agent.termination


def _callbacks(compiler: "Compiler", agent: Agent[Any]) -> list[dict[str, Any]]:
    """The server ignores input guardrails, but runs `before_agent` ahead of any model."""
    workers: dict[str, Observer | PromptGuard] = {}
    observer = Observer(agent.name, agent.callbacks) if agent.callbacks else None
    if observer:
        workers = dict.fromkeys(observer.callbacks._by_position(), observer)
    if checks_prompt_itself(agent):
        workers["before_agent"] = PromptGuard(agent.name, guardrails_at(agent, "input"), observer)
    return [{"position": key, "taskName": compiler.serve(each)} for key, each in workers.items()]


def _answer_stages(
    compiler: "Compiler", agent: Agent[Any], *, as_text: bool, in_swarm: bool
) -> list[GuardrailConfig]:
    """One worker applies all output guardrails: the server's would undo each other's fixes.

    `as_text` is one more fix. It turns a JSON answer into text, which the server passes on whole.
    """
    guardrails = guardrails_at(agent, "output")
    if not (guardrails or as_text):
        return []
    actions = {each.on_fail for each in guardrails} | ({"fix"} if as_text else set())
    first, *later = [action for action in _STAGES if action in actions] or ["raise"]
    max_turns = (guardrails and turn_limit(agent)[0]) or DEFAULT_MAX_TURNS
    kind = TurnGuard if in_swarm else AnswerGuard
    guard = kind(agent.name if guardrails else SHARED, first, guardrails, max_turns, as_text)
    stages = [stage(compiler.serve(LaterStage(SHARED, action)), action) for action in later]
    return [stage(compiler.serve(guard), first), *stages]


def _output_type(agent: Agent[Any]) -> dict[str, Any] | None:
    if agent.output_type in (None, str):
        return None
    try:
        schema = _codec.schema_of(agent.output_type)
    except (TypeError, NameError) as error:
        raise agent._error(f"its output_type has no JSON form: {error}") from error
    return {"schema": literal(schema), "className": schema.get("title", "Output")}


def _enforce_timeout(config: AgentConfig, agent: Agent[Any]) -> AgentConfig:
    """The server ignores the timeout of a bare agent; a guardrail that never fires is enough."""
    if agent.timeout and not (config.tools or config.guardrails):
        idle = GuardrailConfig(
            name=names.helper(config.name, "timeout"),
            guardrail_type="regex",
            patterns=["(?!)"],
            on_fail="raise",
        )
        config.guardrails = [idle]
    return config


def _answer_once(config: AgentConfig) -> AgentConfig:
    """With a guardrail, the server continues an answer cut short, and keeps only its end."""
    may_retry = any(each.on_fail == "retry" for each in config.guardrails)
    if config.guardrails and not (config.tools or may_retry):
        config.max_turns = 1
    return config
