"""A definition in the form that a runtime needs."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from agentkit_client._server_loop.compiler.worker import Worker
from agentkit_client.errors import DefinitionError
from agentkit_client.wire import AgentRequest


@dataclass(frozen=True, kw_only=True, eq=False)
class Blueprint:
    """What to send to the server, and what to serve here.

    Attributes:
        request: The definition alone, with nothing of any one start.
        workers: By task name.
        stateful: Whether each run needs a domain of its own.
        needs_plan: Whether each start must bring a plan.
        needs_amendment: Names a feature of it that the server's own workflow would ignore.
        keeps_stock_workflow: Whether the server's profile says that it needs no amendment.
    """

    name: str
    request: AgentRequest
    workers: Mapping[str, Worker] = field(default_factory=dict)
    stateful: bool = False
    output_type: Any = None
    needs_plan: bool = False
    needs_amendment: str | None = None
    keeps_stock_workflow: bool = False


def by_name(workers: Iterable[Worker]) -> dict[str, Worker]:
    found: dict[str, Worker] = {}
    for worker in workers:
        if found.setdefault(worker.name, worker) != worker:
            raise name_clash(worker.name)
    return found


def name_clash(name: str) -> DefinitionError:
    return DefinitionError(
        f"two different tools are named {name!r}, and the server routes calls by name alone: "
        "rename one with @tool(name=...)"
    )
