"""The parts of the SDK's objects that it has no public way to read."""

import dataclasses
import inspect
from collections.abc import Mapping
from typing import Any

from agentkit_client._bridges.translation import cannot_carry


def public_defaults(instance: Any) -> dict[str, Any]:
    """Of a dataclass. A field that a factory fills counts as empty by default."""
    return {
        field.name: None if field.default is dataclasses.MISSING else field.default
        for field in dataclasses.fields(instance)
        if not field.name.startswith("_")
    }


def handoff_arguments(handoff: Any, owner: str) -> Mapping[str, Any]:
    """What `handoff()` was called with."""
    [invoke] = getattr(handoff.on_invoke_handoff, "args", [None])
    return _enclosed(invoke, "on_handoff", owner)


def agent_behind(tool: Any) -> Any:
    """The agent, if `tool` was made by `Agent.as_tool()`."""
    return tool._agent_instance


def as_tool_arguments(tool: Any, owner: str) -> Mapping[str, Any]:
    """What `Agent.as_tool()` was called with."""
    invoke = getattr(tool.on_invoke_tool, "_invoke_tool_impl", None)
    found = _enclosed(invoke, "custom_output_extractor", owner)
    return {**found, "run_config": tool._resolve_agent_tool_run_config(None)}


async def needs_approval(tool: Any, context: Any, arguments: str, call_id: str) -> bool:
    """The SDK's own verdict. It asks a person where validation would change the arguments."""
    from agents.util._approvals import evaluate_function_tool_approval

    verdict = await evaluate_function_tool_approval(tool, context, arguments, call_id)
    return bool(verdict.outcome != "invoke")


def _enclosed(function: Any, expected: str, owner: str) -> Mapping[str, Any]:
    """Refuses what it cannot see into, which might hide a check."""
    if inspect.isfunction(function := inspect.unwrap(function)):
        variables = inspect.getclosurevars(function).nonlocals
        if expected in variables:
            return variables
    raise cannot_carry(owner, "a custom invocation", "use the agent itself")
