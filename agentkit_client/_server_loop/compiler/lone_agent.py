"""An agent whose own model takes the turns."""

from typing import Any

from agentkit_client import _codec
from agentkit_client._definition import names
from agentkit_client._definition.agent import Agent
from agentkit_client._definition.callbacks import Callbacks, by_position
from agentkit_client._definition.escaping import literal
from agentkit_client._definition.guardrails import Guardrail
from agentkit_client._definition.structure import has_typed_answer, refusal
from agentkit_client._server_loop.compiler.blueprint import Json
from agentkit_client._server_loop.compiler.builder import Builder, model_name
from agentkit_client._server_loop.compiler.callbacks import Instructor, Observer
from agentkit_client._server_loop.compiler.declarations import first_schema, without_references
from agentkit_client._server_loop.compiler.guardrails import (
    PromptGuard,
    answer_stages,
    checks_prompt_itself,
    guardrails_at,
)
from agentkit_client._server_loop.compiler.steering import AgentStopper, turn_limit
from agentkit_client._server_loop.compiler.tool_configs import guarded_tool_configs
from agentkit_client._server_loop.compiler.worker import SHARED, Worker
from agentkit_client.wire import AgentConfig, GuardrailConfig


def lone_agent(
    builder: Builder, agent: Agent[Any], *, as_text: bool = False, in_swarm: bool = False
) -> AgentConfig:
    config = model_settings(builder, agent)
    config.max_turns, termination = turn_limit(agent)
    config.tools = guarded_tool_configs(builder, agent)
    # The server ignores input guardrails, but runs `before_agent` ahead of any model.
    is_screened = checks_prompt_itself(agent) and builder.profile.ignores_input_guardrails
    on_prompt = guardrails_at(agent, "input") if is_screened else ()
    config.callbacks = callback_tasks(builder, agent.name, agent.callbacks, on_prompt)
    config.guardrails = answer_stages(builder, agent, as_text=as_text, in_swarm=in_swarm)
    if config.tools and (in_swarm or termination is not None):
        stopper = AgentStopper(SHARED if termination is None else agent.name, termination)
        config.stop_when = {"taskName": builder.serve(stopper)}
    if agent.timeout and builder.profile.ignores_bare_timeout:
        _enforce_timeout(config)
    if builder.profile.continues_cut_answers:
        _answer_once(config)
    return config


def model_settings(builder: Builder, agent: Agent[Any], duty: str = "") -> AgentConfig:
    """`duty` follows the agent's instructions."""
    thinking = agent.thinking_budget_tokens
    return AgentConfig(
        name=agent.name,
        model=model_name(agent),
        base_url=literal(agent.base_url),
        instructions=_instructions(builder, agent, duty),
        output_type=_output_type(builder, agent),
        max_tokens=agent.max_tokens,
        temperature=agent.temperature,
        reasoning_effort=literal(agent.reasoning_effort),
        thinking_config={"enabled": True, "budgetTokens": thinking} if thinking else None,
    )


def callback_tasks(
    builder: Builder, owner: str, callbacks: Callbacks | None, on_prompt: tuple[Guardrail, ...] = ()
) -> list[Json]:
    observer = Observer(owner, callbacks) if callbacks else None
    workers: dict[str, Worker] = {}
    if observer:
        workers = dict.fromkeys(by_position(observer.callbacks), observer)
    if on_prompt:
        workers["before_agent"] = PromptGuard(owner, on_prompt, observer)
    return [{"position": key, "taskName": builder.serve(each)} for key, each in workers.items()]


def _instructions(builder: Builder, agent: Agent[Any], duty: str) -> str | Json | None:
    given = agent.instructions
    if callable(given):
        return {"_worker_ref": builder.serve(Instructor(agent.name, given, duty))}
    return literal(f"{given}\n\n{duty}" if given and duty else duty or given)


def _output_type(builder: Builder, agent: Agent[Any]) -> Json | None:
    if not has_typed_answer(agent):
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
