"""An `Agent` to wire form, plus the workers that it needs. No I/O."""

import dataclasses
import logging
import math
from typing import Any

import msgspec

from agentkit_client import _codec
from agentkit_client._definition import names
from agentkit_client._definition.agent import Agent
from agentkit_client._definition.blueprint import Blueprint, by_name
from agentkit_client._definition.escaping import literal
from agentkit_client._definition.helpers.base import Helper
from agentkit_client._definition.helpers.directors import Selector
from agentkit_client._definition.rewrites import directed, plans, teams
from agentkit_client._definition.rewrites.guarding import between_guards
from agentkit_client._definition.rewrites.shapes import labelled
from agentkit_client._definition.rewrites.speakers import lone_agent
from agentkit_client._definition.strategy import Strategy
from agentkit_client._definition.tool import Tool
from agentkit_client._definition.worker import Worker
from agentkit_client.wire import AgentConfig, AgentRequest, ToolConfig

logger = logging.getLogger("agentkit_client")

_STRATEGIES = {
    Strategy.HANDOFF: teams.handoff,
    Strategy.SEQUENTIAL: teams.sequential,
    Strategy.PARALLEL: teams.parallel,
    Strategy.ROUTER: directed.router,
    Strategy.SWARM: directed.swarm,
    Strategy.ROUND_ROBIN: teams.discussion,
    Strategy.RANDOM: teams.discussion,
    Strategy.MANUAL: teams.discussion,
    Strategy.PLAN_EXECUTE: plans.plan_execute,
}


def compile_agent(
    agent: Agent[Any], *, model: str | None = None, timeout: float | None = None
) -> Blueprint:
    """The blueprint of `agent`, with any overrides for one start.

    A start replaces the deployed definition of its name, so overrides go under an alias.
    """
    name = agent.name
    if model is not None or timeout is not None:
        name = names.alias(name, "custom")
        agent = _with_model(agent, model) if model else agent
        agent = agent.replace(timeout=timeout or agent.timeout)
    everyone = list(agent._walk())
    if unplanned := [each for each in everyone[1:] if each._needs_plan]:
        raise unplanned[0]._error("within another agent it gets no plan, so it needs a planner")
    _warn_of_lost_temperature(everyone)
    tools = [tool for each in everyone for tool in each.tools if isinstance(tool, Tool)]
    stateful = any(each.stateful for each in everyone) or any(tool.stateful for tool in tools)
    compiler = Compiler([], has_workers=False, stateful=stateful)
    config = compiler.config(agent)
    if compiler.workers and len(everyone) > 1:  # known only now, and it changes the rewrites
        compiler = Compiler([], has_workers=True, stateful=stateful)
        config = compiler.config(agent)
    config = compiler.renamed(config, name)
    return Blueprint(
        name=name,
        request=AgentRequest(agent_config=config),
        workers=by_name(compiler.workers),
        stateful=stateful,
        output_type=agent.output_type,
        needs_plan=agent._needs_plan,
    )


@dataclasses.dataclass(frozen=True)
class Compiler:
    """Collects the workers of one definition while its parts are rewritten.

    Attributes:
        has_workers: Whether a run needs a serving process anyway. If not, no rewrite adds a
            worker for convenience, so that the server can finish the run alone.
        stateful: Whether each run gets a domain of its own, for all of its tools.
        credentials: The secrets that the enclosing agents asked for.
    """

    workers: list[Worker]
    has_workers: bool
    stateful: bool
    credentials: tuple[str, ...] = ()

    def config(
        self, agent: Agent[Any], *, as_text: bool = False, in_swarm: bool = False
    ) -> AgentConfig:
        """With `as_text`, a worker makes the result on the server the answer's exact text."""
        if agent.handoffs and not in_swarm and agent.strategy is not Strategy.SWARM:
            raise agent._error("its handoffs work only in a team with Strategy.SWARM")
        within = dataclasses.replace(self, credentials=(*self.credentials, *agent.credentials))
        if agent._is_team:
            config = _STRATEGIES[agent.strategy](within, agent)
        else:
            config = lone_agent(within, agent, as_text=as_text, in_swarm=in_swarm)
        config = between_guards(within, agent, config, as_text=as_text)
        config.description = literal(agent._summary if config.agents else agent.description)
        config.metadata = _metadata(agent)
        if agent.timeout:
            config.timeout_seconds = math.ceil(agent.timeout)
        return config

    def passed_on(self, member: Agent[Any], *, keeps_json: bool = False) -> AgentConfig:
        """A member whose answer another agent reads. The server would pass on JSON as `{}`."""
        is_exact = self.has_workers or member.output_type not in (None, str)
        config = self.config(member, as_text=is_exact)
        if is_exact or keeps_json:
            return config
        return msgspec.structs.replace(labelled(config), description=literal(member._summary))

    def callee(self, agent: Agent[Any]) -> AgentConfig:
        """An agent used as a tool. Its caller gets JSON whole, but should get no transcript."""
        return self.config(agent, as_text=self.has_workers and agent._is_team)

    def step(self, owner: str, worker: Helper) -> AgentConfig:
        """A member that is only a worker, from `prompt` to `result`."""
        return AgentConfig(
            name=names.helper(owner, worker.role),
            metadata={"_framework_passthrough": True},
            tools=[ToolConfig(name=self.serve(worker), tool_type="worker")],
        )

    def renamed(self, config: AgentConfig, name: str) -> AgentConfig:
        if config.strategy == Strategy.MANUAL:
            self.serve(Selector(name))
        return msgspec.structs.replace(config, name=name)

    def serve(self, worker: Worker) -> str:
        """Add a worker, and return its task's name."""
        self.workers.append(worker)
        return worker.name


def _with_model(agent: Agent[Any], model: str) -> Agent[Any]:
    slots = {field: getattr(agent, field) for field in ("router", "planner", "fallback")}
    staff = {
        key: _with_model(each, model) for key, each in slots.items() if isinstance(each, Agent)
    }
    members = [_with_model(each, model) for each in agent.agents]
    return agent.replace(model=model, agents=members, **staff)


def _warn_of_lost_temperature(agents: list[Agent[Any]]) -> None:
    """Not refused: the definition holds it, and only one release's adapter is known to lose it."""
    for agent in agents:
        if agent.temperature is not None and str(agent.model).startswith("openai/"):
            logger.warning("agent %r: Conductor 3.32.1 sends no temperature to OpenAI", agent.name)


def _metadata(agent: Agent[Any]) -> dict[str, Any] | None:
    try:
        return _codec.to_json(dict(agent.metadata)) if agent.metadata else None
    except TypeError as error:
        raise agent._error(f"its metadata must be JSON data: {error}") from error
