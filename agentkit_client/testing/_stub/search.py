"""The server's search index, for queries such as `taskType IN (a,b) AND endTime > 17`."""

import re
from collections.abc import Callable, Iterable, Mapping
from operator import attrgetter
from typing import Any, Generic, TypeVar

from agentkit_client.testing._stub.state import Json, Refusal, Table

T = TypeVar("T")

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


class Search(Generic[T]):
    """What must hold of a hit, their order, and the page that is wanted."""

    def __init__(
        self, table: Table[T], fields: Mapping[str, str], parameters: Mapping[str, str]
    ) -> None:
        self._table = table
        self._id_field = next(name for name, path in fields.items() if path == "id")
        self._fields = {name: attrgetter(path) for name, path in fields.items()}
        self._parameters = parameters
        self._among: dict[str, set[str]] = {}
        self._after: dict[str, int] = {}
        self._before: dict[str, int] = {}
        for clause in filter(None, parameters.get("query", "").split(" AND ")):
            found = _CLAUSE.fullmatch(clause)
            if found is None or found[1] not in fields:
                raise Refusal(400, f"StubServer cannot search for {clause!r}")
            name, relation, value = found.groups()
            if relation in "<>":
                (self._after if relation == ">" else self._before)[name] = int(value)
            else:
                self._among[name] = {each.strip("'\" ") for each in value.strip("()").split(",")}

    def page(self, view: Callable[[T], Json]) -> Json:
        hits = self._matches()
        name, _, direction = self._parameters.get("sort", "").partition("|")[0].partition(":")
        if name in self._fields:
            hits.sort(key=lambda hit: self._fields[name](hit) or 0)
        if direction == "DESC":  # after the sort, so that the later of two equals comes first
            hits.reverse()
        start, size = int(self._parameters.get("start", 0)), int(self._parameters.get("size", 100))
        return {"totalHits": len(hits), "results": [*map(view, hits[start : start + size])]}

    def _matches(self) -> list[T]:
        hits: list[Any] = list(self._candidates())
        for name, values in self._among.items():
            hits = [hit for hit in hits if self._fields[name](hit) in values]
        for name, time in self._after.items():
            hits = [hit for hit in hits if (self._fields[name](hit) or 0) > time]
        for name, time in self._before.items():
            hits = [hit for hit in hits if (self._fields[name](hit) or 0) < time]
        if (text := self._parameters.get("freeText") or "*") != "*":
            hits = [hit for hit in hits if text in str(hit.input)]
        return hits

    def _candidates(self) -> Iterable[T]:
        if self._id_field in self._among:
            return self._table.among(self._among[self._id_field])
        for moment in ("endTime", "startTime"):
            if moment in self._after:
                return self._table.since(moment, self._after[moment])
        if "updateTime" in self._after and self._among.get("taskType") == {"HUMAN"}:
            return self._table.since("startTime", self._after["updateTime"])  # nobody claims these
        return self._table.by_id.values()
