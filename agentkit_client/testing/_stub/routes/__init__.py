"""What a route is: a function from a request to the reply's JSON, text or whole response."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

import msgspec
from aiohttp import web

from agentkit_client.testing._stub.engine import Engine
from agentkit_client.testing._stub.state import Json, Refusal, Run


@dataclass(frozen=True, slots=True)
class Asked:
    """A request, and the engine that it is for."""

    engine: Engine
    request: web.Request
    content: bytes

    @property
    def body(self) -> Any:
        return msgspec.json.decode(self.content)

    @property
    def query(self) -> Mapping[str, str]:
        return self.request.query

    @property
    def name(self) -> str:
        return self.request.match_info["name"]

    @property
    def workflow(self) -> Json:
        return self.engine.workflow(self.name, self.query.get("version"))

    @property
    def run(self) -> Run:
        return self.engine.records.runs[self.request.match_info["id"]]

    @property
    def open_run(self) -> Run:
        if (run := self.run).ended:
            raise Refusal(409, f"The workflow {run.id} is {run.status}")
        return run

    @property
    def ended_run(self) -> Run:
        if not (run := self.run).ended:
            raise Refusal(409, f"The workflow {run.id} is still {run.status}")
        return run


F = TypeVar("F", bound=Callable[[Asked], object])


class Routes(dict[str, tuple[str, str, Callable[[Asked], object]]]):
    """The method, path and function of each route, by its function's name."""

    def add(self, method: str, path: str) -> Callable[[F], F]:
        def register(function: F) -> F:
            self[function.__name__] = method, path, function
            return function

        return register
