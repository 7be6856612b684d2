"""A worker, together with the agent whose tasks it may take."""

from collections.abc import Iterable
from typing import NamedTuple

from agentkit_client._definition import names
from agentkit_client._server_loop.compiler.worker import Worker
from agentkit_client._server_loop.workers.lineage import Lineage


class Service(NamedTuple):
    """The server routes by a task's name alone, which any agent's tool may have.

    Attributes:
        agent: The name of its workflow.
        secrets: The names of those that the worker may be given.
    """

    worker: Worker
    agent: str
    secrets: frozenset[str]
    deps: object


def service_for(lineage: Lineage, services: Iterable[Service]) -> Service | None:
    """The first whose agent the run is of."""
    agent = names.owner_of(lineage[-1].workflow_name)
    return next((each for each in services if names.owner_of(each.agent) == agent), None)
