"""The tools that an agent has in one run."""

from collections import Counter, defaultdict
from functools import partial
from typing import Any, Self

from agentkit_client._definition.tool import Tool
from agentkit_client._engine.describing import listed_tool
from agentkit_client._engine.endings import RunFailedError
from agentkit_client._engine.scope import Scope
from agentkit_client._engine.spec import ToolSpec
from agentkit_client._run.supervisor import describe
from agentkit_client.models import ToolSchema


class Toolbox:
    """A service is asked for its tools once, so that the model is offered the same at every turn.

    Attributes:
        retries: For each tool, how often each of its guardrails has sent a call back.
    """

    def __init__(self, scope: Scope) -> None:
        self.tools: dict[str, ToolSpec] = {}
        self.retries: dict[str, Counter[int]] = defaultdict(Counter)
        self._scope = scope

    @classmethod
    async def open(cls, scope: Scope) -> Self:
        toolbox = cls(scope)
        for index, tool in enumerate(scope.agent.tools):
            for each in await toolbox._within(tool, scope.key(f"tools{index}")):
                if toolbox.tools.setdefault(each.name, each) is not each:
                    raise RunFailedError(f"two of its tools are named {each.name!r}")
        return toolbox

    @property
    def schemas(self) -> list[ToolSchema]:
        return [
            ToolSchema(each.name, each.description, each.schema) for each in self.tools.values()
        ]

    async def function(self, tool: ToolSpec, key: str) -> Tool[..., Any] | None:
        """Today's code for a tool. `None` if the engine or the server carries it out."""
        if tool.code is None:
            return None
        if tool.kind != "service":
            function: Tool[..., Any] = await self._scope.run.code(tool.code, key)
            return function
        for each in await self._offered(tool.code, key):
            if each.name == tool.name:
                return each
        raise RunFailedError(f"the service no longer has the tool {tool.name!r}")

    async def _within(self, tool: ToolSpec, key: str) -> list[ToolSpec]:
        if tool.kind != "service" or tool.code is None:
            return [tool]
        listed = partial(self._listed, tool.code, key)
        return await self._scope.run.step(key, list[ToolSpec], listed)

    async def _listed(self, service: str, key: str) -> list[ToolSpec]:
        code = self._scope.run.todays_code
        return [listed_tool(service, each, code) for each in await self._offered(service, key)]

    async def _offered(self, name: str, key: str) -> list[Tool[..., Any]]:
        run = self._scope.run
        service = await run.code(name, key)
        try:
            return await run.services.web.tools(service, run.lease.secrets)
        except Exception as error:
            raise RunFailedError(f"cannot get the tools of a service: {describe(error)}") from error
