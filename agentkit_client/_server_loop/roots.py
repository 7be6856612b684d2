"""Which run an execution belongs to, and what that run's start kept from the model."""

from collections import OrderedDict
from typing import Any, NamedTuple

from agentkit_client._conductor.engine_api import EngineApi
from agentkit_client._server_loop.compiler.start_data import start_data_in

_REMEMBERED = 4096


class Root(NamedTuple):
    id: str
    private: dict[str, Any]


class Roots:
    """Neither ever changes, so the latest are kept and most tool calls cost no request."""

    def __init__(self, engine: EngineApi) -> None:
        self._engine = engine
        self._known: OrderedDict[str, Root] = OrderedDict()

    async def of(self, execution_id: str) -> Root:
        if (root := self._known.get(execution_id)) is None:
            workflow = await self._engine.workflow(execution_id, tasks=False)
            if workflow.parent_workflow_id:
                root = await self.of(workflow.parent_workflow_id)
            else:
                root = Root(execution_id, start_data_in(workflow.input or {}).private)
            self.remember(execution_id, root)
        return root

    def remember(self, execution_id: str, root: Root) -> None:
        self._known[execution_id] = root
        if len(self._known) > _REMEMBERED:
            self._known.popitem(last=False)
