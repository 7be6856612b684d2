"""An `Agent` to wire form, plus the workers that it needs. No I/O."""

import dataclasses
import logging
import math
from collections.abc import Iterator
from functools import partial
from typing import Any

from agentkit_client import _codec
from agentkit_client._definition import placement
from agentkit_client._definition.agent import Agent
from agentkit_client._definition.escaping import literal
from agentkit_client._definition.strategy import Strategy
from agentkit_client._definition.structure import is_team, needs_plan, refusal, summary_of, walk
from agentkit_client._definition.tool import Tool
from agentkit_client._server_loop.compiler import refusals, teams
from agentkit_client._server_loop.compiler.blueprint import Blueprint, by_name
from agentkit_client._server_loop.compiler.builder import Builder
from agentkit_client._server_loop.compiler.callbacks import Observer
from agentkit_client._server_loop.compiler.guardrails import between_guards
from agentkit_client._server_loop.compiler.lone_agent import lone_agent
from agentkit_client._server_loop.compiler.plans.strategy import plan_execute
from agentkit_client._server_loop.compiler.profile import ServerProfile
from agentkit_client._server_loop.compiler.tools import approval_check
from agentkit_client._server_loop.compiler.worker import Worker
from agentkit_client.wire import AgentConfig, AgentRequest

logger = logging.getLogger("agentkit_client")
_STRATEGIES = {
    Strategy.HANDOFF: teams.handoff,
    Strategy.SEQUENTIAL: teams.sequential,
    Strategy.PARALLEL: teams.parallel,
    Strategy.ROUTER: teams.router,
    Strategy.SWARM: teams.swarm,
    Strategy.ROUND_ROBIN: teams.discussion,
    Strategy.RANDOM: teams.discussion,
    Strategy.MANUAL: teams.discussion,
    Strategy.PLAN_EXECUTE: plan_execute,
}


def compile_agent(
    agent: Agent[Any],
    profile: ServerProfile,
    *,
    model: str | None = None,
    timeout: float | None = None,
) -> Blueprint:
    """The blueprint of `agent`, with any overrides for one start.

    Without `on_server` it is good only for its workers, which earlier runs may need.
    """
    agent = _with_model(agent, model) if model else agent
    agent = agent.replace(timeout=timeout) if timeout else agent
    everyone = list(walk(agent))
    placement.check(agent)
    if agent.on_server:
        refusals.check(agent)
        if profile.drops_openai_temperature:
            _warn_of_lost_temperature(everyone)
    tools = [tool for each in everyone for tool in each.tools if isinstance(tool, Tool)]
    stateful = any(each.stateful for each in everyone) or any(tool.stateful for tool in tools)
    has_workers = bool(tools) or any(each.strategy is Strategy.SWARM for each in everyone)
    compiler = _Compiler([], profile, has_workers, stateful, agent.on_server)
    config = compiler.config(agent)
    if compiler.workers and not has_workers and len(everyone) > 1:  # that changes the rewrites
        compiler = dataclasses.replace(compiler, workers=[], has_workers=True)
        config = compiler.config(agent)
    askers: list[Agent[Any] | Tool[..., Any]] = [*everyone, *tools]
    return Blueprint(
        name=agent.name,
        request=AgentRequest(agent_config=config),
        workers=by_name(compiler.workers),
        retired_workers={each.name: each for each in _retired_workers(everyone)},
        secrets=frozenset(name for each in askers for name in each.credentials),
        stateful=stateful,
        output_type=agent.output_type,
        needs_plan=needs_plan(agent),
    )


def _retired_workers(agents: list[Agent[Any]]) -> Iterator[Worker]:
    for agent in agents:
        if is_team(agent) and agent.callbacks:
            yield Observer(agent.name, agent.callbacks)
        if check := approval_check(agent):
            yield check


class _Compiler(Builder):
    def config(
        self, agent: Agent[Any], *, as_text: bool = False, in_swarm: bool = False
    ) -> AgentConfig:
        within = dataclasses.replace(self, credentials=(*self.credentials, *agent.credentials))
        if is_team(agent):
            config = _STRATEGIES[agent.strategy](within, placement.with_inheritance(agent))
        else:
            config = lone_agent(within, agent, as_text=as_text, in_swarm=in_swarm)
        config = between_guards(within, agent, config, as_text=as_text)
        config.description = literal(summary_of(agent) if config.agents else agent.description)
        config.metadata = (config.metadata or {}) | _metadata(agent) or None
        if agent.timeout:
            config.timeout_seconds = math.ceil(agent.timeout)
        return config


def _with_model(agent: Agent[Any], model: str) -> Agent[Any]:
    return placement.with_staff(agent, partial(_with_model, model=model)).replace(model=model)


def _warn_of_lost_temperature(agents: list[Agent[Any]]) -> None:
    """Not refused, since the definition holds it and a later release may pass it on."""
    for agent in agents:
        if agent.temperature is not None and str(agent.model).startswith("openai/"):
            logger.warning("agent %r: this Conductor sends no temperature to OpenAI", agent.name)


def _metadata(agent: Agent[Any]) -> dict[str, Any]:
    try:
        return dict(_codec.to_json(dict(agent.metadata or {})))
    except TypeError as error:
        raise refusal(agent, f"its metadata must be JSON data: {error}") from error
