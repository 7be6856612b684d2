"""The agents that a runtime knows: their blueprints, and where their tasks are routed."""

import uuid
from typing import Any
from weakref import WeakKeyDictionary

from agentkit_client._definition.agent import Agent
from agentkit_client._definition.blueprint import Blueprint
from agentkit_client._definition.compiler import compile_agent
from agentkit_client.errors import DefinitionError


class Catalog:
    """Compiles each agent once, and remembers those that are being served."""

    def __init__(self) -> None:
        self.served: list[Blueprint] = []
        self._blueprints: WeakKeyDictionary[Agent[Any], Blueprint] = WeakKeyDictionary()
        self._domains: WeakKeyDictionary[Blueprint, str | None] = WeakKeyDictionary()

    def blueprint(
        self, agent: object, *, model: str | None = None, timeout: float | None = None
    ) -> Blueprint:
        if not isinstance(agent, Agent):
            raise DefinitionError(f"expected an Agent, not {type(agent).__name__}")
        if model is not None or timeout is not None:
            return compile_agent(agent, model=model, timeout=timeout)
        if agent not in self._blueprints:
            self._blueprints[agent] = compile_agent(agent)
        return self._blueprints[agent]

    def served_as(self, name: str) -> Blueprint | None:
        return next((each for each in reversed(self.served) if each.name == name), None)

    def domain_for(self, blueprint: Blueprint) -> str | None:
        """Where a new run's tasks go: `None` is the queue that every process shares.

        A closure or bound method may hold one tenant's state, so unless its agent is served by
        name, no other agent's calls may reach it.
        """
        if blueprint.stateful:
            return uuid.uuid4().hex
        if blueprint in self.served:
            return None
        if blueprint not in self._domains:
            portable = all(worker.portable for worker in blueprint.workers.values())
            self._domains[blueprint] = None if portable else uuid.uuid4().hex
        return self._domains[blueprint]
