"""Wrappers. One that has the name of what it wraps shows as the same agent in a run's record."""

from agentkit_client._definition.guardrails import OnFail
from agentkit_client._definition.strategy import Strategy
from agentkit_client.wire import AgentConfig, GuardrailConfig


def pipeline(name: str, *steps: AgentConfig) -> AgentConfig:
    return AgentConfig(name=name, strategy=Strategy.SEQUENTIAL, agents=list(steps))


def labelled(config: AgentConfig) -> AgentConfig:
    """The server passes on a JSON answer as `{}`, unless it comes out of a parallel team.

    That needs no worker. The answer arrives as `[name]: {key=value}`.
    """
    return AgentConfig(name=config.name, strategy=Strategy.PARALLEL, agents=[config])


def stage(worker_name: str, on_fail: OnFail) -> GuardrailConfig:
    """A guardrail whose worker decides all. Only this type tells it about a turn's tool calls."""
    return GuardrailConfig(
        name=worker_name, guardrail_type="external", position="output", on_fail=on_fail
    )
