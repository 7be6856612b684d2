"""The blueprint of each kind of agent that a `Resolver` gives."""

from typing import Any
from weakref import WeakKeyDictionary

from agentkit_client._conductor.client import AgentClient
from agentkit_client._definition.agent import Agent
from agentkit_client._definition.own_loop import OwnLoop
from agentkit_client._run.start_options import StartOptions
from agentkit_client._server_loop.compiler.blueprint import Blueprint
from agentkit_client._server_loop.compiler.compiler import compile_agent
from agentkit_client._server_loop.compiler.profile import ServerProfile
from agentkit_client.errors import DefinitionError

_COMPILED = "_blueprints"


class Blueprints:
    """Compiles each agent once."""

    def __init__(self, client: AgentClient, profile: ServerProfile) -> None:
        self._client = client
        self._profile = profile
        self._foreign: WeakKeyDictionary[Any, Blueprint] = WeakKeyDictionary()

    async def of(self, agent: object) -> Blueprint:
        if isinstance(agent, Agent):
            # Kept on the agent: a weak dictionary would never free one whose tools refer to it.
            compiled: dict[ServerProfile, Blueprint] = vars(agent).setdefault(_COMPILED, {})
            if self._profile not in compiled:
                compiled[self._profile] = compile_agent(agent, self._profile)
            return compiled[self._profile]
        from agentkit_client._server_loop import foreign  # noqa: PLC0415 (the bridges are slow)

        if isinstance(agent, OwnLoop):
            return foreign.passthrough_blueprint(agent)
        if agent not in self._foreign:
            self._foreign.setdefault(agent, await foreign.raw_blueprint(agent, self._client))
        return self._foreign[agent]

    async def for_start(
        self, agent: object, options: StartOptions
    ) -> tuple[Blueprint, StartOptions]:
        """Also returns the options that the blueprint has not taken in."""
        model, timeout = options.get("model"), options.get("max_duration")
        if isinstance(agent, Agent) and (model or timeout):
            blueprint = compile_agent(agent, self._profile, model=model, timeout=timeout)
            options = options | {"model": None, "max_duration": None}
        else:
            blueprint = await self.of(agent)
        if blueprint.needs_plan and not options.get("plan"):
            raise DefinitionError(f"agent {blueprint.name!r} has no planner: start it with plan=")
        return blueprint, options
