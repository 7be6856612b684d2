"""Reading and changing a compiled workflow, which is what an amendment does.

A workflow is JSON. Its tasks refer to each other with `${task.output.path}`, which the server
evaluates when it schedules a task. Members of a team are whole workflows within their team's.
"""

import functools
import re
from collections.abc import Callable, Iterable, Iterator
from importlib import resources
from typing import Any, TypeAlias

from agentkit_client._definition.escaping import literal
from agentkit_client.wire import AgentConfig

Json: TypeAlias = dict[str, Any]

OURS = "_agentkit"  # the key of all that we add to a definition's metadata or a workflow's input

_COMMENT_OR_INDENT = re.compile(r"^\s*//.*\n|^\s+", re.MULTILINE)


class ShapeError(Exception):
    """The server compiled something that an amendment was not written for."""


def expect(condition: object, what: str) -> None:
    if not condition:
        raise ShapeError(f"expected {what}")


def branches_of(task: Json) -> Iterator[list[Json]]:
    yield from (task.get("decisionCases") or {}).values()
    yield from task.get("forkTasks") or ()
    yield from filter(None, (task.get("defaultCase"), task.get("loopOver")))


def each_task(tasks: list[Json]) -> Iterator[Json]:
    """At any depth of loops and branches, but not within members."""
    for task in tasks:
        yield task
        for branch in branches_of(task):
            yield from each_task(branch)


def find(tasks: list[Json], reference: str) -> Json | None:
    return next((task for task in each_task(tasks) if task["taskReferenceName"] == reference), None)


def need(tasks: list[Json], reference: str) -> Json:
    if (task := find(tasks, reference)) is None:
        raise ShapeError(f"expected a task {reference!r}")
    return task


def replace(tasks: list[Json], old: Json, *new: Json) -> None:
    """Put `new`, which may be nothing or include `old`, where `old` stands."""
    replace_each(tasks, lambda task: new if task is old else (task,))


def replace_each(tasks: list[Json], change: Callable[[Json], Iterable[Json]]) -> None:
    """Put what `change` makes of each task, at any depth, in that task's place."""
    for task in tasks:
        for branch in branches_of(task):
            replace_each(branch, change)
    tasks[:] = [new for task in tasks for new in change(task)]


def redirect(workflow: Json, old: str, new: str) -> None:
    """Have the workflow's tasks and output read `new` wherever they read `old`.

    Each is the start of a reference, from its `${`. A user's text has `$${` there, and stays.
    """
    pattern = re.compile(rf"(?<!\$){re.escape(old)}")

    def changed(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: changed(item) for key, item in value.items()}
        if isinstance(value, list):
            return [changed(item) for item in value]
        return pattern.sub(lambda _: new, value) if _holds(value, old) else value

    for task in each_task(workflow["tasks"]):
        task["inputParameters"] = changed(task.get("inputParameters") or {})
    workflow["outputParameters"] = changed(workflow["outputParameters"])


def _holds(value: object, text: str) -> bool:
    return isinstance(value, str) and text in value


def ref(reference: str, path: str = "") -> str:
    """A reference to what one of our scripts returned, or to a part of that."""
    return f"${{{reference}.output.result{path and '.'}{path}}}"


def step(kind: str, reference: str, inputs: Json, **fields: Any) -> Json:
    return {
        "name": kind,
        "type": kind,
        "taskReferenceName": reference,
        "inputParameters": inputs,
        **fields,
    }


def inline(reference: str, expression: str, /, **inputs: Any) -> Json:
    """A task that evaluates a script, which finds `inputs` in `given`."""
    return step(
        "INLINE", reference, {"evaluatorType": "graaljs", "expression": expression} | inputs
    )


def switch(reference: str, value: str, cases: dict[str, list[Json]], **inputs: Any) -> Json:
    return step(
        "SWITCH",
        reference,
        {"value": value} | inputs,
        evaluatorType="value-param",
        expression="value",
        decisionCases=cases,
    )


@functools.cache
def script(*paths: str) -> str:
    """Files of this package, joined into one expression. The last one returns its value.

    The server stores a script with each task that runs it, so comments are left out.
    """
    files = (resources.files(__package__).joinpath(path) for path in ("given.js", *paths))
    body = _COMMENT_OR_INDENT.sub("", "".join(file.read_text("utf-8") for file in files))
    return literal(f"(() => {{\n{body}}})()")


def agent_of(workflow: Json) -> Json:
    """The definition that the workflow was compiled from. The server's own wrappers have none."""
    metadata = workflow.get("metadata") or {}
    return dict(metadata.get("normalizedAgentDef") or metadata.get("agentDef") or {})


def leave_settings(config: AgentConfig, **settings: Any) -> None:
    """Tell an amendment what the server's form of a definition has no field for."""
    if given := {key: value for key, value in settings.items() if value is not None}:
        metadata = config.metadata or {}
        config.metadata = metadata | {OURS: metadata.get(OURS, {}) | given}


def settings_of(workflow: Json) -> Json:
    """What `leave_settings` left in the workflow's own definition."""
    return dict((agent_of(workflow).get("metadata") or {}).get(OURS) or {})
