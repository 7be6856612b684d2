"""The agents that a runtime knows: which loop runs each, and in which queue its runs wait."""

import contextlib
import functools
import os
import uuid
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeAlias

from agentkit_client._definition.agent import Agent
from agentkit_client._definition.own_loop import OwnLoop
from agentkit_client._engine.describing import Program, describe
from agentkit_client._engine.spec import Spec
from agentkit_client._engine.store import Definition, Queue
from agentkit_client._transport.http import Transport

if TYPE_CHECKING:
    from agentkit_client._bridges.bridge import Resolver

_KNOWN = "_known_to_runtimes"
_BY_DEFINITION, _OWN = "def", "own"  # how the label of a queue begins

spec_in = functools.lru_cache(maxsize=256)(Spec.read)


@dataclass(frozen=True, eq=False)
class InWorker:
    """An agent that the engine runs.

    Attributes:
        queue: For its runs, unless it is served. Only processes with the very same definition
            share it, so that a trial and a deployed agent of one name never get each other's runs.
            If its code may hold one tenant's data, no other agent object shares it.
    """

    source: Agent[Any] | OwnLoop
    program: Program
    queue: Queue

    @property
    def name(self) -> str:
        return self.source.name


@dataclass(frozen=True, eq=False)
class OnServer:
    """An agent that Conductor compiles and runs."""

    source: Any

    @property
    def name(self) -> str:
        return str(self.source.name)


Resolved: TypeAlias = InWorker | OnServer


@dataclass(eq=False)
class Served:
    given: object
    agent: InWorker
    version: int = 0


@dataclass
class Catalog:
    """`transport` is Conductor's, which has a registry of skills."""

    transport: Transport | None
    _served: list[Served] = field(default_factory=list)
    _resolver: "Resolver | None" = None

    async def resolve(self, given: object, model: str | None = None) -> Resolved:
        """A library's object can be changed, so it is read afresh unless it is served."""
        for each in self._served:
            if each.given is given or (isinstance(given, os.PathLike) and each.given == given):
                return each.agent
        if isinstance(given, Agent):
            # Kept on the agent: a weak dictionary would never free one whose tools refer to it.
            known: Resolved = vars(given).get(_KNOWN) or _prepared(given)
            vars(given)[_KNOWN] = known
            return known
        if self._resolver is None:
            from agentkit_client._bridges.bridge import Resolver  # noqa: PLC0415

            self._resolver = Resolver(self.transport)
        return _prepared(await self._resolver.resolve(given, model))

    @contextlib.contextmanager
    def serving(self, given: object, agent: InWorker) -> Iterator[Served]:
        self._served.append(served := Served(given, agent))
        try:
            yield served
        finally:
            self._served.remove(served)

    def served_as(self, name: str) -> Served | None:
        return next((each for each in reversed(self._served) if each.agent.name == name), None)


def name_of(agent: Resolved | str) -> str:
    return agent if isinstance(agent, str) else agent.name


def shared_queue(definition: Definition) -> Queue:
    return Queue(definition.name, f"{_BY_DEFINITION}{definition.digest[:16]}")


def own_queue(agent: str) -> Queue:
    return Queue(agent, f"{_OWN}{uuid.uuid4().hex}")


def is_own(queue: Queue) -> bool:
    """Whether it belongs to one run or one agent object, so that `serve` must leave it alone."""
    return (queue.label or "").startswith(_OWN)


def _prepared(source: object) -> Resolved:
    if not isinstance(source, Agent | OwnLoop) or getattr(source, "on_server", False):
        return OnServer(source)
    program = describe(source)
    shared = shared_queue(program.definition)
    return InWorker(source, program, shared if program.code.is_portable else own_queue(source.name))
