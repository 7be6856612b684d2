"""The server's search index, for queries such as `taskType IN (a,b) AND endTime > 17`."""

import itertools
import re
from collections.abc import Callable, Iterable, Mapping
from operator import attrgetter
from typing import Any, TypeVar

from agentkit_client.testing._stub.state import Json, Refusal, Run, Task

T = TypeVar("T")

_CLAUSE = re.compile(r"\s*(\w+)\s*(=|>|<|IN\b)\s*(.+?)\s*")
_TASK_FIELDS = {
    "taskId": "id",
    "taskType": "type",
    "workflowId": "run.id",
    "workflowType": "run.name",
    "status": "status",
    "startTime": "started",
    "updateTime": "updated",
    "endTime": "ended",
}
_RUN_FIELDS = {
    "workflowId": "id",
    "workflowType": "name",
    "correlationId": "correlation_id",
    "status": "status",
    "startTime": "started",
    "endTime": "ended",
}


class Query:
    """A search's parameters: what must hold of a hit, their order, and the page that is wanted."""

    def __init__(self, parameters: Mapping[str, str], fields: Mapping[str, str]) -> None:
        self.among: dict[str, set[str]] = {}
        self.after: dict[str, int] = {}
        self._before: dict[str, int] = {}
        self._parameters = parameters
        self._fields = {name: attrgetter(path) for name, path in fields.items()}
        for clause in filter(None, parameters.get("query", "").split(" AND ")):
            found = _CLAUSE.fullmatch(clause)
            if clause == "classifier='agent'":  # the stub runs nothing else
                continue
            if found is None or found[1] not in fields:
                raise Refusal(400, f"StubServer cannot search for {clause!r}")
            name, relation, value = found.groups()
            if relation in "<>":
                (self.after if relation == ">" else self._before)[name] = int(value)
            else:
                self.among[name] = {each.strip("'\" ") for each in value.strip("()").split(",")}

    def page(self, candidates: Iterable[T], view: Callable[[T], Json]) -> Json:
        hits = list(filter(self._matches, candidates))
        name, _, direction = self._parameters.get("sort", "").partition("|")[0].partition(":")
        if name in self._fields:
            hits.sort(key=lambda hit: self._fields[name](hit) or 0)
        if direction == "DESC":  # after the sort, so that the later of two equals comes first
            hits.reverse()
        start, size = int(self._parameters.get("start", 0)), int(self._parameters.get("size", 100))
        return {"totalHits": len(hits), "results": [*map(view, hits[start : start + size])]}

    def _matches(self, hit: Any) -> bool:
        read = self._fields
        return (
            all(_is_among(read[name](hit), values) for name, values in self.among.items())
            and all((read[name](hit) or 0) > time for name, time in self.after.items())
            and all((read[name](hit) or 0) < time for name, time in self._before.items())
        )


class Index:
    """Finds runs by id, and recent pauses, without a look at all the others."""

    def __init__(self, runs: Mapping[str, Run], tasks: Mapping[str, Task]) -> None:
        self._runs = runs
        self._tasks = tasks
        self._opened: list[Task] = []
        self._closed: list[Task] = []

    def add_pause(self, pause: Task) -> None:
        assert pause.outcome is not None
        self._opened.append(pause)
        pause.outcome.add_done_callback(lambda _: self._closed.append(pause))

    def runs(self, parameters: Mapping[str, str], view: Callable[[Run], Json]) -> Json:
        query = Query(parameters, _RUN_FIELDS)
        ids = query.among.get("workflowId", self._runs)
        runs: Iterable[Run] = filter(None, map(self._runs.get, ids))
        if parameters.get("topLevelOnly") == "true":
            runs = (run for run in runs if run.caller is None)
        if (text := parameters.get("freeText", "*")) != "*":
            runs = (run for run in runs if text == run.domain or text in str(run.input))
        return query.page(runs, view)

    def tasks(self, parameters: Mapping[str, str], view: Callable[[Task], Json]) -> Json:
        query = Query(parameters, _TASK_FIELDS)
        if "HUMAN" not in query.among.get("taskType", ()):
            return query.page(self._tasks.values(), view)
        if (ended := query.after.get("endTime")) is not None:
            recent = itertools.takewhile(lambda each: each.ended > ended, reversed(self._closed))
        else:
            since = query.after.get("updateTime", 0)
            recent = itertools.takewhile(lambda each: each.updated > since, reversed(self._opened))
        return query.page(recent, view)


def _is_among(found: str | None, values: set[str]) -> bool:
    """A lone value may end in `*`."""
    if len(values) == 1 and (only := min(values)).endswith("*"):
        return (found or "").startswith(only[:-1])
    return found in values
