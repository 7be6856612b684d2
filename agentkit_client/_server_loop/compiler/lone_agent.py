"""An agent whose own model takes the turns."""

from typing import Any

from agentkit_client import _codec
from agentkit_client._definition import names
from agentkit_client._definition.agent import Agent
from agentkit_client._definition.callbacks import by_position
from agentkit_client._definition.escaping import literal
from agentkit_client._definition.structure import refusal
from agentkit_client._server_loop.compiler.builder import Builder, model_name
from agentkit_client._server_loop.compiler.callbacks import Instructor, Observer
from agentkit_client._server_loop.compiler.declarations import first_schema, without_references
from agentkit_client._server_loop.compiler.guardrails import (
    PromptGuard,
    answer_stages,
    checks_prompt_itself,
    guardrails_at,
)
from agentkit_client._server_loop.compiler.rule_worker import SHARED, RuleWorker
from agentkit_client._server_loop.compiler.stopping import StopRule, should_stop, turn_limit
from agentkit_client._server_loop.compiler.tools import guarded_tool_configs
from agentkit_client._server_loop.compiler.worker import Job, Record
from agentkit_client.wire import AgentConfig, GuardrailConfig


def lone_agent(
    builder: Builder, agent: Agent[Any], *, as_text: bool = False, in_swarm: bool = False
) -> AgentConfig:
    config = model_settings(builder, agent)
    config.max_turns, termination = turn_limit(agent)
    config.tools = guarded_tool_configs(builder, agent)
    config.callbacks = _callbacks(builder, agent)
    config.guardrails = answer_stages(builder, agent, as_text=as_text, in_swarm=in_swarm)
    if config.tools and (in_swarm or termination is not None):
        stopper = AgentStopper(SHARED if termination is None else agent.name, termination)
        config.stop_when = {"taskName": builder.serve(stopper)}
    if agent.timeout and builder.profile.ignores_bare_timeout:
        _enforce_timeout(config)
    if builder.profile.continues_cut_answers:
        _answer_once(config)
    return config


def model_settings(builder: Builder, agent: Agent[Any]) -> AgentConfig:
    instructions, thinking = agent.instructions, agent.thinking_budget_tokens
    return AgentConfig(
        name=agent.name,
        model=model_name(agent),
        base_url=literal(agent.base_url),
        instructions={"_worker_ref": builder.serve(Instructor(agent.name, instructions))}
        if callable(instructions)
        else literal(instructions),
        output_type=_output_type(builder, agent),
        max_tokens=agent.max_tokens,
        temperature=agent.temperature,
        reasoning_effort=literal(agent.reasoning_effort),
        thinking_config={"enabled": True, "budgetTokens": thinking} if thinking else None,
    )


def _callbacks(builder: Builder, agent: Agent[Any]) -> list[dict[str, Any]]:
    """The server ignores input guardrails, but runs `before_agent` ahead of any model."""
    workers: dict[str, Observer | PromptGuard] = {}
    observer = Observer(agent.name, agent.callbacks) if agent.callbacks else None
    if observer:
        workers = dict.fromkeys(by_position(observer.callbacks), observer)
    if checks_prompt_itself(agent) and builder.profile.ignores_input_guardrails:
        workers["before_agent"] = PromptGuard(agent.name, guardrails_at(agent, "input"), observer)
    return [{"position": key, "taskName": builder.serve(each)} for key, each in workers.items()]


def _output_type(builder: Builder, agent: Agent[Any]) -> dict[str, Any] | None:
    if agent.output_type in (None, str):
        return None
    try:
        schema = _codec.schema_of(agent.output_type)
    except (TypeError, NameError) as error:
        raise refusal(agent, f"its output_type has no JSON form: {error}") from error
    if builder.for_name:
        schema = first_schema(agent.output_type) or schema
    return {
        "schema": literal(without_references(schema)),
        "className": schema.get("title", "Output"),
    }


def _enforce_timeout(config: AgentConfig) -> None:
    """The server ignores the timeout of a bare agent; a guardrail that never fires is enough."""
    if not (config.tools or config.guardrails):
        idle = GuardrailConfig(
            name=names.added(config.name, "timeout"),
            guardrail_type="regex",
            patterns=["(?!)"],
            on_fail="raise",
        )
        config.guardrails = [idle]


def _answer_once(config: AgentConfig) -> None:
    """With a guardrail, the server continues an answer cut short, and keeps only its end."""
    may_retry = any(each.on_fail == "retry" for each in config.guardrails)
    if config.guardrails and not (config.tools or may_retry):
        config.max_turns = 1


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
        is_over = turn.transfer_to or await should_stop(self.termination, turn, job, record)
        return {"should_continue": not is_over}
