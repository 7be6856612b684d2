"""Which run an execution belongs to."""

import contextlib
from collections import OrderedDict
from dataclasses import dataclass
from typing import Any, TypeAlias

import anyio

from agentkit_client._conductor.engine_api import EngineApi
from agentkit_client._server_loop.record.start_data import start_data_in
from agentkit_client.errors import AgentError

_REMEMBERED = 4096
_FIRST_LOOK = 0.05
_SLOWEST_LOOK = 1.0


@dataclass
class Link:
    """One execution.

    Attributes:
        launching_task: The parent's task that started it, until that is seen to be on record.
    """

    id: str
    workflow_name: str
    private: dict[str, Any]
    launching_task: str | None = None


Lineage: TypeAlias = tuple[Link, ...]  # from an execution up to its root


class Lineages:
    """They never change, so the latest are kept and most tasks cost no request."""

    def __init__(self, engine: EngineApi, patience: float) -> None:
        self._engine = engine
        self._patience = patience
        self._known: OrderedDict[str, Lineage] = OrderedDict()

    async def of(self, execution_id: str) -> Lineage:
        if (lineage := self._known.get(execution_id)) is None:
            workflow = await self._engine.workflow(execution_id, tasks=False)
            name, private = workflow.workflow_name or "", start_data_in(workflow.input).private
            lineage = (Link(execution_id, name, private, workflow.parent_workflow_task_id),)
            if workflow.parent_workflow_id:
                lineage += await self.of(workflow.parent_workflow_id)
            self._known[execution_id] = lineage
            if len(self._known) > _REMEMBERED:
                self._known.popitem(last=False)
        return lineage

    async def until_recorded(self, lineage: Lineage) -> None:
        """Hold a child's work back until its ancestors have it on record.

        The server starts a child first, and only then writes that into the parent's task. If the
        child fails in between, the server starts another, which would repeat its tool calls. The
        wait is limited, since the write never comes from a node that died in the launch.
        """
        with anyio.move_on_after(self._patience), contextlib.suppress(AgentError):
            for task_id in filter(None, (link.launching_task for link in lineage)):
                delay = _FIRST_LOOK
                while (await self._engine.task(task_id)).status == "SCHEDULED":
                    await anyio.sleep(delay)
                    delay = min(delay * 2, _SLOWEST_LOOK)
        for link in lineage:
            link.launching_task = None
