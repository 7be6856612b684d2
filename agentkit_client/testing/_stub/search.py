"""The server's search index, for queries such as `taskType IN (a,b) AND endTime > 17`."""

import re
from collections.abc import Callable, Iterable, Mapping
from operator import attrgetter
from typing import TypeVar

from agentkit_client.testing._stub.state import Json, Refusal, Run, Table, Task

T = TypeVar("T", bound=Run | Task)

_CLAUSE = re.compile(r"\s*(\w+)\s*(=|>|<|IN\b)\s*(.+?)\s*")
_BOTH = {"status": "status", "startTime": "started", "endTime": "ended"}
RUN_FIELDS = _BOTH | {
    "workflowId": "id",
    "workflowType": "name",
    "classifier": "classifier",
    "correlationId": "correlation_id",
}
TASK_FIELDS = _BOTH | {
    "taskId": "id",
    "taskType": "type",
    "taskDefName": "name",
    "workflowId": "run.id",
    "workflowType": "run.name",
    "updateTime": "updated",
}


def page(
    table: Table[T],
    fields: Mapping[str, str],
    parameters: Mapping[str, str],
    view: Callable[[T], Json],
) -> Json:
    """The hits that `parameters` ask for. `fields` gives the attribute behind each name."""
    read = {name: attrgetter(path) for name, path in fields.items()}
    among: dict[str, set[str]] = {}
    after: dict[str, int] = {}
    before: dict[str, int] = {}
    for clause in filter(None, parameters.get("query", "").split(" AND ")):
        found = _CLAUSE.fullmatch(clause)
        if found is None or found[1] not in fields:
            raise Refusal(400, f"StubServer cannot search for {clause!r}")
        name, relation, value = found.groups()
        if relation in "<>":
            (after if relation == ">" else before)[name] = int(value)
        else:
            among[name] = {each.strip("'\" ") for each in value.strip("()").split(",")}

    ids = next((values for name, values in among.items() if fields[name] == "id"), None)
    hits = list(table.among(ids) if ids else _recent(table, after, among.get("taskType")))
    for name, values in among.items():
        hits = [hit for hit in hits if read[name](hit) in values]
    for name, time in after.items():
        hits = [hit for hit in hits if (read[name](hit) or 0) > time]
    for name, time in before.items():
        hits = [hit for hit in hits if (read[name](hit) or 0) < time]
    if (text := parameters.get("freeText") or "*") != "*":
        hits = [hit for hit in hits if text in str(hit.input)]

    name, _, direction = parameters.get("sort", "").partition("|")[0].partition(":")
    if name in read:
        hits.sort(key=lambda hit: read[name](hit) or 0)
    if direction == "DESC":  # after the sort, so that the later of two equals comes first
        hits.reverse()
    start, size = int(parameters.get("start", 0)), int(parameters.get("size", 100))
    return {"totalHits": len(hits), "results": [*map(view, hits[start : start + size])]}


def _recent(table: Table[T], after: Mapping[str, int], types: set[str] | None) -> Iterable[T]:
    """All that can be late enough."""
    for moment in ("endTime", "startTime"):
        if moment in after:
            return table.since(moment, after[moment])
    if "updateTime" in after and types == {"HUMAN"}:
        return table.since("startTime", after["updateTime"])  # nobody claims these
    return table.values()
