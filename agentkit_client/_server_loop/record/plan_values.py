"""How values travel through a plan, past the server's habits of changing them."""

from collections.abc import Mapping
from typing import Any

from agentkit_client._definition import names

VALUE_TOOL = names.added("agentkit", "value")
APPROVAL_TOOL = names.added("agentkit", "approval")
# The server overwrites arguments of these names, so ours travel together under one key.
AMBIENT = frozenset({"session_id", "cwd", "media", "credentials"})
ARGUMENTS = "_arguments"
_EMPTY = "_empty"


def is_operation(task_input: Mapping[str, Any]) -> bool:
    """The server marks a model's call with both keys. A plan's may have either by chance."""
    return "method" not in task_input or "_agent_state" not in task_input


def arguments_of(task_input: Mapping[str, Any]) -> dict[str, Any]:
    """An operation's arguments, whether we wrote the plan or another client did."""
    if ARGUMENTS in task_input:
        return dict(restored(task_input[ARGUMENTS]) or {})
    return {key: value for key, value in task_input.items() if key not in AMBIENT}


def output(result: Any) -> dict[str, Any]:
    """If a result is null or empty the step's value is the whole output, so that is marked."""
    return (
        {"result": result, _EMPTY: True} if result is None or result == "" else {"result": result}
    )


def restored(value: Any) -> Any:
    if isinstance(value, list):
        return [restored(item) for item in value]
    if not isinstance(value, dict):
        return value
    return value.get("result") if _EMPTY in value else {k: restored(v) for k, v in value.items()}
