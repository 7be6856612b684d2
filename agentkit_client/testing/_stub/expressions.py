"""The `${...}` references in a workflow's definition."""

import re
from typing import Any

from agentkit_client import _codec
from agentkit_client.testing._stub.state import Run

_REFERENCE = re.compile(r"(?<!\$)\$\{([^}]*)\}")


def evaluate(template: Any, run: Run) -> Any:
    """A string that is one reference gives the value itself. `$${` stands for `${`."""
    if isinstance(template, dict):
        return {key: evaluate(value, run) for key, value in template.items()}
    if isinstance(template, list):
        return [evaluate(value, run) for value in template]
    if not isinstance(template, str):
        return template
    if whole := _REFERENCE.fullmatch(template):
        return _look_up(whole[1], run)
    filled = _REFERENCE.sub(lambda each: _codec.to_text(_look_up(each[1], run)), template)
    return filled.replace("$${", "${")


def _look_up(path: str, run: Run) -> Any:
    owner, *keys = path.split(".")
    found: Any = None
    if owner == "workflow":
        found = {"workflowId": run.id, "input": run.input, "variables": run.variables}
    elif task := next((t for t in run.tasks[::-1] if t.step["taskReferenceName"] == owner), None):
        found = {"taskId": task.id, "input": task.input, "output": task.output}
    for key in keys:
        found = found.get(key) if isinstance(found, dict) else None
    return found
