"""The agents that a runtime knows: their blueprints, and where their tasks are routed."""

import contextlib
import uuid
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, cast
from weakref import WeakKeyDictionary

import anyio

from agentkit_client._conductor.client import AgentClient, transport_of
from agentkit_client._definition import names
from agentkit_client._definition.agent import Agent
from agentkit_client._server_loop.compiler.blueprint import Blueprint
from agentkit_client._server_loop.compiler.compiler import compile_agent
from agentkit_client._server_loop.compiler.profile import NEWEST_PROFILE, ServerProfile
from agentkit_client._server_loop.server_release import find_profile
from agentkit_client.errors import DefinitionError

if TYPE_CHECKING:
    from agentkit_client._bridges.bridge import Resolver


_COMPILED = "_blueprints"


class Catalog:
    """Compiles each agent, and remembers those that are being served.

    Attributes:
        profile: The user's, or else the server's. Until `meet` has asked, it is a guess.
    """

    def __init__(self, profile: ServerProfile | None = None) -> None:
        self.profile = profile or NEWEST_PROFILE
        self._knows_profile = profile is not None
        self._asking = anyio.Lock(fast_acquire=True)
        self.served: list[Blueprint] = []
        self._domains: WeakKeyDictionary[Blueprint, str] = WeakKeyDictionary()
        self._pinned: list[tuple[object, Blueprint]] = []
        self._resolver: Resolver | None = None

    async def meet(self, client: AgentClient, check: Callable[[], object]) -> None:
        """Learn the server's profile, once. `check` first raises for what no server would take."""
        if self._knows_profile:
            return
        check()
        async with self._asking:
            if not self._knows_profile:
                self.profile = await find_profile(transport_of(client))
                self._knows_profile = True

    async def fitted(self, agent: object, client: AgentClient) -> Blueprint:
        """The blueprint of a resolved agent, for the server's own profile."""
        await self.meet(client, lambda: self.blueprint(agent))
        return self.blueprint(agent)

    async def resolve(self, agent: object, client: AgentClient, model: str | None = None) -> object:
        """`agent`, or its definition if that has to be read first, as a skill's has."""
        if agent is None or isinstance(agent, Agent | str):
            return agent
        if self._resolver is None:
            from agentkit_client._bridges.bridge import Resolver  # noqa: PLC0415

            self._resolver = Resolver(transport_of(client))
        resolved = await self._resolver.resolve(agent, model)
        if isinstance(resolved, Agent):
            return resolved
        from agentkit_client._server_loop import foreign  # noqa: PLC0415

        if isinstance(resolved, foreign.OwnLoop):
            return foreign.passthrough_blueprint(resolved)
        return await foreign.blueprint_of(resolved, client.compile_agent)

    def blueprint(
        self, agent: object, *, model: str | None = None, timeout: float | None = None
    ) -> Blueprint:
        """Of a resolved agent."""
        if not isinstance(agent, Agent):
            return cast(Blueprint, agent)
        if model is not None or timeout is not None:
            return compile_agent(agent, self.profile, model=model, timeout=timeout)
        # Kept on the agent: a weak dictionary would never free one whose tools refer back to it.
        compiled: dict[ServerProfile, Blueprint] = vars(agent).setdefault(_COMPILED, {})
        if (blueprint := compiled.get(self.profile)) is None:
            blueprint = compiled[self.profile] = compile_agent(agent, self.profile)
        return blueprint

    @contextlib.contextmanager
    def deploying(self, agents: Iterable[object]) -> Iterator[list[Blueprint]]:
        """The blueprints of resolved agents. During the block, a start of one gets the same."""
        pins = [(agent, self.blueprint(agent)) for agent in agents]
        for _, blueprint in pins:
            kind = names.owner_of(blueprint.name)
            if blueprint.name == names.alias(kind, "unnamed"):
                raise DefinitionError(
                    f"a {kind} agent needs a name to be deployed: "
                    "use agentkit_client.frameworks.Passthrough(agent, name=...)"
                )
        self._pinned += pins
        try:
            yield [blueprint for _, blueprint in pins]
        finally:
            ours = set(map(id, pins))
            self._pinned = [pin for pin in self._pinned if id(pin) not in ours]

    def served_as(self, name: str) -> Blueprint | None:
        return next((each for each in reversed(self.served) if each.name == name), None)

    def domain_for(self, blueprint: Blueprint, *, has_deps: bool) -> str | None:
        """Where a new run's tasks go: `None` is the queue that every process shares.

        A closure or bound method may hold one tenant's state, so unless its agent is served by
        name, no other agent's calls may reach it.
        """
        if blueprint.stateful or has_deps:
            return uuid.uuid4().hex
        if blueprint in self.served or all(each.portable for each in blueprint.workers.values()):
            return None
        if blueprint not in self._domains:
            self._domains[blueprint] = uuid.uuid4().hex
        return self._domains[blueprint]
