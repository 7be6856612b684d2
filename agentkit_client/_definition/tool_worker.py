"""Serving a call of a Python tool."""

import copy
import functools
from dataclasses import dataclass, field
from typing import Any

import anyio

from agentkit_client import _codec
from agentkit_client._definition.context import ToolContext
from agentkit_client._definition.escaping import user_arguments
from agentkit_client._definition.tool import Tool
from agentkit_client._definition.worker import Job, is_module_level

_FIRST_RETRY_DELAY = 0.1
_LONGEST_RETRY_DELAY = 5.0


@dataclass(frozen=True)
class ToolWorker:
    """Validates a call's arguments, runs the tool and wraps what it returns."""

    tool: Tool[..., Any] = field(compare=False)
    _behaviour: object = field(init=False, repr=False)

    def __post_init__(self) -> None:
        # A plain function becomes a new Tool in each agent, yet all serve a call alike.
        tool = self.tool
        object.__setattr__(self, "_behaviour", (tool.function, tool.timeout, tool.retries))

    @property
    def name(self) -> str:
        return self.tool.name

    @property
    def portable(self) -> bool:
        return is_module_level(self.tool.function)

    async def handle(self, job: Job) -> dict[str, Any]:
        state = job.input.get("_agent_state") or {}
        context = ToolContext(
            execution_id=job.execution_id,
            call_id=job.call_id,
            credentials=job.credentials,
            state=copy.deepcopy(state),
        )
        if missing := [name for name in self.tool.credentials if name not in job.credentials]:
            raise LookupError(f"the server has no secret named {', '.join(missing)}")
        arguments = self.tool.signature.bind(user_arguments(job.input), context)
        # Always wrapped, so that a returned {"result": ...} is not mistaken for the wrapper.
        output = {"result": await self._call(job, arguments)}
        if updates := {k: v for k, v in context.state.items() if k not in state or state[k] != v}:
            output["_state_updates"] = updates
        return {key: _codec.to_json(value) for key, value in output.items()}

    async def _call(self, job: Job, arguments: dict[str, Any]) -> Any:
        call = functools.partial(self.tool.function, **arguments)
        delay = _FIRST_RETRY_DELAY
        for _ in range(self.tool.retries):
            try:
                return await job.call(call, timeout=self.tool.timeout)
            except Exception:
                await anyio.sleep(delay)
                delay = min(delay * 2, _LONGEST_RETRY_DELAY)
        return await job.call(call, timeout=self.tool.timeout)
