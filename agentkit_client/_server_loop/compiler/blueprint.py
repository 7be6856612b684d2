"""A definition in the form that a runtime needs."""

import functools
import hashlib
import uuid
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import msgspec

from agentkit_client._server_loop.compiler.worker import Worker
from agentkit_client.errors import DefinitionError
from agentkit_client.wire import AgentRequest

Json: TypeAlias = dict[str, Any]


@dataclass(frozen=True, kw_only=True, eq=False)
class Blueprint:
    """What to send to the server, and what to serve here.

    Attributes:
        request: The definition alone, with nothing of any one start.
        workers: By task name.
        retired_workers: Those that only a workflow which release 0.2.0 stored can name.
        secrets: The names of all that its functions ask for.
        stateful: Whether each run needs a domain of its own.
        needs_plan: Whether each start must bring a plan.
        token: Tells it from an equal one, whose functions may hold another tenant's state.
    """

    name: str
    request: AgentRequest
    workers: Mapping[str, Worker] = field(default_factory=dict)
    retired_workers: Mapping[str, Worker] = field(default_factory=dict)
    secrets: frozenset[str] = frozenset()
    stateful: bool = False
    output_type: Any = None
    needs_plan: bool = False
    token: str = field(default_factory=lambda: uuid.uuid4().hex[:16])

    @functools.cached_property
    def definition(self) -> Json:
        """In wire form."""
        return dict(msgspec.to_builtins(self.request.agent_config or self.request.raw_config))

    @functools.cached_property
    def digest(self) -> str:
        content = msgspec.json.encode([self.request, sorted(self.workers)], order="deterministic")
        return hashlib.sha256(content).hexdigest()[:32]


def by_name(workers: Iterable[Worker]) -> dict[str, Worker]:
    found: dict[str, Worker] = {}
    for worker in workers:
        if found.setdefault(worker.name, worker) != worker:
            raise DefinitionError(
                f"two different tools are named {worker.name!r}, and the server routes a run's "
                "calls by name alone: rename one with @tool(name=...), or leave out on_server=True"
            )
    return found
