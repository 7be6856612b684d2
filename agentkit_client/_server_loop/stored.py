"""What a stored workflow says of its agent."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec

from agentkit_client._conductor.store.shape import ASK_NAME
from agentkit_client._server_loop.compiler.blueprint import Json
from agentkit_client._server_loop.record.start_data import OURS


class Stamp(msgspec.Struct, omit_defaults=True):
    """What we add to a workflow's metadata. Release 0.1.0 and other clients add none.

    Attributes:
        workers: The name of each that its runs may need, with its rules if they are stored.
        has_domain: Whether its workers poll domains. Those of 0.2.0 and of other clients do not.
    """

    digest: str = ""
    workers: dict[str, Any] = {}
    has_domain: bool = False


class Stored(NamedTuple):
    """One version of an agent. `name` is the workflow's, and `definition` is in wire form."""

    name: str
    version: int
    definition: Json
    stamp: Stamp


def as_stored(workflow: Json) -> Stored:
    """From a stored workflow, or from the copy that a run keeps."""
    metadata = workflow.get("metadata") or {}
    stamp = Stamp()
    if not is_engines(workflow):
        stamp = msgspec.convert(metadata.get(OURS) or {}, Stamp)
        stamp.workers = stamp.workers or dict.fromkeys(_workers_in(workflow))
    return Stored(workflow["name"], workflow["version"], metadata.get("agentDef") or {}, stamp)


def is_engines(workflow: Json) -> bool:
    return any(task.get("name") == ASK_NAME for task in _each_task(workflow["tasks"]))


def agent_of(workflow: Json) -> Json:
    """The definition in its native form. The server's own wrappers have none."""
    metadata = workflow.get("metadata") or {}
    return dict(metadata.get("normalizedAgentDef") or metadata.get("agentDef") or {})


def agents_in(agent: Json) -> Iterator[Json]:
    """A definition in wire form, and its members at any depth."""
    yield agent
    for member in agent.get("agents") or ():
        yield from agents_in(member)


def tools_in(agent: Json) -> Iterator[Json]:
    return (tool for each in agents_in(agent) for tool in each.get("tools") or ())


def _workers_in(workflow: Json) -> Iterator[str]:
    for tool in tools_in(agent_of(workflow)):
        yield from [tool["name"]] if tool.get("toolType") == "worker" else ()
        yield from (tool.get("config") or {}).get("workerNames") or ()
    for task in _each_task(workflow["tasks"]):
        member = (task.get("subWorkflowParam") or {}).get("workflowDefinition")
        yield from _workers_in(member) if isinstance(member, dict) else ()
        yield from [task["name"]] if task["type"] == "SIMPLE" else ()


def _each_task(tasks: list[Json]) -> Iterator[Json]:
    """At any depth of loops and branches, but not within members."""
    for task in tasks:
        yield task
        branches = [*(task.get("decisionCases") or {}).values(), *(task.get("forkTasks") or ())]
        for branch in (*branches, task.get("defaultCase"), task.get("loopOver")):
            yield from _each_task(branch or [])
