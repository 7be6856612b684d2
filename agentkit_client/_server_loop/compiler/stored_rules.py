"""The rules of our workers as JSON, so that new code can serve the runs of an older version.

A rule such as a regex or a handoff table is stored whole. The user's code cannot be, so it is
stored by its place and its qualified name, and looked up in the agent that is being served now.
"""

import dataclasses
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any, get_origin

from agentkit_client._definition.parameters import annotated_part
from agentkit_client._definition.tool import Tool
from agentkit_client._server_loop.compiler.blueprint import Blueprint
from agentkit_client._server_loop.compiler.steering import transfer
from agentkit_client._server_loop.compiler.tools import ToolWorker
from agentkit_client._server_loop.compiler.worker import TAGS, Rule, RuleWorker, Worker

_TRANSFER = "transfer"


def rules_of(blueprint: Blueprint) -> dict[str, Any]:
    """By worker name. A tool is all code, so it has `None`."""
    encoder = _Encoder()
    return {name: encoder.worker(worker) for name, worker in blueprint.workers.items()}


def with_workers_of(blueprint: Blueprint, stored: Mapping[str, Any]) -> Blueprint:
    """`blueprint`, and each worker of another version that can be rebuilt from its rules."""
    lacking = {name: rules for name, rules in stored.items() if name not in blueprint.workers}
    if not lacking:
        return blueprint
    encoder, workers = _Encoder(), dict(blueprint.workers)
    for worker in (*blueprint.workers.values(), *blueprint.retired_workers.values()):
        encoder.worker(worker)
    for name, rules in lacking.items():
        if name in blueprint.retired_workers:
            workers[name] = blueprint.retired_workers[name]
        elif rules == _TRANSFER:
            workers[name] = ToolWorker(Tool(transfer, name=name))
        elif rules:
            try:
                rebuilt = _decoded(rules, encoder.code)
            except (LookupError, TypeError, ValueError):  # its code is gone, or it is a newer SDK's
                continue
            if rebuilt.name == name:
                workers[name] = rebuilt
    return dataclasses.replace(blueprint, workers=workers)


class _Encoder:
    """Collects in `code` the user's functions and types, by the key that stands for each."""

    def __init__(self) -> None:
        self.code: defaultdict[str, list[object]] = defaultdict(list)

    def worker(self, worker: Worker) -> Any:
        if isinstance(worker, RuleWorker) and worker.tag:
            return self._value(worker, worker.owner)
        is_transfer = isinstance(worker, ToolWorker) and worker.tool.function is transfer
        return _TRANSFER if is_transfer else None

    def _value(self, value: Any, place: str) -> Any:
        if value is None or isinstance(value, str | int | float):
            return value
        if isinstance(value, tuple):
            return [self._value(item, place) for item in value]
        if isinstance(value, re.Pattern):
            return {"pattern": value.pattern, "flags": int(value.flags)}
        if isinstance(value, Rule):
            tag, names = value.tag, value.__struct_fields__
        elif type(value) in TAGS:
            tag, names = TAGS[type(value)], tuple(each.name for each in dataclasses.fields(value))
        else:
            key = f"{place} {_name_of(value)}"
            if value not in self.code[key]:
                self.code[key].append(value)
            return {"code": key}
        owner = place.partition(" ")[0]
        fields = {name: self._value(getattr(value, name), f"{owner} {name}") for name in names}
        return {"tag": tag, "fields": fields}


def _name_of(code: Any) -> str:
    if isinstance(code, Tool):
        return code.name
    is_type = isinstance(code, type) or not callable(code) or get_origin(code)
    return repr(code) if is_type else annotated_part(code).__qualname__


def _decoded(data: Any, code: Mapping[str, list[object]]) -> Any:
    if isinstance(data, list):
        return tuple(_decoded(item, code) for item in data)
    if not isinstance(data, dict):
        return data
    if "pattern" in data:
        return re.compile(data["pattern"], data["flags"])
    if "code" in data:
        (only,) = code[data["code"]]  # two lambdas in one place cannot be told apart
        return only
    kinds: dict[str, type] = {kind.tag: kind for kind in _subclasses(Rule)}
    kinds |= {tag: kind for kind, tag in TAGS.items()}
    fields = {name: _decoded(each, code) for name, each in data["fields"].items()}
    return kinds[data["tag"]](**fields)


def _subclasses(kind: type[Rule]) -> Iterator[type[Rule]]:
    for each in kind.__subclasses__():
        yield each
        yield from _subclasses(each)
